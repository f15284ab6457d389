import csv
import io

import numpy as np
import pytest

from teasense.formats.csv_writer import write_table


def round_trip_table(header, *blocks):
    output = io.StringIO()
    write_table(output, header, blocks)
    return list(csv.reader(io.StringIO(output.getvalue())))


def test_only_text_cells_are_formula_escaped():
    rows = round_trip_table(
        ["t", "=name", "x"], [["-1.5", "2"], ["@SUM(A1)", 'a,"b"'], np.float32([-0.1, np.nan])]
    )
    assert rows == [["t", "'=name", "x"], ["-1.5", "'@SUM(A1)", "-0.1"], ["2", 'a,"b"', ""]]


def test_formula_in_a_time_column_is_escaped():
    assert round_trip_table(["t"], [["1", "+2+3"]]) == [["t"], ["1"], ["'+2+3"]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_round_trip_at_any_block_size(dtype):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=30_000) * 10.0 ** rng.integers(-9, 18, 30_000)).astype(dtype)
    numbers[:4] = 0, 1, 100_000, 1e-4
    rows = round_trip_table(["x"], [numbers])
    assert rows == round_trip_table(["x"], *([part] for part in np.split(numbers, 10)))
    assert np.array(rows[1:], dtype).ravel().tolist() == numbers.tolist()


def test_control_characters_are_escaped():
    assert round_trip_table(["a\x1b[2J"], [["\t=1", "b\r\n\x9b"]]) == [
        [r"a\x1b[2J"],
        [r"\t=1"],
        [r"b\r\n\x9b"],
    ]


def test_text_and_missing_numbers_are_equal_at_any_block_size():
    names = ["=1", 'a,"b"', "-2", "é"] * 6000
    numbers = np.float32([np.nan, -0.5, 3e7, np.inf] * 6000)
    parts = ([names[first : first + 4000], numbers[first : first + 4000]] for first in range(0, 24_000, 4000))
    rows = round_trip_table(["name", "x"], [names, numbers])
    assert rows == round_trip_table(["name", "x"], *parts)
    assert rows[1:3] == [["'=1", ""], ['a,"b"', "-0.5"]]
