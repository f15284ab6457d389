"""The host's cues, from raw samples, as one vector of 16-bit integers per second. See docs/board-model.md.

    cues = Cues(channels, dividers, tick_hz)   # one divider per channel
    cues.add_frame(frame, offset, tick, phase, tick_count)
    if cues.busy and cues.run_step():          # at least once per tick: under 3 ms per call at 100 Hz
        ...                                    # cues.values, cues.tick and cues.after_gap describe a window

`values` is valid until the next window ends. `checksum` identifies the meaning of its slots. Call
`restart` when the ticks start again from 0. Nothing allocates once the object is constructed.
"""

import sys
from array import array

from teasense_board.bodies import BIN_COUNT, MISSING
from teasense_board.descriptors import (
    BRIGHTNESS,
    BRIGHTNESS_BITS,
    CHANNEL_CUE_COUNT,
    ECHO,
    ECHO_LAG,
    MEAN,
    ROOT_BITS,
    ROUGHNESS,
    SKEW,
    VARIANCE,
)
from teasense_board.fixed_point import OCTAVE, compute_skew, correlate, exp2, log2, normalise
from teasense_board.framing import TICK_MASK

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const, micropython, ptr8, ptr16, ptr32
    from teasense_board.sensors import Channel

_BIN_COUNT = const(25)


@micropython.viper
def _append_samples(
    frame: ptr8, offset: int, ends: ptr16, samples: ptr16, channel_count: int, phase: int, tick_count: int
) -> int:
    """Append each channel's samples to its buffer. `ends` holds the end indices, then the dividers."""
    for tick in range(phase, phase + tick_count):
        for column in range(channel_count):
            divider = ends[channel_count + column]
            if divider == 1 or tick % divider == 0:
                sample = frame[offset] | (frame[offset + 1] << 8)
                offset += 2
                if sample != 0xFFFF:
                    end = ends[column]
                    samples[end] = sample
                    ends[column] = end + 1
    return offset


@micropython.viper
def _centre_samples(scratch: ptr32, samples: ptr16, start: int, size: int, sign_mask: int, shape: int) -> int:
    """Write the mean-free samples at 0 and their shape at `shape`, both scaled by the returned octaves.

    The shape is followed by the mean, in 1024ths, and the sum of absolute differences.
    """
    origin = samples[start] ^ sign_mask
    total = 0
    step_sum = 0
    previous = 0
    magnitude_bits = 0
    for index in range(size):
        value = (samples[start + index] ^ sign_mask) - origin
        scratch[index] = value
        total += value
        step_sum += value - previous if value > previous else previous - value
        previous = value
        magnitude_bits |= value if value > 0 else 0 - value
    scratch[shape + _BIN_COUNT] = ((origin + total // size) << 10) + (
        ((total % size) << 10) + (size >> 1)
    ) // size
    scratch[shape + _BIN_COUNT + 1] = step_sum
    octaves = 3
    while octaves < 18 and magnitude_bits < 1 << (18 - octaves):
        octaves += 1
    mean = (total << octaves) // size
    index = 0
    for bin_index in range(_BIN_COUNT):
        first = index
        end = (bin_index + 1) * size // _BIN_COUNT
        total = 0
        while index < end:
            value = (scratch[index] << octaves) - mean
            scratch[index] = value
            total += value
            index += 1
        scratch[shape + bin_index] = (
            total // (end - first) if end > first else (scratch[index] << octaves) - mean
        )
    return octaves


@micropython.viper
def fill_missing(cues: ptr16, size: int) -> int:
    for index in range(size):
        cues[index] = 0xFFFF
    return size


class Cues:
    def __init__(self, channels: "list[Channel]", dividers: list[int], tick_hz: int) -> None:
        from teasense_board.layout import Layout

        layout = Layout(channels, dividers, tick_hz)
        self.channels = channels
        self.tick_hz = tick_hz
        self._starts = layout.starts
        self._zero_offsets = layout.zero_offsets
        self._shape_offset = layout.shape_offset
        self.checksum = layout.checksum
        self.base_checksum, self.base_size = layout.base_checksum, layout.base_size
        self.bodies = layout.bodies
        self.values = array("H", range(layout.size))
        fill_missing(self.values, layout.size)
        self._samples = array("H", range(self._starts[-1]))
        self._ends = array("H", self._starts[:-1] + dividers)
        self._scratch = array("i", range(self._shape_offset + BIN_COUNT * len(channels) + 2))
        self._log_energies: list[int | None] = [None] * len(channels)
        self._levels = [0] * len(channels)
        self._ages_s = [0] * len(channels)
        self.tick = 0
        self.after_gap = True
        self.restart()

    def get_rate_hz(self, column: int) -> float:
        return self.tick_hz / self._ends[len(self.channels) + column]

    def restart(self) -> None:
        self.busy = False
        self._step = 0
        self._next_tick = 0
        self._position = 0  # In ticks from the window's start.
        self._first_position = -1  # The window's first sampled position.
        self._end_position = 0  # One past its last sampled position.
        self._gap_pending = True
        self._discard_samples()
        for column in range(len(self.channels)):
            self._ages_s[column] = MISSING * 4

    def add_frame(self, frame: bytearray, offset: int, tick: int, phase: int, tick_count: int) -> None:
        """Add `tick_count` ticks of samples from `frame[offset:]`: little-endian, 0xFFFF if missing.

        `tick` and `phase` are those of the first tick, as in a frame of samples. Omitted ticks are a gap.
        """
        tick_hz = self.tick_hz
        channel_count = len(self.channels)
        skipped_ticks = (tick - self._next_tick) & TICK_MASK
        if skipped_ticks >= tick_hz - self._position:
            skipped_ticks -= tick_hz - self._position
            self._end_window(tick_hz - self._position)
            if skipped_ticks >= tick_hz:
                self._gap_pending = True
                for column in range(channel_count):
                    self._ages_s[column] += min(skipped_ticks // tick_hz, MISSING)
        self._position += skipped_ticks % tick_hz
        self._next_tick = tick
        while tick_count:
            while self.busy and self._step < channel_count:  # Its samples are about to be overwritten.
                self.run_step()
            if self._first_position < 0:
                self._first_position = self._position
            chunk_ticks = min(tick_count, tick_hz - self._position)
            offset = _append_samples(
                frame, offset, self._ends, self._samples, channel_count, phase, chunk_ticks
            )
            phase += chunk_ticks
            tick_count -= chunk_ticks
            self._end_position = self._position = self._position + chunk_ticks
            self._next_tick = (self._next_tick - TICK_MASK - 1 + chunk_ticks) & TICK_MASK
            if self._position == tick_hz:
                self._end_window(0)

    def run_step(self) -> bool:
        """Run one step of the ended window's computation. Return True if that completed `values`."""
        if not self.busy:
            return False
        step = self._step - len(self.channels)
        if step < 0:
            self._compute_channel_cues(self._step)
        elif step == 2 * len(self.bodies):  # A separate step, so `add_frame` never consumes the result.
            self.busy = False
        elif step & 1:
            self.bodies[step >> 1].compute_gravity_cues(
                self._scratch, self._log_energies, self._levels, self.values
            )
        else:
            self.bodies[step >> 1].compute_leads(self._scratch, self._log_energies, self.values)
        self._step += 1
        return not self.busy

    def _discard_samples(self) -> None:
        for column in range(len(self.channels)):
            self._ends[column] = self._starts[column]

    def _end_window(self, ticks_left: int) -> None:
        has_samples = False
        if self._first_position >= 0 and 2 * (self._end_position - self._first_position) >= self.tick_hz:
            for column in range(len(self.channels)):
                has_samples = has_samples or self._ends[column] > self._starts[column]
        for column in range(len(self.channels)):
            self._ages_s[column] = min(self._ages_s[column] + 1, MISSING * 4)
        if has_samples:
            self.after_gap = self._gap_pending or self.busy
            self.tick = (self._next_tick - TICK_MASK - 1 + ticks_left) & TICK_MASK
            self.busy = True
            self._step = 0
            fill_missing(self.values, len(self.values))
        elif self._first_position >= 0:
            self._discard_samples()
        self._gap_pending = not has_samples
        self._position = 0
        self._first_position = -1

    def _compute_channel_cues(self, column: int) -> None:
        scratch = self._scratch
        values = self.values
        slot = CHANNEL_CUE_COUNT * column
        start = self._starts[column]
        sample_count = self._ends[column] - start
        self._ends[column] = start
        divider = self._ends[len(self.channels) + column]
        zero_offset = self._zero_offsets[column]
        self._log_energies[column] = None
        if sample_count:
            shape = self._shape_offset + BIN_COUNT * column
            sign_mask = 0xFFFF if self.channels[column].scale < 0 else 0
            log_gain = (
                2 * OCTAVE * _centre_samples(scratch, self._samples, start, sample_count, sign_mask, shape)
            )
            self._levels[column] = scratch[shape + BIN_COUNT] + (zero_offset or 0)
            self._ages_s[column] = 0
            variance = normalise(scratch, 0, sample_count) - log_gain - log2(sample_count)
            roughness = log2(scratch[shape + BIN_COUNT + 1]) - log2(sample_count - 1 or 1)
            self._log_energies[column] = normalise(scratch, shape, BIN_COUNT) - log_gain
            values[slot + VARIANCE] = exp2((variance >> 2) + ROOT_BITS * OCTAVE)
            values[slot + ROUGHNESS] = exp2((roughness >> 1) + ROOT_BITS * OCTAVE)
            values[slot + SKEW] = compute_skew(scratch, 0, sample_count)
            values[slot + ECHO] = correlate(scratch, shape, shape, BIN_COUNT, ECHO_LAG)
        elif self.tick_hz >= 2 * divider or self._ages_s[column] > 7 * divider // (2 * self.tick_hz):
            return  # Only a channel under 2 Hz keeps its last reading, for 3.5 periods.
        level = self._levels[column]
        values[slot + MEAN] = min((level - (zero_offset or 0) + 512) >> 10, MISSING - 1)
        if zero_offset is not None:
            values[slot + BRIGHTNESS] = exp2(
                ((log2(abs(level)) - 10 * OCTAVE) >> 2) + BRIGHTNESS_BITS * OCTAVE
            )
