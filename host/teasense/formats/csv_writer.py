"""CSV for command output, a block of rows at a time."""

__lazy_modules__ = ["pyarrow", "pyarrow.compute"]

import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO, TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from teasense.core.labels import FORMULA_PREFIXES
from teasense.core.text_format import escape_controls

type Cells = Sequence[str] | NDArray[Any]

_MIN_ARROW_CELL_COUNT = 20_000  # Arrow formats floats several times faster, but is slow to import.
_SAME_NOTATION_RANGE = (1e-4, 1e6)  # Beyond these, Arrow and NumPy differ on when to use an exponent.
_LEADING_SIGN = re.compile(rb"\|[+-]")
_CHARACTERS_TO_QUOTE = frozenset(',"')


def write_table(output: TextIO, header: Sequence[str], blocks: Iterable[Sequence[Cells]]) -> None:
    """Write the header, then each block: a list of equally long columns of text or numbers.

    Floats take the fewest digits that read back the same at their own precision, and NaN is an empty
    cell. Text that a spreadsheet would run as a formula gets a leading apostrophe, and control
    characters are escaped.
    """
    output.write(",".join(map(_format_text, header)) + "\n")
    for columns in blocks:
        if not len(columns[0]):
            continue
        if sum(len(column) for column in columns if _is_numeric(column)) >= _MIN_ARROW_CELL_COUNT:
            output.write(_format_rows_with_arrow(columns))
        else:
            output.write("\n".join(map(",".join, zip(*map(_format_column, columns), strict=True))))
        output.write("\n")


def _is_numeric(column: Cells) -> TypeGuard[NDArray[Any]]:
    return isinstance(column, np.ndarray) and column.dtype.kind in "fiu"


def _format_column(column: Cells) -> Sequence[str]:
    texts: Sequence[str] = column.astype(str).tolist() if isinstance(column, np.ndarray) else column
    if _is_numeric(column):
        return ["" if text == "nan" else text.removesuffix(".0") for text in texts]
    if _are_plain_times(texts[:1]) and _are_plain_times(texts):  # Times never repeat, so a cache is slow.
        return texts
    formatted = {text: _format_text(text) for text in set(texts)}
    is_unchanged = all(text == result for text, result in formatted.items())
    return texts if is_unchanged else list(map(formatted.__getitem__, texts))


def _are_plain_times(texts: Sequence[str]) -> bool:
    """Return whether all `texts` have only the characters of times, and none starts with a sign."""
    joined = ("|" + "|".join(texts)).encode(errors="replace")
    return not joined.translate(None, b"0123456789.:T+-|") and not _LEADING_SIGN.search(joined)


def _format_rows_with_arrow(columns: Sequence[Cells]) -> str:
    """Return the rows, joined by newlines, without creating a Python string for each number."""
    arrays = (
        _format_numbers_with_arrow(column) if _is_numeric(column) else pa.array(_format_column(column))
        for column in columns
    )
    return "\n".join(pc.binary_join_element_wise(*arrays, ",", null_handling="replace").to_pylist())


def _format_numbers_with_arrow(numbers: NDArray[Any]) -> Any:
    cells, magnitudes = pa.array(numbers, from_pandas=True).cast("string"), np.abs(numbers)  # NaN is null.
    low, high = _SAME_NOTATION_RANGE
    is_extreme = (magnitudes > 0) & ((magnitudes <= low) | (magnitudes >= high))
    if not is_extreme.any():
        return cells
    return pc.replace_with_mask(cells, pa.array(is_extreme), pa.array(_format_column(numbers[is_extreme])))


def _format_text(text: str) -> str:
    text = escape_controls(text)
    if text.lstrip().startswith(tuple(FORMULA_PREFIXES)) and not _is_negative_number(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _CHARACTERS_TO_QUOTE.intersection(text) else text


def _is_negative_number(text: str) -> bool:
    return text.startswith("-") and text[1:].replace(".", "", 1).isdecimal()
