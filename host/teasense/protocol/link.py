"""The host's protocol decoder: converts bytes and their arrival times into readings."""

__lazy_modules__ = ["teasense.protocol.cue_frames"]

from collections import deque
from collections.abc import Sequence

import numpy as np

from teasense.core.errors import TeasenseError
from teasense.core.readings import Channel, Float64Array, Readings
from teasense.core.source import SkippedInput
from teasense.protocol.cue_frames import CueUnpacker
from teasense.protocol.frames import DAMAGED_FRAMES, STRAY_BYTES, Frames, FrameScanner, Int64Array
from teasense.protocol.hello import Hello, parse_hello
from teasense.protocol.samples import SampleUnpacker
from teasense.protocol.sketch import SketchDecoder
from teasense.protocol.sketch_lines import LineFormat
from teasense.protocol.timing import Reads, Timebase
from teasense_board import framing

# Starts the stream, and is repeated as a keep-alive. The first newline terminates any partial line.
STREAM_COMMAND = b"\nstream\n"
CUES_COMMAND = b"\nstream cues\n"
HELLO_COMMAND = b"hello\n"
STOP_COMMAND = b"\nstop\n"
KEEP_ALIVE_S = 1.0
MAX_REPLY_COUNT = 64

LOST_FRAMES = "frames lost or damaged, by their sequence numbers"
UNDESCRIBED_FRAMES = "sample frames that came before their hello"
MALFORMED_FRAMES = "sample frames that do not match their hello"
REJECTED_CUES = "cue frames that could not be used"
REJECTED_HELLOS = "hello frames that could not be used"


class Link:
    """Decodes a board's stream. The readings depend only on the bytes and their arrival times.

    Until the first valid frame, the bytes are also parsed as the text output of a sketch.
    """

    def __init__(self, skipped: SkippedInput | None = None) -> None:
        self.skipped = SkippedInput() if skipped is None else skipped
        self.hello: Hello | None = None
        self.decode_error: TeasenseError | None = None  # Why the latest hello or cue frame was rejected.
        self.replies: deque[str] = deque(maxlen=MAX_REPLY_COUNT)
        self._scanner = FrameScanner(self.skipped)
        self._timebase = Timebase()
        self._hello_payload: bytes | None = None
        self._unpacker: SampleUnpacker | None = None
        self._cue_unpacker: CueUnpacker | None = None
        self._last_frame: tuple[int, int] | None = None  # The latest frame's sequence number and tick.
        self._sketch = SketchDecoder(self.skipped)
        self._has_frames = False  # Whether a valid frame has arrived since the port opened.
        self._initial_error_counts = self._get_frame_error_counts()

    @property
    def is_sketch(self) -> bool:
        return not self._has_frames and self._sketch.columns is not None

    @property
    def may_be_sketch(self) -> bool:
        """Whether any line has parsed as readings, even if too few have to identify the columns."""
        return self.is_sketch or (not self._has_frames and self._sketch.has_candidate_lines)

    @property
    def channels(self) -> tuple[Channel, ...]:
        """The channels of the board or sketch; empty until they are known."""
        description = self._sketch.columns if self.is_sketch else self.hello
        return description.channels if description else ()

    @property
    def header(self) -> LineFormat | None:
        """The names for a sketch's unnamed values, used if it prints no header."""
        return self._sketch.header

    @header.setter
    def header(self, header: LineFormat) -> None:
        self._sketch.header = header

    @property
    def timeout_margin_s(self) -> float:
        """Seconds to add to any read timeout, since a sketch may print only one line a minute."""
        return 0.0 if self._has_frames else self._sketch.timeout_margin_s

    def receive(self, data: bytes, arrival: float) -> list[Readings]:
        """Decode one read's `data`. `arrival` is the host time, in seconds, at which the read returned."""
        return self.receive_concatenated(data, np.array([len(data)]), np.array([arrival], np.float64))

    def receive_reads(self, reads: Sequence[tuple[bytes, float]]) -> list[Readings]:
        """Decode (data, arrival) pairs in one batch, with the same result as `receive` on each."""
        ends = np.array([len(data) for data, _ in reads], np.int64).cumsum()
        arrivals = np.array([arrival for _, arrival in reads], np.float64)
        return self.receive_concatenated(b"".join(data for data, _ in reads), ends, arrivals)

    def receive_concatenated(self, data: bytes, ends: Int64Array, arrivals: Float64Array) -> list[Readings]:
        """Decode concatenated reads: read i ends at offset `ends[i]` and returned at `arrivals[i]`."""
        frames, reads = self._scanner.scan(data), Reads(ends, arrivals)
        blocks = [] if self._has_frames else self._decode_text(data, reads, frames)
        if frames is None:
            return blocks
        self._count_lost_frames(frames)
        is_samples = (frames.kinds == framing.SAMPLES) | (frames.kinds == framing.CUES)
        start = 0
        if np.count_nonzero(is_samples) < len(is_samples):
            replies = frames.get_payloads((frames.kinds == framing.REPLY).nonzero()[0][-MAX_REPLY_COUNT:])
            self.replies.extend(reply.decode(errors="replace") for reply in replies)
            hello_indices = (frames.kinds == framing.HELLO).nonzero()[0]
            for index, payload in zip(
                hello_indices.tolist(), frames.get_payloads(hello_indices), strict=True
            ):
                if payload != self._hello_payload:
                    blocks += self._decode_frames(frames, start + is_samples[start:index].nonzero()[0], reads)
                    start = index
                    self._apply_hello(payload)
                if self.hello is None:
                    self.skipped.add(REJECTED_HELLOS)
        return blocks + self._decode_frames(frames, start + is_samples[start:].nonzero()[0], reads)

    def apply_clock_step(self, step_s: float) -> None:
        """Record that the host clock stepped by `step_s`. Only sketches need this: frames have ticks."""
        self._sketch.apply_clock_step(step_s)

    def disconnect(self) -> list[Readings]:
        """Reset the stream state after the port has closed, and return a sketch's buffered readings."""
        self._scanner.finish()
        blocks = [] if self._has_frames else self._sketch.finish()
        if self.is_sketch:
            self._reset_frame_state()
        self._timebase.reset()
        self._last_frame = None
        self._sketch, self._has_frames = SketchDecoder(self.skipped, self._sketch.header), False
        self._initial_error_counts = self._get_frame_error_counts()
        return blocks

    def _decode_text(self, data: bytes, reads: Reads, frames: Frames | None) -> list[Readings]:
        """Pass the sketch decoder every byte before the last byte of the first frame."""
        stop = len(data) if frames is None else int(frames.ends[0]) - 1
        blocks: list[Readings] = []
        start = 0
        for end, arrival in zip(reads.ends.tolist(), reads.arrivals.tolist(), strict=True):
            if start >= stop:
                break
            blocks += self._sketch.receive(data[start : min(end, stop)], arrival)
            start = end
        if self.is_sketch:
            self._reset_frame_state()
            if frames is not None:
                blocks += self._sketch.finish()
        self._has_frames = frames is not None
        return blocks

    def _get_frame_error_counts(self) -> dict[str, int]:
        return {reason: self.skipped.counts[reason] for reason in (STRAY_BYTES, DAMAGED_FRAMES)}

    def _reset_frame_state(self) -> None:
        """Undo the frame error counts and clear the hello: neither applies to a sketch's text."""
        self.hello = self.decode_error = self._hello_payload = self._unpacker = None
        for reason, count in self._initial_error_counts.items():
            self.skipped.counts[reason] = count
            if not count:
                del self.skipped.counts[reason]
                self.skipped.lines.pop(reason, None)

    def _apply_hello(self, payload: bytes) -> None:
        self._hello_payload, self._cue_unpacker = payload, None
        self._timebase.reset()
        try:
            self.hello, self.decode_error = parse_hello(payload), None
            self._unpacker = SampleUnpacker(self.hello, self.skipped)
        except TeasenseError as error:
            self.hello, self.decode_error, self._unpacker = None, error, None

    def _count_lost_frames(self, frames: Frames) -> None:
        sequences, ticks = frames.sequences, frames.ticks
        sequence, tick = self._last_frame or (int(sequences[0]) - 1, int(ticks[0]))
        self._last_frame = int(sequences[-1]), int(ticks[-1])
        lost_counts = (sequences - np.concatenate(((sequence,), sequences[:-1])) - 1) & framing.SEQUENCE_MASK
        if np.count_nonzero(lost_counts):
            is_backward = np.diff(ticks, prepend=tick) & framing.TICK_MASK > framing.TICK_MASK // 2
            is_restart = is_backward | ((sequences == 0) & (ticks == 0))
            self.skipped.add(LOST_FRAMES, int(lost_counts[~is_restart].sum()))

    def _decode_frames(self, frames: Frames, indices: Int64Array, reads: Reads) -> list[Readings]:
        hello, unpacker = self.hello, self._unpacker
        if hello is None or unpacker is None or not len(indices):
            self.skipped.add(UNDESCRIBED_FRAMES, len(indices))
            return []
        kinds = frames.kinds[indices]
        if not np.count_nonzero(kinds == framing.CUES):
            return self._decode_samples(hello, unpacker, frames, indices, reads)
        blocks = []
        for run in np.split(indices, np.flatnonzero(np.diff(kinds)) + 1):
            if frames.kinds[run[0]] == framing.CUES:
                blocks += self._decode_cues(hello, frames, run, reads)
            else:
                blocks += self._decode_samples(hello, unpacker, frames, run, reads)
        return blocks

    def _decode_cues(self, hello: Hello, frames: Frames, indices: Int64Array, reads: Reads) -> list[Readings]:
        layout_ids, low, high = frames.prefixes.take(indices, axis=1)
        checksums, is_described = low | high << 16, layout_ids == hello.layout_id
        try:
            unpacker = self._cue_unpacker = self._cue_unpacker or CueUnpacker(hello)
        except TeasenseError as error:
            self.decode_error = error
            self.skipped.add(REJECTED_CUES, len(indices))
            return []
        sizes = unpacker.get_vector_sizes(checksums)
        is_complete = frames.payload_sizes[indices] == framing.CUES_PREFIX_SIZE + 2 * sizes
        is_valid = is_described & is_complete & (sizes > 0)
        self.skipped.add(REJECTED_CUES, int((~is_valid).sum()))
        if is_described.any():
            self.decode_error = None if is_valid[is_described][-1] else TeasenseError(unpacker.MISMATCH_ERROR)
        if not len(indices := indices[is_valid]):
            return []
        vectors = unpacker.read_vectors(
            frames.data, frames.payload_starts[indices] + framing.CUES_PREFIX_SIZE, sizes[is_valid]
        )
        counts = np.full(len(indices), round(hello.tick_hz))
        first_ticks = (frames.ticks[indices] - counts) & framing.TICK_MASK
        timing = self._timebase.timestamp_frames(
            hello.tick_hz, first_ticks, counts, frames.ends[indices], reads
        )
        times = timing.get_start_times()
        return [
            unpacker.decode_block(times[run], vectors[run], until)
            for run, until in timing.split_monotonic_runs()
        ]

    def _decode_samples(
        self, hello: Hello, unpacker: SampleUnpacker, frames: Frames, indices: Int64Array, reads: Reads
    ) -> list[Readings]:
        layout_ids, phases, counts = frames.prefixes.take(indices, axis=1)
        sizes = unpacker.count_samples(phases, counts)
        payload_sizes = frames.payload_sizes[indices]
        is_described = layout_ids == hello.layout_id
        is_valid = is_described & (counts > 0) & (payload_sizes == framing.SAMPLES_PREFIX_SIZE + 2 * sizes)
        if np.count_nonzero(is_valid) < len(is_valid):
            undescribed_count = int((~is_described & (payload_sizes >= framing.SAMPLES_PREFIX_SIZE)).sum())
            self.skipped.add(UNDESCRIBED_FRAMES, undescribed_count)
            self.skipped.add(MALFORMED_FRAMES, int((~is_valid).sum()) - undescribed_count)
            indices, phases, counts = indices[is_valid], phases[is_valid], counts[is_valid]
            if not len(indices):
                return []
        starts = frames.payload_starts[indices] + framing.SAMPLES_PREFIX_SIZE
        values = unpacker.unpack(frames.data, starts, phases, counts)
        ticks, ends = frames.ticks[indices], frames.ends[indices]
        timing = self._timebase.timestamp_frames(hello.tick_hz, ticks, counts, ends, reads)
        times = timing.get_tick_times()
        blocks = []
        row = 0
        for run, until in timing.split_monotonic_runs():
            rows = slice(row, row + int(counts[run].sum()))
            blocks.append(Readings(hello.channels, times[rows], values[rows], until))
            row = rows.stop
        return blocks
