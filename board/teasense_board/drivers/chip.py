"""The base class of I2C drivers: probing, configuration, burst reads, and retries after a failure."""

import sys

from teasense_board.sensors import Channel, Sensor

if sys.implementation.name != "micropython":
    from array import array
    from collections.abc import Callable

    from teasense_board.cpython import Bus, micropython

_NO_RESPONSE = "does not answer"
_RETRY_S = 1  # Short enough for a user who is reconnecting a wire.
_SETTLE_S = 0.1  # A gyroscope starts within 30 ms, and a BMP280's first measurement takes up to 44 ms.


class Chip:
    """A subclass defines the constants below, `create_channels`, `configure` and `decode`.

    This is the interface of users' drivers too: see docs/drivers.md. With no `IDS`, any chip is accepted.
    """

    MODEL = ""
    ID_REGISTER = 0
    IDS: tuple[int, ...] = ()
    DATA_REGISTER = 0
    DATA_SIZE = 0
    STEP_SIZES: tuple[float, float]  # In g and in °/s, for `create_imu_channels`.

    def __init__(self, bus: "Bus", addresses: tuple[int, ...], rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self._bus = bus
        self._addresses = addresses
        self._address = addresses[0]
        # One tuple, because each attribute costs a lookup on every tick.
        self._transfer = (bus.read_into, self.DATA_REGISTER, bytearray(self.DATA_SIZE), self.decode)
        self._id = bytearray(1)
        self._settle_reads = int(_SETTLE_S * rate_hz)
        self._retry_reads = max(0, int(_RETRY_S * rate_hz) - 1)
        self._failure_count = 0  # Consecutive failed reads.
        self._reads_to_skip = 0

    def create_channels(self, prefix: str) -> list[Channel]:
        raise NotImplementedError

    def create_imu_channels(self, prefix: str) -> list[Channel]:
        """Return acc_x to gyro_z, for samples that are signed words with their sign bit inverted."""
        g, degrees = self.STEP_SIZES
        return [
            Channel(prefix + stem + axis, unit, scale, -32768 * scale)
            for stem, unit, scale in (("acc_", "g", g), ("gyro_", "°/s", degrees))
            for axis in "xyz"
        ]

    def configure(self) -> None:
        """Switch the chip from its power-up state to continuous measurement."""

    def decode(self, data: bytearray, samples: "array[int]", offset: int) -> bool:
        """Store one sample per channel, or return True if `data` is that of a chip in sleep mode."""
        raise NotImplementedError

    def read_registers(self, register: int, data: bytearray) -> None:
        self._bus.read_into(self._address, register, data)

    def write_register(self, register: int, value: int) -> None:
        self._bus.write(self._address, register, bytes((value,)))

    def create_sensor(self, prefix: str, report_error: "Callable[[str], None]") -> Sensor:
        self._sensor = Sensor(self.create_channels(prefix), self.rate_hz, self._read)
        self._report_error = report_error
        self._name = f"{prefix}{self.MODEL} on {self._bus.pin_names}"
        self._probe()
        self._reads_to_skip = 0  # The start-up waits for all chips at once.
        return self._sensor

    @micropython.viper
    def _read(self, samples: object, offset: int) -> bool:
        """Viper knows no array type, and passes an `object` on as it is."""
        failure_count = int(self._failure_count)
        if failure_count and not self._poll_ready():
            return True
        read_into, register, data, decode = self._transfer
        try:
            read_into(self._address, register, data)
            failed = bool(decode(data, samples, offset))  # type: ignore[arg-type]
        except OSError:
            failed = True
        if failed:
            self._failure_count = failure_count + 1
        elif failure_count:
            self._failure_count = 0
            self._set_error("")
        return failed

    def _poll_ready(self) -> bool:
        """Return whether to attempt a read. One failure may be a glitch; two reconfigure the chip."""
        if self._reads_to_skip:
            self._reads_to_skip -= 1
            return False
        if self._failure_count == 1:
            return True
        if not self._sensor.last_error:
            self._set_error(_NO_RESPONSE)
        self._probe()
        return False

    def _probe(self) -> None:
        error = _NO_RESPONSE
        self._bus.clear()
        for address in self._addresses:
            self._address = address
            try:
                self.read_registers(self.ID_REGISTER, self._id)
                if not self.IDS or self._id[0] in self.IDS:
                    self.configure()
                    self._failure_count = 1
                    self._reads_to_skip = self._settle_reads
                    return
                error = f"is another chip, with the ID {hex(self._id[0])}"
            except OSError:
                pass
        self._failure_count = 2
        self._reads_to_skip = self._retry_reads
        self._set_error(error)

    def _set_error(self, error: str) -> None:
        text = f"{self._name} {error}" if error else ""
        if text != self._sensor.last_error:
            self._sensor.last_error = text
            self._report_error(text or f"{self._name} answers again")
