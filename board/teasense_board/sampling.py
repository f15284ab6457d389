"""Reads the sensors that are due on each tick, and gathers their samples into frames."""

import sys
from array import array

from teasense_board.framing import TICK_MASK

if sys.implementation.name != "micropython":
    from collections.abc import Callable

    from teasense_board.cpython import const, micropython, ptr8, ptr16
    from teasense_board.plan import Plan

_FRAME_RATE_HZ = const(10)  # A reading waits 0.1 s at most, and framing adds an eighth at 8 x 100 Hz.
MAX_FRAME_SAMPLES = const(512)  # Bounds the buffers, and the time that one write takes.


@micropython.viper
def _pack_samples(packed: ptr8, samples: ptr16, failed: ptr8, sample_count: int) -> int:
    """Return the packed size in bytes. 0xFFFF is MISSING_SAMPLE: imported names are slow in viper."""
    offset = 0
    for index in range(sample_count):
        sample = samples[index]
        if failed[index]:
            failed[index] = 0
            sample = 0xFFFF
        elif sample == 0xFFFF:
            sample = 0xFFFE
        packed[offset] = sample & 0xFF
        packed[offset + 1] = sample >> 8
        offset += 2
    return offset


class Sampler:
    """`tick` is the board's time: the first tick not yet sent, counted from the start of the stream."""

    def __init__(self, plan: "Plan", on_frame: "Callable[[Sampler, int], None]") -> None:
        """`on_frame` gets the frame's size in `packed`, which holds `buffered_ticks` from `tick` and `phase`.

        Those are not arguments because MicroPython allocates a large call's state on the heap, slowly.
        """
        self._on_frame = on_frame
        self._cycle = plan.cycle
        self._read_functions = [sensor.read for sensor in plan.sensors]
        self._sensor_table = array("H")
        for index, sensor in enumerate(plan.sensors):
            self._sensor_table.append(plan.dividers[index])
            self._sensor_table.append(len(sensor.channels))
        self._frame_ticks = max(
            1, min(plan.tick_hz // _FRAME_RATE_HZ, MAX_FRAME_SAMPLES // len(plan.channels))
        )
        self._samples = array("H", range(self._frame_ticks * len(plan.channels)))
        self._failed = bytearray(len(self._samples))
        self.packed = bytearray(2 * len(self._samples))
        self.tick = 0
        self.phase = 0
        self.buffered_ticks = 0
        self._buffered_samples = 0

    def restart(self) -> None:
        """Call only with no samples buffered: after `flush`, or before the first tick."""
        self.tick = 0
        self.phase = 0

    @micropython.viper
    def sample_tick(self) -> bool:
        """Read the sensors due on this tick. Return whether that completed a frame."""
        buffered_ticks = int(self.buffered_ticks)
        phase = int(self.phase) + buffered_ticks
        self._buffered_samples = self._read_due_sensors(
            self._sensor_table, self._failed, self._buffered_samples, phase
        )
        buffered_ticks += 1
        self.buffered_ticks = buffered_ticks
        if buffered_ticks < int(self._frame_ticks):
            return False
        self.flush()
        return True

    def skip_ticks(self, tick_count: int) -> None:
        """Leave a gap, so that late samples do not get wrong timestamps."""
        self.flush()
        self._advance_ticks(tick_count)

    def flush(self) -> None:
        tick_count = self.buffered_ticks
        if not tick_count:
            return
        size = _pack_samples(self.packed, self._samples, self._failed, self._buffered_samples)
        self._on_frame(self, size)
        self.buffered_ticks = 0
        self._buffered_samples = 0
        self._advance_ticks(tick_count)

    @micropython.viper
    def _read_due_sensors(self, sensor_table: ptr16, failed: ptr8, offset: int, phase: int) -> int:
        """`sensor_table` has each sensor's divider and channel count. Return the new end offset."""
        samples = self._samples
        row = 0
        for read in self._read_functions:
            if sensor_table[row] == 1 or phase % sensor_table[row] == 0:
                end = offset + sensor_table[row + 1]
                try:
                    if not read(samples, offset):
                        offset = end
                except OSError:
                    pass
                while offset < end:
                    failed[offset] = 1
                    offset += 1
            row += 2
        return offset

    def _advance_ticks(self, tick_count: int) -> None:
        self.tick = (self.tick + tick_count) & TICK_MASK
        self.phase = (self.phase + tick_count) % self._cycle
