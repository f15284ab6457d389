"""The cues that a fit on the board uses, with the host's weights, and their statistics in the labels."""

import sys
from array import array

from teasense_board import descriptors
from teasense_board.fixed_point import exp2, log2
from teasense_board.sensors import Channel

if sys.implementation.name != "micropython":
    from collections.abc import Iterator

    from teasense_board.cpython import const, micropython, ptr16
    from teasense_board.cues import Cues

MEAN = const(0)
DEVIATION = const(1)
LOW = const(2)
HIGH = const(3)
FIELD_COUNT = const(4)
WITHIN = const(-4)  # These two index the last row.
BETWEEN = const(-3)
LIGHT_WORDS = ("light", "lux", "ldr", "photo", "illum")  # The host's rule for a light sensor's name.
_MIN_VARIANCE_RATE_HZ = const(2)
_MIN_SHAPE_RATE_HZ = const(8)


@micropython.viper
def _summarise_column(summary: ptr16, target: int, rows: ptr16, slot: int, size: int, width: int) -> int:
    """Write the mean, deviation, low and high of a slot's present values at `target`. Return their count.

    The sums are of `(value - low) >> shift`, which is under 2048, so that 255 squares stay under 2**30.
    """
    low = 0xFFFF
    high = 0
    count = 0
    index = slot
    while index < size:
        value = rows[index]
        if value != 0xFFFF:
            low = value if value < low else low
            high = value if value > high else high
            count += 1
        index += width
    if not count:
        for index in range(target, target + FIELD_COUNT):
            summary[index] = 0xFFFF
        return 0
    shift = 0
    while (high - low) >> shift >= 2048:
        shift += 1
    total = 0
    square_sum = 0
    while slot < size:
        if rows[slot] != 0xFFFF:
            value = (rows[slot] - low) >> shift
            total += value
            square_sum += value * value
        slot += width
    quotient = total // count
    remainder = total - quotient * count
    square_sum -= quotient * (total + remainder) + remainder * remainder // count  # total ** 2 / count
    summary[target + MEAN] = low + ((total << shift) + (count >> 1)) // count
    summary[target + DEVIATION] = int(exp2(((int(log2(square_sum)) - int(log2(count))) >> 1) + (shift << 15)))
    summary[target + LOW] = low
    summary[target + HIGH] = high
    return count


class CueStatistics:
    """One slot's statistics, in its integer steps. `sensor` is the first column of its triad, or its own.

    `summary` has a row of MEAN, DEVIATION, LOW and HIGH for each context, all 0xFFFF if its labels lack the
    cue. A last row has the mean deviation within contexts (as a root mean square), the deviation of the
    contexts' means, and the overall range. All are integers, since each float object would fragment the heap.
    """

    # Defaults are the class's, since each attribute of an instance takes heap.
    zero: float = 0  # The integer of the value 0. Not set for a ratio.
    is_axis = is_binary = may_drift = False

    def __init__(
        self, slot: int, descriptor: tuple[str, int, float, int], weight: float, column: int, sensor: int
    ) -> None:
        self.slot, self.weight, self.column, self.sensor = slot, weight, column, sensor
        self.kind, _, self.power, self.fraction_bits = descriptor

    def measure_examples(self, examples: "list[array[int]]", width: int, scratch: "array[int]") -> bool:
        """Compute `summary`. Return False if no label has the cue."""
        size = FIELD_COUNT * len(examples)
        self.summary = summary = array("H", range(size + FIELD_COUNT))
        for context, rows in enumerate(examples):
            _summarise_column(summary, FIELD_COUNT * context, rows, self.slot, len(rows), width)
        for field in range(FIELD_COUNT):
            if not _summarise_column(scratch, FIELD_COUNT * field, summary, field, size, FIELD_COUNT):
                return False
        mean, deviation = (
            scratch[FIELD_COUNT * DEVIATION + MEAN],
            scratch[FIELD_COUNT * DEVIATION + DEVIATION],
        )
        summary[WITHIN] = exp2(log2(mean * mean + deviation * deviation) >> 1)
        summary[BETWEEN] = scratch[FIELD_COUNT * MEAN + DEVIATION]
        summary[size + LOW] = scratch[FIELD_COUNT * LOW + LOW]
        summary[size + HIGH] = scratch[FIELD_COUNT * HIGH + HIGH]
        return True

    def get_field(self, context: int, field: int) -> int:
        """Return a context's field, or 0 if its labels lack the cue."""
        value = self.summary[FIELD_COUNT * context + field]
        return 0 if value == 0xFFFF else value

    def is_present(self, context: int) -> bool:
        return self.summary[FIELD_COUNT * context] != 0xFFFF


def list_cues(cues: "Cues") -> "Iterator[CueStatistics]":
    """Yield the host's cues with the weights of its cues/families.py."""
    for column, channel in enumerate(cues.channels):
        yield from _list_channel_cues(cues, column, channel)
    for body in cues.bodies:
        columns = body.columns
        members = []  # Descriptor, weight and axis, in the order of the slots.
        for axis in range(len(columns)):
            members += [(lead, 0.7, axis) for _ in columns[axis + 1 :] for lead in descriptors.PAIR_CUES]
        members += [(descriptors.TILT, 1.0, axis) for axis in range(3)]
        members += [(cue, 1.5, axis) for axis in range(0, len(columns), 3) for cue in descriptors.TRIAD_CUES]
        if len(columns) > 3:
            members += [(cue, 3.0 if cue[0].startswith("sway") else 1.5, 0) for cue in descriptors.CROSS_CUES]
        for index, (descriptor, weight, axis) in enumerate(members):
            yield CueStatistics(body.slot + index, descriptor, weight, columns[axis], columns[axis // 3 * 3])
        if body.axis_slot:
            for index, descriptor in enumerate(descriptors.AXIS_CUES * 3):
                yield CueStatistics(body.axis_slot + index, descriptor, 0.7, columns[index // 2], columns[0])


def _list_channel_cues(cues: "Cues", column: int, channel: Channel) -> "Iterator[CueStatistics]":
    sensor, axis, axis_count = column, -1, 0
    for body in cues.bodies:
        if column in body.columns:
            axis, axis_count = body.columns.index(column), len(body.columns)
            sensor = body.columns[axis // 3 * 3]
    rate_hz = cues.get_rate_hz(column)
    has_shape = rate_hz >= _MIN_SHAPE_RATE_HZ
    weights = (  # In the order of CHANNEL_CUES. 0 leaves a cue out.
        0.3 if 0 <= axis < 3 else 0.5,
        3.0 * any(word in channel.name.lower() for word in LIGHT_WORDS),
        1.0 * (rate_hz >= _MIN_VARIANCE_RATE_HZ),
        1.0 * has_shape,
        {0: 0.6, 3: 0.7, 6: 0}[axis_count] * has_shape,
        0.7 * has_shape,
    )
    for index, weight in enumerate(weights):
        if weight:
            slot = descriptors.CHANNEL_CUE_COUNT * column + index
            cue = CueStatistics(slot, descriptors.CHANNEL_CUES[index], weight, column, sensor)
            cue.is_axis, cue.is_binary = axis >= 0, channel.binary
            if index == descriptors.MEAN:
                cue.zero = 0xFFFF * (channel.scale < 0) - channel.offset / abs(channel.scale or 1)
                # The host measures drift between labels. The board assumes it of a slow channel.
                cue.may_drift = not (has_shape or channel.binary)
            yield cue
