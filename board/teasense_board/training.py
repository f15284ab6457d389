"""Fits a model to the board's own labels, for a board with no pushed model. See docs/board-model.md.

The result is a model file in memory, so one recogniser serves both kinds of model, and the labels stay the
only stored state. Imported by the first fit.
"""

import binascii
import gc
import io
import struct
import sys
from array import array

from teasense_board.cue_statistics import FIELD_COUNT, HIGH, LOW, CueStatistics, list_cues
from teasense_board.metrics import fit_metric, fit_score_gains
from teasense_board.model import HEADER, MAGIC, MODEL_VERSION, SCORE_HEADER, SPARE_CONTEXTS

if sys.implementation.name != "micropython":
    from collections.abc import Sequence

    from teasense_board.cpython import const, micropython, ptr8, ptr16
    from teasense_board.cues import Cues

# The host's defaults, in the units of the model file.
VOTE_EXPONENT = 7
NOVELTY_PENALTY = 35075
MARKOV_PARAMETERS = (2185, 16384, 32113, 33, 19661)
SCORE_PARAMETERS = (1229, 8192, 4096)
_NEIGHBOUR_COUNT = const(1)  # A label has five prototypes. The host, with k = 3, has twenty.
_MISSING_CUE_COST = const(3)  # In within-context variances.
_ORIGIN = const(16384)  # The recogniser's PROTOTYPE_ORIGIN.
_MAX_CODE = const(254)
_MAX_STEP = const(64)
_UNIT_SLOPE = const(16384)
_UNIT_SHARE = const(32768)
_METRIC_SCALE = const(512)  # The within-context deviation, as an input: 1/32 of the distance that saturates.
_SCORE_SCALE = const(1448)  # The same for a novelty score of 1. A score of 128 saturates.


@micropython.viper
def _write_mapping(table: ptr16, field: int, slope: int, low: int, high: int, reach: int) -> int:
    """Write the fields from low to step, which map the value `low` to _ORIGIN, at `slope` / _UNIT_SLOPE.

    The input is clipped at a distance `reach` beyond the range from `low` to `high`.
    """
    if low == 0xFFFF:
        low = high = slope = 0
    margin = reach * _UNIT_SLOPE // slope if slope else 0
    shift = 14
    while slope >= _UNIT_SLOPE:
        slope >>= 1
        shift -= 1
    clip_low = low - margin if low > margin else 0
    step = (((high - low) * slope) >> shift) // _MAX_CODE + 1
    table[field + 1] = clip_low
    table[field + 2] = high + margin if high + margin < 0xFFFF else 0xFFFE
    table[field + 3] = slope
    table[field + 4] = shift
    table[field + 5] = _ORIGIN - (((low - clip_low) * slope) >> shift)
    table[field + 6] = 0
    table[field + 7] = step if step < _MAX_STEP else _MAX_STEP
    return field


@micropython.viper
def _encode_row(codes: ptr8, rows: ptr16, row_start: int, table: ptr16, input_count: int) -> int:
    """Write the prototype of the cue vector at `rows[row_start:]`."""
    for index in range(input_count):
        field = 9 * index
        value = rows[row_start + table[field]]
        if value == 0xFFFF:
            codes[index] = 255
        else:
            value = (((value - table[field + 1]) * table[field + 3]) >> table[field + 4]) + table[field + 5]
            code = (value - _ORIGIN + (table[field + 7] >> 1)) // table[field + 7]
            codes[index] = code if code < _MAX_CODE else _MAX_CODE
    return input_count


def fit_model(cues: "Cues", names: list[str], examples: "list[array[int]]") -> io.BytesIO:
    """Return a model file. `examples` has, for each name, its labels' cue vectors end to end."""
    width = len(cues.values)
    row_counts = [len(rows) // width for rows in examples]
    file, statistics = _allocate_buffers(cues, len(names), sum(row_counts))
    scratch = array("H", range(FIELD_COUNT * FIELD_COUNT))
    statistics = [cue for cue in statistics if cue.measure_examples(examples, width, scratch)]
    if not statistics:
        raise ValueError("the labels have no cue")
    gains = fit_metric(statistics, row_counts)
    share = _UNIT_SHARE // len(statistics)
    scale, table = _build_table(statistics, gains, -1, _METRIC_SCALE, share)

    state_count = len(names) + 1
    encoded_names = "\n".join(["unknown"] + names).encode()  # noqa: RUF005 (MicroPython lacks it)
    missing_penalty = round(_MISSING_CUE_COST * scale * scale / _UNIT_SHARE)
    sizes = (MAGIC, MODEL_VERSION, cues.checksum, len(statistics), state_count, len(encoded_names))
    parameters = (_NEIGHBOUR_COUNT, VOTE_EXPONENT, NOVELTY_PENALTY, missing_penalty, 0)
    file.write(struct.pack(HEADER, *(sizes + parameters + MARKOV_PARAMETERS)))
    for channel in cues.channels:
        file.write(struct.pack("<ff", channel.scale, channel.offset))
    file.write(encoded_names)
    file.write(table)
    file.write(bytes(4 * state_count))  # The novelty score replaces the rejection thresholds.
    file.write(array("H", [0] + [sum(row_counts[:end]) for end in range(state_count)]))
    file.write(bytes(4 * (state_count + SPARE_CONTEXTS) ** 2))  # No transition has been counted.
    for rows in examples:
        _write_prototypes(file, rows, width, table)
    _write_score_section(file, statistics, examples, width)
    checksum = file.seek(0)
    while chunk := file.read(256):
        checksum = binascii.crc32(chunk, checksum)
    file.write(struct.pack("<I", checksum))
    return file


def _allocate_buffers(
    cues: "Cues", context_count: int, row_count: int
) -> tuple[io.BytesIO, list[CueStatistics]]:
    """Allocate before any arithmetic: each float takes heap, and objects among them would fragment it."""
    gc.collect()
    statistics = list(list_cues(cues))
    score_count = sum(cue.power > 0 or cue.weight >= 1 for cue in statistics)  # An upper bound.
    size = (18 + row_count) * len(statistics) + (18 * context_count + row_count) * score_count
    size += 4 * (context_count + 1 + SPARE_CONTEXTS) ** 2 + 80 * context_count + 8 * len(cues.channels) + 100
    gc.collect()
    # MicroPython's argument is a capacity. Without it, each write would reallocate the file.
    file = io.BytesIO(size if sys.implementation.name == "micropython" else b"")  # type: ignore[arg-type, unused-ignore]
    return file, statistics


def _write_score_section(
    file: io.BytesIO, statistics: list[CueStatistics], examples: "list[array[int]]", width: int
) -> None:
    score_cues, gains_by_context = fit_score_gains(statistics, len(examples))
    file.write(struct.pack(SCORE_HEADER, len(score_cues), _NEIGHBOUR_COUNT, *SCORE_PARAMETERS))
    thresholds, thresholds_offset = array("i", [1] * (len(examples) + 1)), file.tell()
    file.write(thresholds)
    for context, gains in enumerate(gains_by_context):
        scale, table = _build_table(score_cues, gains, context, _SCORE_SCALE, 0)
        row_count = max(2, len(examples[context]) // width)
        # The variance of a new window about a mean and a variance that were estimated from `row_count`.
        thresholds[context + 1] = max(1, round(scale * scale * (row_count + 1) / (row_count - 1)))
        file.write(table)
        _write_prototypes(file, examples[context], width, table)
    file.seek(thresholds_offset)
    file.write(thresholds)


def _build_table(
    statistics: list[CueStatistics], gains: "Sequence[float]", context: int, max_scale: int, share: int
) -> "tuple[float, array[int]]":
    """Return the common scale and the input table, for the range of `context`, or of all if that is -1."""
    low_index, high_index = FIELD_COUNT * context + LOW, FIELD_COUNT * context + HIGH
    span = 0.0
    for index, cue in enumerate(statistics):
        span = max(span, (cue.summary[high_index] - cue.summary[low_index]) * gains[index])
    scale = min(max_scale, _MAX_STEP * _MAX_CODE / span) if span else max_scale
    table = array("H", range(9 * len(statistics)))
    unit = scale * _UNIT_SLOPE
    for index, cue in enumerate(statistics):
        field = 9 * index
        table[field], table[field + 8] = cue.slot, share
        # Drift beyond the labelled range is no evidence for any context.
        reach = 0 if context < 0 and cue.may_drift else _ORIGIN
        slope = min(int(gains[index] * unit), (_ORIGIN - 1) * _UNIT_SLOPE)
        _write_mapping(table, field, slope, cue.summary[low_index], cue.summary[high_index], reach)
    return scale, table


def _write_prototypes(file: io.BytesIO, rows: "array[int]", width: int, table: "array[int]") -> None:
    codes = bytearray(len(table) // 9)
    for row_start in range(0, len(rows), width):
        _encode_row(codes, rows, row_start, table, len(codes))
        file.write(codes)
