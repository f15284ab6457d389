"""Reads a Parquet chunk's columns directly, with the same result as parsing its text."""

__lazy_modules__ = ["pyarrow"]

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from teasense.core.readings import Float64Array


def convert_typed_rows(
    table: Any,
    number_indices: Collection[int],
    text_indices: Collection[int],
    float32_indices: Collection[int],
) -> tuple[dict[int, Float64Array], dict[int, Any]] | None:
    """Return the number and text columns by index, or None if a type needs parsing or a row may be blank.

    The float32 nearest to 0.1 means 0.1, so that type is widened through text, except in `float32_indices`.
    """
    numbers, texts = ({i: table.column(i) for i in indices} for indices in (number_indices, text_indices))
    if not (
        all(pa.types.is_integer(c.type) or c.type in ("float", "double") for c in numbers.values())
        and all(pa.types.is_timestamp(column.type) for column in texts.values())
        and any(not column.null_count for column in (numbers | texts).values())
    ):
        return None
    try:
        cells = {i: column.cast("string").fill_null("") for i, column in texts.items()}
    except pa.ArrowException:  # Formatting the whole chunk reports it.
        return None
    for i, column in numbers.items():
        if column.type == "float" and i not in float32_indices:
            numbers[i] = column.cast("string").cast("float64")
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        arrays = {i: np.asarray(column.to_numpy(), np.float64) for i, column in numbers.items()}
    return arrays, cells
