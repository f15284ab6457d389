"""Fuzz targets for Parquet files, DataFrames, and the clips in a CSV file's label column."""

__lazy_modules__ = ["pandas"]

import io
import warnings
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from teasense import Readings
from teasense.formats.clips import ClipPath, read_clip_file
from tools.fuzz.loggers import check_recording
from tools.fuzz.target import Target, write_input_file

_ROW_COUNT = 20
_TIMES = [datetime(2024, 3, 19) + timedelta(seconds=i) for i in range(_ROW_COUNT)]
_VALUES = np.random.default_rng(0).normal(5, 2, _ROW_COUNT).round(2)


def _generate_parquet_seeds() -> list[bytes]:
    """Uncompressed pages and no stored Arrow schema leave more of the file open to mutation."""
    columns = {"imu": [{"x": value, "raw": [1, 2]} for value in _VALUES], "note": ["a", "b"] * 10}
    delta_options = {"use_dictionary": False, "column_encoding": {"time": "DELTA_BYTE_ARRAY"}}
    variants: tuple[tuple[list[Any], dict[str, Any]], ...] = (
        (_TIMES, {"store_schema": False, "row_group_size": 12}),
        (list(map(str, _TIMES)), {"store_schema": False, **delta_options}),
        ([time - _TIMES[0] for time in _TIMES], {}),
    )
    seeds = []
    for times, options in variants:
        file = io.BytesIO()
        pq.write_table(pa.table({"time": times, **columns}), file, compression="none", **options)
        seeds.append(file.getvalue())
    return seeds


def _encode_rows(header: str, template: str) -> bytes:
    rows = (
        template.format(i=i, t=time, a=value, node=i % 2 + 1, label="ab"[i // 10])
        for i, (time, value) in enumerate(zip(_TIMES, _VALUES, strict=True))
    )
    return "\n".join([header, *rows, ""]).encode()


def _generate_labelled_seeds() -> list[bytes]:
    return [
        _encode_rows("time (s),acc_x (g),label", "{i}.5,{a},{label}"),
        _encode_rows("when,node,value,label", "{t},{node},{a},{label}"),
        _encode_rows("time,addr,a,label", "{t:%T},{node},{node}{a},{label}"),
    ]


def _check_dataframe(data: bytes) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(io.BytesIO(data))
    except ValueError, OverflowError:
        return
    readings = Readings.from_dataframe(frame)
    assert np.isfinite(readings.times).all(), "a time is not finite"


def _check_label_column(data: bytes) -> None:
    clips = read_clip_file(ClipPath(write_input_file(data), ""), None, {}, label_columns=["label"])
    assert all(span.start <= span.end for span in clips.spans), "a span ends before it starts"


TARGETS = {
    "parquet": Target(_generate_parquet_seeds, check_recording),
    "dataframe": Target(_generate_labelled_seeds, _check_dataframe),
    "label-column": Target(_generate_labelled_seeds, _check_label_column),
}
