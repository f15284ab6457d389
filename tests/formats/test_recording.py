"""CSV recordings: dialects, channels, invalid lines and invalid files."""

import gzip

import numpy as np
import pytest
from csv_examples import build_timed_csv, read_all
from hypothesis import given, settings
from hypothesis import strategies as st

from teasense.core.errors import TeasenseError
from teasense.formats import csv_recording
from teasense.formats.read_options import ReadOptions
from teasense.formats.registry import open_recording
from teasense.formats.tables import text as text_module

TIMES = np.arange(40) / 50
VALUES = np.random.default_rng(0).normal(size=(40, 2)).round(4)
ROWS = [f"{t:.2f},{a},{b}" for t, (a, b) in zip(TIMES, VALUES, strict=True)]
PLAIN_CSV = "\n".join(["time,acc_x,light", *ROWS]) + "\n"
DECIMAL_COMMA_CSV = PLAIN_CSV.replace(",", ";").replace(".", ",")


def map_lines(transform):
    return "\n".join(transform(i, line) for i, line in enumerate(PLAIN_CSV.splitlines()))


DIALECTS = {
    "clean": PLAIN_CSV,
    "gzip": gzip.compress(PLAIN_CSV.encode()),
    "bom and crlf": PLAIN_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": PLAIN_CSV.replace("\n", "\r"),
    "utf-16 tabs": PLAIN_CSV.replace(",", "\t").encode("utf-16"),
    "latin-1 title, semicolons": ("Küche, Tag 1\nRate;50;\n\n" + DECIMAL_COMMA_CSV).encode("cp1252"),
    "spaces": PLAIN_CSV.replace(",", "   "),
    "stray spaces": PLAIN_CSV.replace(",", " , "),
    "header spelling": PLAIN_CSV.replace("time,acc_x,light", "Time (s), Acc X [g],LIGHT"),
    "units row": PLAIN_CSV.replace("light\n", "light\ns,g,lux\n"),
    "empty rows": PLAIN_CSV.replace("\n", "\n\n,,\n"),
    "minus signs": PLAIN_CSV.replace("-", "−"),
    "quoted decimal commas": map_lines(
        lambda i, s: ",".join(f'"{c.replace(".", ",")}"' for c in s.split(","))
    ),
    "trailing separator": map_lines(lambda i, s: s + "," * bool(i)),
    "units in cells": map_lines(lambda i, s: s + " lx" * bool(i)),
    "counter and label": map_lines(lambda i, s: f"{i},{s},{i // 20}" if i else f",{s},label"),
    "row names, as R writes them": map_lines(lambda i, s: f'"{i}",{s}' if i else s),
    "index with gaps": map_lines(lambda i, s: f"{i * i},{s}" if i else f",{s}"),
    "a date beside the seconds": map_lines(lambda i, s: f"2024-03-19,{s}" if i else f"date,{s}"),
    "notes": map_lines(lambda i, s: s + {0: ",note", 3: ',"two\nlines"', 9: ',"open'}.get(i, ",ok")),
    "occasional note": map_lines(lambda i, s: s + {0: ",note", 3: ",hello"}.get(i, "")),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_readings(read_recording, dialect):
    source, times, values = read_recording(DIALECTS[dialect])
    assert [(channel.name, channel.rate_hz) for channel in source.channels] == [("acc_x", 50), ("light", 50)]
    assert times.tolist() == TIMES.tolist()
    assert values.tolist() == VALUES.astype(np.float32).tolist()
    assert not source.skipped.counts


def test_real_file_without_times_requires_a_rate(shared_data):
    path = shared_data / "as_saved" / "arduino_no_time.csv"
    with pytest.raises(TeasenseError, match="--rate"):
        open_recording(path)
    _, times, values = read_all(open_recording(path, rate_hz=100))
    assert (values.shape, times[-1]) == ((3332, 6), 33.31)


def test_event_log_read_as_a_table_is_rejected_or_keyed_by_sensor(shared_data):
    paths = sorted((shared_data / "as_saved").glob("casas_*"))
    paths.remove(keyed_path := shared_data / "as_saved" / "casas_begin_end.txt")
    keys = csv_recording.CsvRecording(keyed_path, ReadOptions()).layout.key_columns
    assert [key.index for key in keys] == [2]
    for path in paths:
        with pytest.raises(TeasenseError, match="name a sensor"):
            csv_recording.CsvRecording(path, ReadOptions())


@pytest.mark.parametrize("chunk_characters", [250, 1 << 20])
def test_invalid_lines_are_skipped_at_any_chunk_boundary(read_recording, monkeypatch, chunk_characters):
    monkeypatch.setattr(text_module, "CHUNK_CHARACTERS", chunk_characters)
    monkeypatch.setattr(csv_recording, "_BATCH_CELL_COUNT", 1)
    for index in range(10, 30):
        rows = list(ROWS)
        rows[index : index + 8] = [
            "0.5,1",
            "",
            "9999,1,1",
            rows[index + 3],
            "soon,1,1",
            *rows[index + 5 : index + 8],
        ]
        rows[index + 6] = f"{TIMES[index + 6]},#REF!,1e99"
        source, times, values = read_recording("\n".join(["time,a,b", *rows]))
        assert source.skipped.lines == {
            csv_recording.WRONG_CELL_COUNT: [index + 2],
            csv_recording.TIME_OUTLIER: [index + 4],
            csv_recording.INVALID_TIME: [index + 6],
            csv_recording.NOT_A_NUMBER: [index + 8],
        }
        assert times.tolist() == np.delete(TIMES, [index, index + 1, index + 2, index + 4]).tolist()
        assert np.isnan(values).sum() == 2


def test_only_the_last_block_sets_until(tmp_path, monkeypatch):
    monkeypatch.setattr(text_module, "CHUNK_CHARACTERS", 250)
    monkeypatch.setattr(csv_recording, "_BATCH_CELL_COUNT", 1)
    (tmp_path / "r.csv").write_text(PLAIN_CSV)
    *earlier, last = open_recording(tmp_path / "r.csv")
    assert ({block.until for block in earlier}, last.until) == ({-np.inf}, 0.8)


def test_channel_metadata_is_inferred_per_column(read_recording):
    rows = [f"{i / 10},{i % 7},{'21.5' if i % 20 == 0 else ''}" for i in range(100)]
    source, _, _ = read_recording("\n".join(["t,Light,T (°C)", *rows]))
    assert [(c.name, c.rate_hz, c.unit) for c in source.channels] == [("light", 10, ""), ("t", 0.5, "°C")]


@pytest.mark.parametrize(("separator", "late_value"), [(";", "1.125"), (";", "1,125"), ("\t", "1,1250")])
def test_late_decimal_mark_is_not_a_thousands_separator(read_recording, separator, late_value):
    rows = [f"{i}{separator}{late_value if i > 250 else 1}" for i in range(300)]
    assert read_recording("\n".join([f"time{separator}a", *rows]))[2][-1] == 1.125


@pytest.mark.parametrize(
    ("content", "option", "options", "step_s"),
    [
        (build_timed_csv("time", [0, 20, 40]), "--time-unit", {"time_unit": "ms"}, 0.02),
        (build_timed_csv("date", ["01/02/2024", "01/03/2024"]), "--date-order", {"date_order": "mdy"}, 86400),
        (build_timed_csv("k", [0.5, 1.0, 1.5]), "--time-column", {"time_column": "K"}, 0.5),
        ("a,b\n1,5\n3,2\n", "--rate", {"rate_hz": 4}, 0.25),
    ],
)
def test_ambiguous_file_error_names_the_resolving_option(read_recording, content, option, options, step_s):
    with pytest.raises(TeasenseError, match=option):
        read_recording(content)
    assert np.diff(read_recording(content, **options)[1])[0] == step_s


INVALID_FILES = {
    "empty": b"",
    "no rows of numbers": b"Dear diary,\nnothing happened.\n",
    "cut short": gzip.compress(PLAIN_CSV.encode())[:-20],
    "damaged": gzip.compress(PLAIN_CSV.encode())[:-8] + bytes(8),
    "line 42: a line has at most": PLAIN_CSV + "1" * 70_000,
    "at most 500 channels": "\n".join(f"{t / 50}" + ",1" * 600 for t in range(20)),
    "faster than": build_timed_csv("time (ns)", range(20)),
    "runs backwards": build_timed_csv("time (s)", range(20, 0, -1)),
    "never advances": build_timed_csv("time (s)", [3] * 20),
    "2 columns are called": PLAIN_CSV.replace("light", "ACC_X"),
    "decimals or thousands": 'time,a\n0,"1,234"\n1,"1,250"\n',
    "header has 2 cells and the rows have 3": "time,a\n0,1,25\n1,2,5\n2,0,75\n",
    "workbook": b"PK\x03\x04",
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_file_is_rejected_with_its_reason(read_recording, message):
    with pytest.raises(TeasenseError, match=f"recording.csv.*{message}"):
        read_recording(INVALID_FILES[message])


def test_excessive_compression_ratio_is_rejected(read_recording, monkeypatch):
    monkeypatch.setattr(text_module, "MIN_RATIO_CHECK_BYTES", 1 << 20)
    with pytest.raises(TeasenseError, match="unpacks to over"):
        read_recording(gzip.compress(b"a,b\n" + b"1.00000,2.00000\n" * 1_000_000), rate_hz=10)


@settings(max_examples=150, deadline=None)
@given(
    st.sampled_from(
        [
            PLAIN_CSV[:200],
            DECIMAL_COMMA_CSV[:200],
            build_timed_csv("t", [f"2024-01-13 10:00:0{i}" for i in range(6)]),
        ]
    ),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 30), st.text('",;\t\n 019.e-:/aé\0', max_size=6))),
)
def test_corrupt_file_gives_valid_readings_or_an_error(tmp_path_factory, content, edits):
    for index, deleted_count, inserted in edits:
        content = content[:index] + inserted + content[index + deleted_count :]
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(content.encode())
    try:
        source, times, values = read_all(open_recording(path))
    except TeasenseError as error:
        error_path = error.file
    else:
        error_path = path
        assert len(source.clock.format(times)) == len(values)
        assert np.isfinite(times).all()
        assert not np.isinf(values).any()
        assert all(channel.rate_hz > 0 for channel in source.channels)
    assert error_path == path
