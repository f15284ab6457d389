import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teasense.api.tables import inspect_source
from teasense.formats.casas import EventParser
from teasense.formats.registry import open_recording
from teasense.sources.growing_log import GrowingLog

ROWS = [("M1", "ON"), ("P001", "3.5"), ("tv", "idle"), ("T001", "20"), ("tv", "playing"), ("M1", "OFF")]
ROWS += [("BATP1", "80"), ("ZB2", "OK"), ("P001", "900")]
EXPECTED = [(0, "M1", 1), (1, "P001", 3.5), (4, "tv=idle", 0), (4, "tv=playing", 1), (5, "M1", 0)]
EXPECTED += [(8, "P001", 900)]


def format_rows(rows, separator=" "):
    return "".join(
        separator.join((f"2024-01-01 10:00:{second:02}", *row)) + "\n" for second, row in enumerate(rows)
    )


def list_readings(blocks):
    return [
        (block.times[row] % 60, block.channels[column].name, block.values[row, column])
        for block in blocks
        for row, column in np.argwhere(np.isfinite(block.values))
    ]


@pytest.mark.parametrize(("header", "separator"), [("", " "), ("time,device,value\n", ",")])
def test_numbers_and_words_are_read_and_counted_apart(tmp_path, header, separator):
    (path := tmp_path / "log.txt").write_text(header + format_rows(ROWS, separator))
    source = open_recording(path)
    summary = inspect_source(source, source)
    assert list_readings(source) == EXPECTED
    assert (summary["rows"], summary["numeric_channels"]) == (2, ["P001", "tv=idle", "tv=playing"])
    assert summary["counted_apart"] == {"numeric readings": 4, "other messages": 3}
    assert summary["ignored"].keys() == {"T001", "BATP1", "ZB2"}


def test_followed_log_gives_the_same_readings(tmp_path):
    first_line, *lines = format_rows(ROWS).splitlines(keepends=True)
    (path := tmp_path / "log.txt").write_text(first_line)
    log = GrowingLog(path)
    blocks = log.poll()
    for line in lines:
        with path.open("a") as file:
            file.write(line)
        blocks += log.poll()
    log.close()
    assert list_readings(blocks) == EXPECTED
    assert log.get_excluded_sensors()["diagnostics and settings"] == ["BATP1"]


def test_numeric_line_with_a_mistyped_year_is_dropped(tmp_path):
    (path := tmp_path / "log.txt").write_text(format_rows(ROWS) + "2042-01-01 10:00:09 P001 1\n")
    assert list_readings(open_recording(path)) == EXPECTED


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["1", "nan", "1e99", "x", "Y"])), max_size=9)
)
def test_readings_are_independent_of_chunks(rows):
    def parse_chunks(chunks):
        parser = EventParser()
        parts = [parser.parse(chunk) for chunk in chunks]
        names = list(parser.sensors)
        return [(names[s], v) for part in parts for s, v in zip(part.sensors, part.values, strict=True)]

    text = format_rows([("M1", "ON"), *rows])
    assert parse_chunks([text]) == parse_chunks(text.splitlines(keepends=True))
