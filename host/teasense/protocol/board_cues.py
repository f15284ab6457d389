"""Converts between a board's integer cue vector and the host's cue values."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import Channel, Float32Array
from teasense.cues import Layout, create_extractor
from teasense.cues.families import Descriptor
from teasense.cues.sensors import find_bodies
from teasense.protocol.hello import Hello
from teasense_board import descriptors, sensors
from teasense_board.bodies import MISSING
from teasense_board.cues import Cues
from teasense_board.fixed_point import RATIO_ZERO
from teasense_board.layout import compute_zero_offset

_Slot = tuple[str, int, float, float]  # a cue's name, slot, step and origin


def create_firmware_cues(hello: Hello) -> Cues:
    """Create the firmware's cue extractor for the channels of `hello`."""
    calibrations = zip(hello.channels, hello.scales, hello.offsets, strict=True)
    channels = [
        sensors.Channel(channel.name, channel.unit, scale, offset) for channel, scale, offset in calibrations
    ]
    if hello.tick_hz != round(hello.tick_hz):
        raise TeasenseError(f"a board has cues only at a whole rate, not at {hello.tick_hz:g} Hz")
    try:
        return Cues(channels, list(hello.dividers), round(hello.tick_hz))
    except ValueError as error:
        raise TeasenseError(f"the board samples too fast: {error}") from None


class BoardCues:
    """A cue's root is `vector[slot] * step + origin`. `channels` are the hello's, as the host names them.

    `checksum` identifies the board's layout, `size` is its vector's length, and `layout` has the host's cues
    that the board computes. `sizes` maps each accepted checksum, the base layout's too, to a vector length.
    """

    def __init__(self, hello: Hello, channels: Sequence[Channel] | None = None) -> None:
        self.hello = hello
        self.channels = tuple(channels or hello.channels)
        firmware = create_firmware_cues(hello)
        self.checksum: int = firmware.checksum
        self.size = len(firmware.values)
        self.sizes = {firmware.base_checksum: firmware.base_size, self.checksum: self.size}
        encodings = {
            name: encoding
            for name, *encoding in (*self._list_channel_slots(firmware), *self._list_body_slots(firmware))
        }
        host_layout = create_extractor(self.channels, Clock()).layout
        cues = tuple(cue for cue in host_layout.cues if cue.name in encodings)
        self.layout = Layout(cues, host_layout.step_s, host_layout.window_s, host_layout.warmup_s)
        slots, self.steps, self.origins = np.array([encodings[cue.name] for cue in cues]).T
        self.slots = slots.astype(np.intp)
        self._roots = np.array([cue.root for cue in cues])

    def decode(self, vectors: ArrayLike) -> Float32Array:
        """Convert (second, size) integers to (second, cue) values, with NaN if missing or overflowing.

        Brightness loses its sign, which the learner ignores.
        """
        codes = np.asarray(vectors).reshape(-1, self.size)[:, self.slots]
        values = (codes * self.steps + self.origins) ** self._roots
        values[(codes == MISSING) | (np.abs(values) > np.finfo(np.float32).max)] = np.nan
        return np.ascontiguousarray(values, np.float32)

    def encode(self, values: Float32Array) -> NDArray[np.uint16]:
        """Return the vectors that a board would compute for `values`, in the column order of `layout`."""
        roots = np.where(self._roots > 1, np.abs(values) ** (1 / self._roots), values)
        codes = np.divide(roots - self.origins, self.steps, out=roots * 0, where=self.steps > 0)
        vectors = np.full((len(values), self.size), MISSING, np.uint16)
        vectors[:, self.slots] = np.where(np.isnan(codes), MISSING, np.clip(codes.round(), 0, MISSING - 1))
        return vectors

    def _list_channel_slots(self, firmware: Cues) -> Iterator[_Slot]:
        for column, (channel, raw) in enumerate(zip(self.channels, firmware.channels, strict=True)):
            for index, descriptor in enumerate(descriptors.CHANNEL_CUES):
                name, step, origin = _compute_encoding(channel.name, descriptor, abs(raw.scale))
                if index == descriptors.MEAN:
                    origin = raw.offset + min(raw.scale, 0) * 0xFFFF
                if index != descriptors.BRIGHTNESS or compute_zero_offset(raw) is not None:
                    yield name, descriptors.CHANNEL_CUE_COUNT * column + index, step, origin

    def _list_body_slots(self, firmware: Cues) -> Iterator[_Slot]:
        """The board groups channels by a simpler rule. A body on which the host disagrees is omitted."""
        names = [channel.name for channel in self.channels]
        host_bodies = find_bodies(self.channels)
        for body in firmware.bodies:
            columns = body.columns
            host_body = next((other for other in host_bodies if _is_either_prefix(other.axes, columns)), None)
            if host_body is None or not host_body.sensors[0].is_triad:
                continue
            triads = host_body.sensors[: len(columns) // 3]
            pairs = [f"{names[first]}~{names[second]}" for first, second in combinations(columns, 2)]
            cues = [_compute_encoding(pair, lead) for pair in pairs for lead in descriptors.PAIR_CUES]
            cues += [_compute_encoding(names[column], descriptors.TILT) for column in columns[:3]]
            for triad in triads:
                scale = max(abs(self.hello.scales[column]) for column in triad.columns)
                cues += [_compute_encoding(triad.name, cue, scale) for cue in descriptors.TRIAD_CUES]
            if len(triads) == 2:
                subject = "~".join(triad.name for triad in triads)
                cues += [_compute_encoding(subject, cue) for cue in descriptors.CROSS_CUES]
            for slot, (name, step, origin) in enumerate(cues, body.slot):
                yield name, slot, step, origin
            if body.axis_slot:
                cues = [_compute_encoding(names[c], cue) for c in columns for cue in descriptors.AXIS_CUES]
                for slot, (name, step, origin) in enumerate(cues, body.axis_slot):
                    yield name, slot, step, origin


def _compute_encoding(subject: str, descriptor: Descriptor, scale: float = 1) -> tuple[str, float, float]:
    """Return the cue's name, step and origin. `scale` is the size of one sample step."""
    kind, _, power, fraction_bits = descriptor
    step = scale**power / 2**fraction_bits
    return f"{subject}.{kind}", step, 0 if power else -RATIO_ZERO * step


def _is_either_prefix(host_columns: Sequence[int], board_columns: Sequence[int]) -> bool:
    """One side may group an accelerometer with its gyroscope where the other does not."""
    return all(host == board for host, board in zip(host_columns, board_columns, strict=False))
