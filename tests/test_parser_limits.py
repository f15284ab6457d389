"""Inputs of the kinds that fuzzing and trials of the stated limits have found."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tools.fuzz.targets import TARGETS

from teasense import TeasenseError, open_recording
from teasense.formats.tables.parquet import read_parquet_tables
from teasense.formats.tables.text import read_chunks
from teasense.homes.alerts.state import DetectorState


@pytest.mark.parametrize("store_schema", [True, False])
def test_parquet_with_a_long_repeated_value_is_decoded_in_bounded_chunks(tmp_path, store_schema):
    notes = pa.DictionaryArray.from_arrays(np.zeros(2000, np.int32), ["x" * 50_000])
    pq.write_table(pa.table({"note": notes}), path := tmp_path / "a.parquet", store_schema=store_schema)
    text = next(read_chunks(path)).text
    assert 50_000 < len(text) < 5 << 20


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_is_read_without_a_dictionary(tmp_path, encoding):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"note": ["a", "b"]}), path, use_dictionary=False, column_encoding=encoding)
    assert [chunk.text for chunk in read_chunks(path)] == ['"note"\n"a"\n"b"\n']


def test_delta_encoded_parquet_text_is_decoded_in_bounded_chunks(tmp_path):
    notes = pa.chunked_array([pa.array(["x" * 1_000_000] * 10)] * 40)
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY", "data_page_size": 1 << 30}
    pq.write_table(pa.table({"note": notes}), path := tmp_path / "a.parquet", **options)
    initial_bytes, chunks = pa.total_allocated_bytes(), read_parquet_tables(path, 16 << 20)
    assert next(chunks)[0].nbytes < 5 << 20
    assert pa.total_allocated_bytes() - initial_bytes < 350 << 20


def test_parquet_text_beyond_the_limit_is_rejected_before_it_is_decoded(tmp_path):
    table = pa.table({"note": ["x" * 20_000_000]})
    pq.write_table(table, path := tmp_path / "a.parquet", compression="zstd")
    with pytest.raises(TeasenseError, match="text decompresses to 20,000,"):
        open_recording(path)


def test_parquet_lists_and_binary_values_are_not_read(tmp_path):
    columns = {
        "samples": [[1.5] * 3] * 2,
        "imu": [{"raw": {"a": 1, "b": [2]}, "x": 3, "image": b"0"}] * 2,
        "tags": pa.array([[("k", 1)]] * 2, pa.map_(pa.string(), pa.int8())),
        "t": [4, 5],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    first_chunk = pq.read_metadata(path).row_group(0).column(0)
    with path.open("r+b") as file:  # Reading the list would now fail.
        file.seek(len(b"PAR1"))
        file.write(b"\xff" * first_chunk.total_compressed_size)
    [text] = (chunk.text for chunk in read_chunks(path))
    assert text.replace('"', "").split()[::2] == [
        "samples,imu.raw,imu.x,imu.image,tags,t",
        "list,struct,3,binary,map,5",
    ]


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("time",), float("nan")),
        (("active", 0, "time"), 1e308),
        (("presence", "latest", 2), 2**63),
        (("silence", "start", 4), 9),
        (("night", "rests", 0, 2), 1e9),
        (("night", "rests", 0, 0), 10**400),
        (("quiet_sensors", "day"), 0),
        (("quiet_sensors", "used_today", 0), 9),
    ],
    ids=lambda parameter: str(parameter)[:30],
)
def test_alert_state_with_a_value_out_of_range_is_damaged(keys, value):
    stored = container = json.loads(TARGETS["alert-state"].generate_seeds()[-1])
    for key in keys[:-1]:
        container = container[key]
    container[keys[-1]] = value
    with pytest.raises(ValueError, match=r"range|too large"):
        DetectorState.from_json(stored)


@pytest.mark.parametrize("key", ["now", "last_reading", "onset_count"])
def test_model_with_nan_in_its_numeric_state_is_rebuilt(caplog, key):
    target = TARGETS["numeric-state"]
    state = json.loads(target.generate_seeds()[0])
    (state["times"] if key in state["times"] else state["models"][0][1])[key] = float("nan")
    target.run(json.dumps(state).encode())
    assert "The stored model is damaged (model.numeric" in caplog.text
