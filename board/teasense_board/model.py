"""Reads the model file of docs/board-model.md. The host takes the format's constants from here too."""

import binascii
import struct
import sys
from array import array

if sys.implementation.name != "micropython":
    from io import BufferedIOBase

    from teasense_board.cpython import const
    from teasense_board.cues import Cues

MAGIC = b"TEAM"
MODEL_VERSION = const(2)
HEADER = "<4sHIHHHHHHII5H"
SCORE_HEADER = "<5H"
INPUT_FIELD_COUNT = const(9)
SPARE_CONTEXTS = const(4)  # Capacity for contexts that are first labelled on the board.
# Limits that keep the recogniser's arithmetic within viper's 32 bits, and its heap small.
_MAX_NEIGHBOURS = const(64)
_MAX_VOTE_EXPONENT = const(64)  # Times a difference of logarithms, which is under 2**24.
_MAX_MISSING_PENALTY = const(16384)  # Times a share, which is at most 2**15.
_MAX_THRESHOLD = const(1 << 28)  # Distances saturate at this value.
_MAX_INPUT = const(0xE000)  # Its distance from a prototype is squared.
_MAX_STEP = const(64)  # 254 steps stay within 16384.
_INCONSISTENT = "the model's parts do not fit together: push it again"


class ModelError(ValueError):
    """Its message is suitable for the user."""


class Model:
    """`file` is open in binary mode. State 0 is `unknown`, which has the novelty prototypes.

    The prototypes are not loaded: they start at `prototype_offset` in the file. Nor are the novelty score's
    tables, which start at `score_offset`. Format 1 has no score, so its `score_thresholds` is empty.
    """

    def __init__(self, file: "BufferedIOBase", cues: "Cues") -> None:
        self.checksum = _verify_checksum(file)
        header = struct.unpack(HEADER, file.read(struct.calcsize(HEADER)))
        if not 1 <= header[1] <= MODEL_VERSION:
            raise ModelError("the model needs newer firmware: run teasense flash")
        layout_checksum, self.input_count, state_count, names_size = header[2:6]
        (
            self.neighbour_count,
            self.vote_exponent,
            self.novelty_penalty,
            self.missing_penalty,
            self.default_threshold,
        ) = header[6:11]
        self.markov_parameters = header[11:]
        if layout_checksum not in (cues.checksum, cues.base_checksum):
            raise ModelError("the model was made for other channels: push it again")
        self.state_capacity = state_count + SPARE_CONTEXTS
        size = (
            8 * len(cues.channels)
            + names_size
            + 2 * INPUT_FIELD_COUNT * self.input_count
            + 6 * state_count
            + 2
        )
        if size + 4 * self.state_capacity * self.state_capacity > file.seek(0, 2) - file.seek(
            struct.calcsize(HEADER)
        ):
            raise ModelError(_INCONSISTENT)
        for channel in cues.channels:
            scale, offset = struct.unpack("<ff", file.read(8))
            # Not part of the layout's checksum, since a board prints its floats rounded.
            # The comparison is negated so that NaN fails it.
            if not abs(scale - channel.scale) * 65535 + abs(offset - channel.offset) <= 1e-5 * (
                abs(channel.scale) * 65535 + abs(channel.offset)
            ):
                raise ModelError(f"the model was made for another scale of {channel.name}: push it again")
        try:
            self.names = file.read(names_size).decode().split("\n")
        except UnicodeError:
            raise ModelError(_INCONSISTENT) from None
        self.table = array("H", file.read(2 * INPUT_FIELD_COUNT * self.input_count))
        self.thresholds = list(array("i", file.read(4 * state_count)))
        self.boundaries = array("H", file.read(2 * state_count + 2))
        self.counts = array("H", file.read(4 * self.state_capacity * self.state_capacity))
        self.prototype_offset = file.tell()
        file.seek(self.prototype_offset + self.boundaries[-1] * self.input_count)
        # Viper checks no bounds, so each index is checked here, and whatever must fit 16 bits.
        valid = len(self.names) == state_count > 1 and self.input_count
        valid = (
            valid
            and 0 < self.neighbour_count <= _MAX_NEIGHBOURS
            and 0 < self.vote_exponent <= _MAX_VOTE_EXPONENT
        )
        valid = (
            valid
            and self.missing_penalty <= _MAX_MISSING_PENALTY
            and self.default_threshold <= _MAX_THRESHOLD
        )
        valid = valid and min(self.thresholds) >= 0 and max(self.thresholds) <= _MAX_THRESHOLD
        valid = valid and min(self.markov_parameters) > 0 and max(self.markov_parameters) <= 32768
        for name in self.names:  # A control character would corrupt the console's lines.
            valid = valid and name != "" and min(name) >= " "
        if not valid or self.boundaries[0] or list(self.boundaries) != sorted(self.boundaries):
            raise ModelError(_INCONSISTENT)
        _validate_table(self.table, len(cues.values))
        self.score_input_count = self.score_neighbour_count = self.score_offset = 0
        self.score_parameters = (0, 0, 4096)  # Rise rate, maximum input and confidence factor, in 4096ths.
        self.score_thresholds: list[int] = []
        if header[1] > 1:
            self._read_score_section(file, len(cues.values))
        if len(file.read(5)) != 4:
            raise ModelError(_INCONSISTENT)

    def _read_score_section(self, file: "BufferedIOBase", cue_count: int) -> None:
        fields = struct.unpack(SCORE_HEADER, _read_exactly(file, struct.calcsize(SCORE_HEADER)))
        size, self.score_neighbour_count, rise_rate, max_input, confidence_factor = fields
        self.score_input_count, self.score_parameters = size, (rise_rate, max_input, confidence_factor)
        self.score_thresholds = list(array("i", _read_exactly(file, 4 * len(self.names))))
        self.score_offset = file.tell()
        if not (
            size <= cue_count
            and 0 < self.score_neighbour_count <= _MAX_NEIGHBOURS
            and max(rise_rate, confidence_factor) <= 4096
            and min(self.score_thresholds) > 0
            and max(self.score_thresholds) <= _MAX_THRESHOLD
        ):
            raise ModelError(_INCONSISTENT)
        for state in range(1, len(self.names)):
            _validate_table(array("H", _read_exactly(file, 2 * INPUT_FIELD_COUNT * size)), cue_count)
            file.seek((self.boundaries[state + 1] - self.boundaries[state]) * size, 1)


def _read_exactly(file: "BufferedIOBase", size: int) -> bytes:
    data = file.read(size)
    if len(data) != size:
        raise ModelError(_INCONSISTENT)
    return data


def _validate_table(table: "array[int]", cue_count: int) -> None:
    """Raise ModelError unless each row of an input table has a slot below `cue_count` and cannot overflow."""
    share_sum = 0
    for row in range(0, len(table), INPUT_FIELD_COUNT):
        slot, low, high, factor, shift, start, retention, step, share = table[row : row + INPUT_FIELD_COUNT]
        share_sum += share
        valid = 0 < step <= _MAX_STEP and share <= 32768 and share_sum <= 0xFFFF
        valid = valid and (high - low) * factor >> 31 == 0
        valid = valid and slot < cue_count and low <= high and shift < 32 and retention <= 16384
        if not valid or ((high - low) * factor >> shift) + start >= _MAX_INPUT:
            raise ModelError(_INCONSISTENT)


def _verify_checksum(file: "BufferedIOBase") -> int:
    """Verify and return the file's CRC-32, before any size in the file is trusted."""
    body_size = file.seek(0, 2) - 4
    file.seek(0)
    if file.read(4) != MAGIC:
        raise ModelError("the file is not a teasense model")
    file.seek(0)
    checksum = 0
    for position in range(0, body_size, 256):
        checksum = binascii.crc32(file.read(min(256, body_size - position)), checksum)
    if body_size < struct.calcsize(HEADER) or file.read(4) != struct.pack("<I", checksum):
        raise ModelError("the model is damaged: push it again")
    file.seek(0)
    return checksum
