"""An I2C controller that can be reinitialised. Bus clearing follows NXP's UM10204, section 3.1.16."""

import sys
import time

from machine import I2C, Pin

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const

_FREQUENCY_HZ = const(400_000)  # The MPU-6050's maximum.
_TIMEOUT_US = const(1500)  # Twice the longest transfer. The default, 50 ms, would cost samples.
_CLEARING_PULSES = const(9)
_HALF_PULSE_US = const(5)


class Bus:
    def __init__(self, controller: int, sda: int, scl: int) -> None:
        self._controller = controller
        self._sda = Pin(sda)
        self._scl = Pin(scl)
        self.pin_names = f"GP{sda} and GP{scl}"
        i2c = self._init_controller()
        self.read_into = i2c.readfrom_mem_into
        self.write = i2c.writeto_mem

    def clear(self) -> None:
        """Release the data line from a chip that was interrupted in mid-byte and still holds it low."""
        if not self._sda.value():
            self._scl.init(Pin.OPEN_DRAIN, Pin.PULL_UP, value=1)
            for edge in range(2 * _CLEARING_PULSES):
                self._scl.value(edge % 2)
                time.sleep_us(_HALF_PULSE_US)
        self._init_controller()

    def _init_controller(self) -> I2C:
        """MicroPython has one object for each controller, so methods taken from it stay valid."""
        return I2C(self._controller, sda=self._sda, scl=self._scl, freq=_FREQUENCY_HZ, timeout=_TIMEOUT_US)
