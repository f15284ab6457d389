"""Reads the column of a CSV recording that holds each row's context."""

import re
import unicodedata
from dataclasses import replace

import numpy as np

from teasense.core.labels import RESERVED_NAMES
from teasense.formats.csv_recording import CsvRecording
from teasense.formats.tables.numbers import is_missing
from teasense.formats.tables.time_columns import find_named_column

_INTEGRAL_FLOAT = re.compile(r"(-?\d+)[.,]0*")  # pandas writes integer codes so if one is missing.
_NEGATIVE_CODE = re.compile(r"-(?=\d+$)")  # A context's name cannot start with a minus sign.


def read_label_column(recording: CsvRecording, name: str, lines: np.ndarray) -> np.ndarray:
    """Return the context on each of `lines`, or an empty string where there is none."""
    index = find_named_column(recording.layout.columns, name, "--label-column").index
    selection = replace(recording.layout.selection, number_styles={}, text_indices=[index])
    lines, order = np.unique(lines, return_inverse=True)
    labels = np.full(len(lines), "", object)
    spellings: dict[str, str] = {}  # A change of letter case does not end a run.
    for block in recording.table.iter_blocks(selection):
        cells = block.texts[index].combine_chunks().fill_null("").dictionary_encode()
        texts = map(_parse_label, cells.dictionary.to_pylist())
        names = np.array([spellings.setdefault(text.casefold(), text) for text in texts], object)
        rows = np.minimum(lines.searchsorted(block.lines), len(lines) - 1)
        is_read = lines[rows] == block.lines
        labels[rows[is_read]] = names[cells.indices.to_numpy()[is_read]]
    return np.asarray(labels[order])


def _parse_label(cell: str) -> str:
    text = unicodedata.normalize("NFC", cell.strip())
    if is_missing(text) or text.casefold() in RESERVED_NAMES:
        return ""
    return _NEGATIVE_CODE.sub("minus ", match[1] if (match := _INTEGRAL_FLOAT.fullmatch(text)) else text)
