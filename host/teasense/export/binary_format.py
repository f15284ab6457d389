"""Serialises a `QuantisedModel` as the model file of docs/board-model.md."""

import struct
import zlib
from collections.abc import Sequence

from teasense.export.quantisation import QuantisedModel
from teasense.export.selection import Selection
from teasense_board.model import HEADER, INPUT_FIELD_COUNT, MAGIC, MODEL_VERSION, SCORE_HEADER, SPARE_CONTEXTS


def compute_model_size(names: Sequence[str], channel_count: int, selection: Selection) -> int:
    """Return the size in bytes of a model file whose states are `names`."""
    fixed_size = struct.calcsize(HEADER) + 8 * channel_count + len("\n".join(names).encode()) + 4
    state_size = 10 * len(names) + 2 + 4 * (len(names) + SPARE_CONTEXTS) ** 2
    input_size = 2 * INPUT_FIELD_COUNT + selection.prototype_count
    score_input_size = sum(2 * INPUT_FIELD_COUNT + len(rows) for rows in selection.score_prototypes)
    score_size = struct.calcsize(SCORE_HEADER) + len(selection.score_inputs) * score_input_size
    return fixed_size + state_size + len(selection.inputs) * input_size + score_size


def serialise_model(model: QuantisedModel) -> bytes:
    names = "\n".join(model.names).encode()
    header = struct.pack(
        HEADER,
        *(MAGIC, MODEL_VERSION, model.layout_checksum, len(model.input_table), len(model.names), len(names)),
        *(model.neighbour_count, model.vote_exponent, model.novelty_penalty, model.missing_penalty),
        *(model.default_threshold, *model.markov_parameters),
    )
    tables = model.input_table, model.thresholds, model.boundaries, model.transition_counts, model.prototypes
    body = b"".join([header, model.calibration.tobytes(), names, *(table.tobytes() for table in tables)])
    body += struct.pack(SCORE_HEADER, len(model.scores[0].input_table), *model.score_parameters)
    body += struct.pack(f"<{len(model.names)}i", 1, *(score.threshold for score in model.scores))
    body += b"".join(score.input_table.tobytes() + score.prototypes.tobytes() for score in model.scores)
    return body + struct.pack("<I", zlib.crc32(body))
