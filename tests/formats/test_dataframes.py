import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from teasense import Channel, Clock, Decisions, Readings, Recogniser, TeasenseError

DATES = pd.date_range("2025-03-01", periods=200, freq="20ms", tz="Europe/Berlin")
SECONDS = np.arange(200) / 50
FRAME = pd.DataFrame({"Acc X (g)": np.sin(np.arange(200)), "note": "text", "label": 3})


@pytest.mark.parametrize(
    ("frame", "options", "start"),
    [
        (FRAME.set_index(DATES), {}, DATES[0].timestamp()),
        (FRAME.assign(when=DATES), {}, DATES[0].timestamp()),
        (FRAME.assign(time=DATES.astype(str)), {}, DATES[0].timestamp()),
        (FRAME.assign(timestamp=DATES.as_unit("ms").asi8), {}, DATES[0].timestamp()),
        (FRAME.set_index(DATES - DATES[0]), {}, 0),
        (FRAME.set_index(SECONDS), {}, 0),
        (FRAME.set_index([DATES, "note"]), {}, DATES[0].timestamp()),
        (FRAME.assign(date="1970-01-02", time=DATES.strftime("%T.%f")), {}, 86_400),
        (FRAME.assign(time=(DATES - pd.Timedelta("1s")).strftime("%T.%f")), {}, 86_399),
        (pa.table(FRAME.assign(time=DATES)), {}, DATES[0].timestamp()),
        (FRAME.assign(time=SECONDS), {}, 0),
        (FRAME.assign(time_ms=np.arange(200) * 20).set_index("time_ms"), {}, 0),
        (FRAME.assign(z=np.arange(200) * 20), {"time_column": "z", "time_unit": "ms"}, 0),
        (FRAME.set_index(FRAME.index + 100), {"rate_hz": 50}, 2),
    ],
)
def test_time_is_found_and_only_sensors_are_channels(frame, options, start):
    readings = Readings.from_dataframe(frame, **options)
    assert readings.channels == (Channel("acc_x", 50, "g"),)
    assert readings.times - start == pytest.approx(SECONDS, abs=1e-5)


def test_missing_value_of_a_nullable_column_is_nan():
    frame = pd.DataFrame({"level": pd.array([1, None, 3], "Int64")})
    assert np.isnan(Readings.from_dataframe(frame, rate_hz=1).values[:, 0]).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME, "give time_column or rate_hz"),
        (FRAME.assign(time=np.arange(200) * 20), "give time_unit"),
        (FRAME.assign(time="01/02/2025"), "pd.to_datetime"),
        (FRAME.set_index(DATES[::-1]), "sort them"),
        (FRAME[["note"]].set_index(DATES), "no column holds"),
    ],
)
def test_ambiguous_frame_is_refused_with_the_remedy(frame, message):
    with pytest.raises(TeasenseError, match=message):
        Readings.from_dataframe(frame)


@pytest.mark.parametrize("order", ["sensor", "time"])
def test_row_for_each_sensor_is_pivoted(order):
    wide = pd.DataFrame({"time": DATES, "a": np.sin(SECONDS), "b": np.cos(SECONDS)})
    readings = Readings.from_dataframe(wide.melt("time", var_name="sensor").sort_values(order))
    assert readings.channels == (Channel("a", 50), Channel("b", 50))
    assert readings.times - DATES[0].timestamp() == pytest.approx(SECONDS, abs=1e-5)
    np.testing.assert_allclose(readings.values, wide[["a", "b"]], rtol=1e-6)


def test_column_with_one_damaged_cell_remains_a_channel():
    readings = Readings.from_dataframe(pd.DataFrame({"level": ["1.5", "error", "3"]}), rate_hz=1)
    np.testing.assert_array_equal(readings.values[:, 0], [1.5, np.nan, 3])


def test_row_without_a_time_is_left_out_and_reported(caplog):
    assert len(Readings.from_dataframe(FRAME.set_index(DATES.where(SECONDS != 1)))) == len(FRAME) - 1
    assert "without a time" in caplog.text


def test_decisions_before_and_after_a_label_form_one_dataframe():
    frame = FRAME.set_index(DATES)
    with Recogniser() as recogniser:
        recogniser.begin(Clock(dated=True))
        first = recogniser.feed(Readings.from_dataframe(frame[:125]))
        recogniser.label("shaking", DATES[0], DATES[100])
        decisions = Decisions.concatenate([first, recogniser.feed(Readings.from_dataframe(frame[125:]))])
        table = decisions.to_dataframe(recogniser.clock)
    assert table["context"].tolist() == ["unknown", "unknown", "shaking"]
    assert table["time"].tolist() == list(DATES[50::50])


@pytest.mark.parametrize("others", [[1, 2, 3], [1, "x", 3]])
def test_integer_beyond_any_float_does_not_affect_other_readings(others):
    frame = pd.DataFrame({"time": np.arange(5) / 2, "a": pd.Series([*others, 10**400, 5], dtype=object)})
    values = Readings.from_dataframe(frame).values[:, 0]
    assert (values[0], np.isfinite(values[3]), values[4]) == (1, False, 5)
