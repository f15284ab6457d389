"""Unpacks the payloads of a batch of sample frames into dense rows of readings."""

import math

import numpy as np

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.readings import Float32Array
from teasense.core.source import SkippedInput
from teasense.protocol.frames import Int64Array
from teasense.protocol.hello import Hello


class SampleUnpacker:
    """A frame covers `count` ticks, starting at tick `phase` of the channels' sampling cycle."""

    def __init__(self, hello: Hello, skipped: SkippedInput) -> None:
        self._channels = hello.channels
        self._skipped = skipped
        self._cycle_ticks = math.lcm(*hello.dividers)
        phases = np.arange(self._cycle_ticks, dtype=np.uint16)
        is_sampled = phases[:, None] % np.array(hello.dividers, np.uint16) == 0
        self._cumulative_samples = np.concatenate(([0], is_sampled.sum(axis=1).cumsum()))
        self._buffers = {  # The struct's pointers do not keep these alive.
            name: kernel.to_float32_pointer(
                np.resize(np.array(factors, np.float32), lib.TEASENSE_MAX_PAYLOAD_SIZE // 2)
            )
            for name, factors in (("scales", hello.scales), ("offsets", hello.offsets))
        } | {"due": ffi.from_buffer("uint8_t[]", is_sampled)}
        sizes = {"channels": len(hello.channels), "cycle": self._cycle_ticks}
        self._layout = ffi.new("teasense_samples_layout *", sizes | self._buffers)

    def count_samples(self, phases: Int64Array, counts: Int64Array) -> Int64Array:
        if self._cycle_ticks == 1:
            return counts * len(self._channels)
        cycles, remainders = np.divmod((phases, phases + counts), self._cycle_ticks)
        totals = cycles * self._cumulative_samples[-1] + self._cumulative_samples[remainders]
        sample_counts: Int64Array = totals[1] - totals[0]
        return sample_counts

    def unpack(self, data: bytes, starts: Int64Array, phases: Int64Array, counts: Int64Array) -> Float32Array:
        """Return shape (sum(counts), channels). Frame i has all its samples at `data[starts[i]:]`."""
        values = np.empty((counts.sum(), len(self._channels)), np.float32)
        missing_counts = ffi.new("int64_t[]", len(self._channels))
        frame_arguments = len(starts), *map(kernel.to_int64_pointer, (starts, phases, counts))
        lib.teasense_unpack_samples(
            self._layout,
            ffi.from_buffer("uint8_t[]", data),
            *frame_arguments,
            kernel.to_float32_pointer(values),
            missing_counts,
        )
        if any(missing_counts):
            for channel, count in zip(self._channels, missing_counts, strict=True):
                self._skipped.add(f"readings that {channel.name} did not answer", count)
        return values
