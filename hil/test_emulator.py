"""Emulator behaviour that the other tests depend on."""

import pytest

COUNTER_CHIP = """
export default class {
  constructor(environment, { step }) { Object.assign(this, { environment, step, register: 0 }); }
  start(isRead) {}
  write(byte) { this.register = byte; }
  read() { return (this.register += this.step) + this.environment.readSignal('bias'); }
}
"""


def test_micropython_runs(any_pico):
    assert any_pico.execute("import sys; print(sys.platform, 6 * 7, 1.5 * 3)") == "rp2 42 4.5\n"


def test_idle_load_is_measured_in_virtual_time(pico):
    pico.start({"main.py": "import time\nwhile True: time.sleep_ms(100); print('tick')"})
    pico.read_until(b"tick")
    before = pico.state
    assert pico.read(2).count(b"tick") in (19, 20)
    assert pico.time_s == pytest.approx(before.time_s + 2, abs=0.002)
    assert 0 < pico.state.compute_load_since(before) < 0.02


def test_files_survive_power_loss_during_write(pico):
    pico.start({"lib/existing": "old"})
    pico.execute("with open('created', 'w') as file: file.write('new')")
    pico.cut_power_at(1)
    with pytest.raises(TimeoutError):
        pico.execute("with open('lib/existing', 'w') as file: file.write('x' * 5000)", timeout_s=1)
    assert not pico.state.is_powered
    pico.power_cycle()
    assert pico.execute("print(open('lib/existing').read(), open('created').read())") == "old new\n"
    assert pico.read_files() == {"lib/existing": b"old", "created": b"new"}


def test_signals_reach_pins_in_virtual_time(pico):
    pico.start({})
    pico.execute("from machine import ADC, Pin")
    pico.play_signals({"adc1": [100, 4095], "gpio7": [1, 0]}, rate_hz=0.5)
    read_pins_code = "print(ADC(1).read_u16() >> 4, Pin(7, Pin.IN)(), Pin(8, Pin.IN, Pin.PULL_UP)())"
    assert pico.execute(read_pins_code) == "100 1 1\n"
    pico.sleep(2)
    assert pico.execute(read_pins_code) == "4095 0 1\n"


def test_chip_responds_until_detached(pico, tmp_path):
    (tmp_path / "counter.mjs").write_text(COUNTER_CHIP)
    pico.attach(tmp_path / "counter.mjs", 0x48, step=2)
    pico.play_signals({"bias": 100})
    pico.start({})
    read_chip_code = "from machine import I2C; print(list(I2C(0).readfrom_mem(0x48, 10, 3)))"
    assert pico.execute(read_chip_code) == "[112, 114, 116]\n"
    pico.detach(0x48)
    with pytest.raises(RuntimeError, match="EIO"):
        pico.execute(read_chip_code)


def test_uptime_reaches_tick_wraparound(pico):
    pico.start({}, uptime_s=2**30 / 1e6 - 2)
    assert int(pico.execute("import time; print(time.ticks_us())")) > 2**30 - 2e6
    pico.sleep(2)
    assert int(pico.execute("print(time.ticks_us())")) < 2e6


WORKLOAD = """
import binascii, gc, hashlib, json, math, struct, time
@micropython.viper
def mix(x: int, data: ptr16) -> int:
    for i in range(40):
        x = (x * 31 + (x >> i) - (x << 3) ^ data[i & 7]) + int(uint(x) >> 5)
    return x
text = ''
for i in range(-20, 20):
    text += json.dumps([7 ** (i + 25) // (2 * i + 1), math.sin(i) / 3, mix(i, b'0123456789abcdef')])
    text += str(struct.unpack('<bhq', struct.pack('<bhq', i, 999 * i, i << 40)))
gc.collect()
print(binascii.hexlify(hashlib.sha256(text).digest()), sorted(text.split())[::40], time.ticks_us(), 'done')
"""


def test_fast_path_is_cycle_exact(pico):
    runs = []
    for is_enabled in (False, True):
        pico.set_fast_path(is_enabled)
        pico.start({"main.py": WORKLOAD})
        before = pico.state.busy_cycles
        runs.append((pico.read(1.5), pico.state.busy_cycles - before))
    assert b"done" in runs[0][0]
    assert runs[0] == runs[1]
