"""Every combination of delimiter, quoting, encoding and compression reads like plain CSV."""

import gzip
import json
import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from simulation import run_teasense
from teasense.formats.label_file import read_decisions, read_spans
from teasense.formats.registry import open_recording
from teasense.formats.rooms import read_rooms

TIMESTAMPS = [datetime(2024, 3, 19, 11, 58) + timedelta(seconds=20 * i) for i in range(12)]
DATE_FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y/%m/%dT%H:%M:%S",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%y %I:%M:%S %p",
    "%d %b %Y %X",
]
MISSING_VALUES = ["", "NaN", "n/a"]


def dump_readings(path):
    source = open_recording(path)
    blocks = list(source)
    times, values = np.concatenate([b.times for b in blocks]), np.vstack([b.values for b in blocks])
    return str([[c.name for c in source.channels], times.tolist(), values.tolist(), source.skipped.counts])


def dump_labels(path):
    return str([(span.start, span.end, span.context) for span in read_spans(path, None)])


def dump_decisions(path):
    decisions = read_decisions(path)
    return str([decisions.times.tolist(), [decisions.names[i] for i in decisions.contexts]])


def build_state_rows(name):
    return [[timestamp, f"{name}{i % 3}", "off" if i % 2 else "on"] for i, timestamp in enumerate(TIMESTAMPS)]


TABLES = {
    "seconds": (
        dump_readings,
        "time,a,b",
        [[i / 4, i % 3 - 0.25, None if i == 4 else 1.5] for i in range(12)],
    ),
    "dates": (
        dump_readings,
        "time,a,b",
        [[t, i % 3 - 0.25, None if i < 2 else 7] for i, t in enumerate(TIMESTAMPS)],
    ),
    "log": (dump_readings, "time,sensor,state", build_state_rows("M0")),
    "history": (
        dump_readings,
        "entity_id,state,last_changed",
        [[*r[1:], r[0]] for r in build_state_rows("switch.café")],
    ),
    "labels": (dump_labels, "start,end,context", [[0.5, 10, "café"], [20, 30.25, "at my desk"]]),
    "dated labels": (
        dump_labels,
        "start,end,context",
        [[*TIMESTAMPS[:2], "café"], [*TIMESTAMPS[8:10], "at my desk"]],
    ),
    "decisions": (dump_decisions, "time,context,confidence", [[i / 2, f"c{i // 4}", 0.5] for i in range(12)]),
    "rooms": (
        lambda path: str(read_rooms(path)),
        "sensor,room",
        [["M1", "Küche"], ["M2", "Living room"], ["M3", None]],
    ),
}


def encode_table(header, rows, choose):
    """Return the file's bytes. `choose` selects each dialect option from a list; index 0 is plain CSV."""
    separator, decimal_mark = choose([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")])
    date_format, missing_value, convert_case = (
        choose(DATE_FORMATS),
        choose(MISSING_VALUES),
        choose([str, str.upper, str.title]),
    )
    cell_format = choose(["{}", " {} ", '"{}"', ' "{}"'])

    def format_value(value):
        if isinstance(value, datetime):
            return value.strftime(date_format)
        return (
            missing_value
            if value is None
            else convert_case(value)
            if isinstance(value, str)
            else str(value).replace(".", decimal_mark)
        )

    lines = [
        separator.join(cell_format.format(format_value(value)) for value in row)
        for row in [header.split(","), *rows]
    ]
    lines[2:2] = choose([[], [""], [separator * header.count(",")], ["  ", ""]])
    lines[:0] = choose([[], ["My flat"], [f"Export, März{separator * header.count(',')}", ""]])
    line_ending = choose(["\n", "\r\n", "\r"])
    data = (line_ending.join(lines) + choose([line_ending, "", line_ending * 3])).encode(
        choose(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    )
    return choose([bytes, gzip.compress])(data)


@pytest.mark.parametrize("kind", TABLES)
def test_dialect_combinations_read_like_the_clean_file(tmp_path, kind):
    dump, header, rows = TABLES[kind]
    path = tmp_path / "file"
    path.write_bytes(encode_table(header, rows, lambda options: options[0]))
    expected = dump(path).lower()
    for seed in range(25):
        path.write_bytes(encode_table(header, rows, random.Random(seed).choice))
        assert dump(path).lower() == expected, seed


@pytest.mark.parametrize(
    ("name", "row_count", "channel_count", "duration_s"),
    [
        ("nano33_cr_line_ends", 5067, 8, 76.0),
        ("nano33_no_header", 4512, 8, 99.0),
        ("phyphox", 2000, 3, 19.5),
        ("sensor_logger", 763, 3, 7.6),
        ("edge_impulse", 8, 9, 1.75),
        ("date_and_time_columns", 1000, 16, 33085),
    ],
)
def test_real_recording_has_expected_dimensions(shared_data, name, row_count, channel_count, duration_s):
    summary = json.loads(run_teasense("inspect", "--json", shared_data / "as_saved" / f"{name}.csv").stdout)
    assert (summary["rows"], len(summary["channels"]), summary["skipped"]) == (row_count, channel_count, 0)
    assert summary["duration_s"] == pytest.approx(duration_s, abs=0.05)


def test_real_logs_keep_their_annotations(shared_data):
    source = open_recording(shared_data / "as_saved" / "casas_begin_end.txt")
    assert (len({span.context for span in source.annotations}), len(source.metadata.backward_step_lines)) == (
        5,
        1,
    )
    names = {
        span.context
        for span in open_recording(shared_data / "as_saved" / "casas_six_columns.txt").annotations
    }
    assert "Sleep" in names
    assert "Other_Activity" not in names
