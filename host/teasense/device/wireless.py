"""Detects a Pico W that runs the MicroPython build of a plain Pico, in which `Pin("LED")` has no effect.

A Pico W's LED is on its wireless chip. Its boot ROM is a Pico's, so only a running board can be identified.
"""

from teasense.device.repl import Repl

# VSYS / 3 reaches ADC 3 always on a Pico, but only while GP25 is high on a Pico W. See "Connecting to the
# Internet with Raspberry Pi Pico W", on which hardware is running. 0.3 V is half of the least VSYS / 3.
_MIN_VSYS_COUNTS = round(0.3 / 3.3 * 65535)
_PROBE_CODE = """
import time
def read_vsys(level):
    machine.Pin(25, machine.Pin.OUT, value=level)
    adc = machine.ADC(machine.Pin(29))
    time.sleep_ms(5)
    return sorted(adc.read_u16() for _ in range(5))[2]
"""
_WIRELESS_BUILDS = {
    "Raspberry Pi Pico with RP2040": "RPI_PICO_W",
    "Raspberry Pi Pico2 with RP2350": "RPI_PICO2_W",
}


def find_build_mismatch(repl: Repl) -> str | None:
    """Return a message that names the right build, or None. On another build, no pin is touched."""
    if not (build := _WIRELESS_BUILDS.get(repl.evaluate("os.uname().machine"))):
        return None
    repl.execute(_PROBE_CODE)
    enabled_counts, disabled_counts = repl.evaluate("(read_vsys(1), read_vsys(0))")
    if not disabled_counts < _MIN_VSYS_COUNTS <= enabled_counts:
        return None
    return (
        "this board has Wi-Fi, and its LED does not work with this MicroPython build: "
        f"give --uf2 the file from https://micropython.org/download/{build}/"
    )
