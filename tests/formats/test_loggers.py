"""Synthetic files in the layouts of loggers, terminals and databases."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from teasense import TeasenseError, open_recording
from teasense.core.source import SkippedInput
from teasense.formats.loggers import long_format
from teasense.formats.tables import text as text_module
from teasense.protocol.sketch import SketchDecoder

START = datetime(2024, 3, 19, 9, 58, 50)
START_S = START.replace(tzinfo=UTC).timestamp()
START_OF_DAY_S = START_S % 86_400
VALUES = np.random.default_rng(0).normal(20, 3, (240, 2)).round(2)
ACTIGRAPH_NOTES = (
    "----- Data File Created By ActiGraph GT3X+ date format d/M/yyyy at 80 Hz -----\nSerial Number: A1\n"
    "Start Time 09:58:50\nStart Date 19/3/2024\nEpoch Period (hh:mm:ss) 00:00:{}\nDownload Time 15:16:26\n"
    "Current Battery Voltage: 3.75     Mode = 1\n----------\n"
)
SUMMARY = "Start Date,Start Time,Mean,Max\n" + "19/03/2024,22:00:00,5,9\n" * 210 + "\nEpochs\n"
HOBO_HEADER = (
    '"Plot Title: a"\n"#","Date Time, GMT+00:00","Temp, °C (LGR S/N: 1, LBL: soil)",'
    '"Temp, °C (LGR S/N: 1, LBL: air)","End Of File (LGR S/N: 1)"\n'
)
TOA5_HEADER = '"TOA5","Lab","CR6"\n"TIMESTAMP","RECORD","A","B"\n"TS","RN","Deg C","%"\n"","","Avg","Smp"\n'
XSENS_HEADER = "// Update Rate: 100.0Hz\nPacketCounter\tSampleTimeFine\tA\tB\n"
UNPADDED = "{t.year},{t.month},{t.day},{t.hour},{t.minute},{t.second},{a},{b}"
# Name -> header, row template, period in seconds, first time, channel names.
LAYOUTS = {
    "arduino ide": ("", "{clock} -> {a},{b}", 0.05, START_OF_DAY_S, "ch1 ch2"),
    "platformio": ("09:58:49.000 > aX,aY\n", "{clock} > {a},{b}", 0.05, START_OF_DAY_S, "ax ay"),
    "minicom": ("", "[{t}] a: {a} C, b = {b}", 1, START_S, "a b"),
    "tera term": ("", "[{t:%a %b %d} {clock} 2024] {a}\t{b}", 0.5, START_S, "ch1 ch2"),
    "coolterm": ("", "{t}\t{a},{b}", 2, START_S, "ch1 ch2"),
    "grabserial": ("", "[{s:.6f} 0.050000] {a} {b}", 0.05, 0, "ch1 ch2"),
    "putty": ("=~=~= PuTTY log =~=~=\n", "millis:{ms} a:{a} b:{b}", 0.05, 0, "a b"),
    "a line for each name": ("", "time_ms:{ms}\na:{a}\nb:{b}", 0.1, 0, "a b"),
    "bars": ("", "{clock} -> a = {a} | b = {b}", 0.05, START_OF_DAY_S, "a b"),
    "tuples": ("", "{clock} -> ({a}, {b})", 0.05, START_OF_DAY_S, "ch1 ch2"),
    "two units": ("", "{clock} -> Temp: {a}°C {b}°F", 2, START_OF_DAY_S, "temp ch2"),
    "tag": ("", "{clock} -> Gyro: X={a} Y={b} rad/s", 1, START_OF_DAY_S, "gyro_x gyro_y"),
    "names with no colon": ("", "{clock} -> Temp {a} Hum {b}", 1, START_OF_DAY_S, "temp hum"),
    "sketch's own clock": ("", "{clock} -> {t:%Y/%m/%d %T},{a},{b}", 1, START_OF_DAY_S, "ch1 ch2"),
    "named time of day": ("", "Time: {t:%T}, a: {a} C, b: {b} %", 1, START_OF_DAY_S, "a b"),
    "time with a unit": ("", "Time: {ms} ms, a: {a}, b: {b}", 0.5, 0, "a b"),
    "bare clock": ("", "{ms} temp: {a} hum: {b}", 0.5, 0, "temp hum"),
    "json lines": ("", '{{"time": "{t}", "a": {a}, "b": {b}}}', 1, START_S, "a b"),
    "two dates and a word": ("", "{t},{t},kitchen,{a},{b}", 1, START_S, "column_4 column_5"),
    "unpadded time": ("when,a,b\n", "2024/3/19 {t.hour}:{t.minute}:{t.second},{a},{b}", 1, START_S, "a b"),
    "date parts": ("Year,Month,Day,Hour,Min,Sec,a,b\n", UNPADDED, 1, START_S, "a b"),
    "unnamed date parts": ("", UNPADDED, 1, START_S, "column_7 column_8"),
    "minimum is no minute": ("date,time,min,b\n", "{t:%F,%T},{a},{b}", 1, START_S, "min b"),
    "second clock": ("date,time,board,a,b\n", "{t:%F,%T},{ms},{a},{b}", 1, START_S, "a b"),
    "constant date": ("from,when,a,b\n", "2024-01-01 08:00:00,{t},{a},{b}", 1, START_S, "a b"),
    "constant epoch": ("start_time,time (s),a,b\n", "1710842330,{s},{a},{b}", 0.5, 0, "a b"),
    "terminator": ("time_ms,a,b;\n", "{ms},{a},{b};", 0.05, 0, "a b"),
    "units row": ("time,a,b\nms,no_units,mV\n", "{ms},{a},{b}", 0.05, 0, "a b"),
    "summary table": (SUMMARY + "Date,Time,a,b\n", "{t:%d/%m/%Y,%T},{a},{b}", 15, START_S, "a b"),
    "rate in notes": (f"# Sample rate: 250 Hz\n# Start: {START}\na,b\n", "{a},{b}", 0.004, START_S, "a b"),
    "actigraph raw": (ACTIGRAPH_NOTES.format("00") + "A,B\n", "{a},{b}", 0.0125, START_S, "a b"),
    "actigraph epochs": (ACTIGRAPH_NOTES.format("10"), "{a},{b}", 10, START_S, "axis1 steps"),
    "empatica": (f"{START_S}, {START_S}\n4.0, 4.0\n", "{a},{b}", 0.25, START_S, "column_1 column_2"),
    "hobo": (HOBO_HEADER, "{i},{t:%m/%d/%y %I:%M:%S %p},{a},{b},", 60, START_S, "temp_soil temp_air"),
    "toa5": (TOA5_HEADER, '"{t}",{i},{a},{b}', 60, START_S, "a b"),
    "xsens with no ticks": (XSENS_HEADER, "{i}\t\t{a}\t{b}", 0.01, 0, "a b"),
    "xsens wraparound": (XSENS_HEADER, "{i}\t{ticks}\t{a}\t{b}", 0.02, 0, "a b"),
    "row for each sensor": ("time,sensor,value\n", "{t},a,{a}\n{t},b,{b}", 1, START_S, "a b"),
    "row for each node": ("time,node,rh\n", "{t},1,{a}\n{t},2.0,{b}", 1, START_S, "node_1_rh node_2_rh"),
    "constant device": ("time,device,a,b\n", "{t},esp,{a},{b}", 1, START_S, "a b"),
    "room as a label": ("time,room,a,b\n", "{t},room {t.minute},{a},{b}", 1, START_S, "a b"),
}


@pytest.fixture(autouse=True)
def _use_utc(host_zone):
    host_zone("UTC")


@pytest.fixture
def open_text(tmp_path):
    def open_text(text, **options):
        (tmp_path / "log").write_text(text, encoding="utf-8")
        return open_recording(tmp_path / "log", **options)

    return open_text


def format_rows(template, period_s):
    rows = []
    for i, (a, b) in enumerate(VALUES):
        ms = round(i * period_s * 1000)
        t = START + timedelta(milliseconds=ms)
        clock, ticks = t.time().isoformat("milliseconds"), (1000 * ms - 10**6) % 2**32
        rows.append(template.format(i=i + 1, s=ms / 1000, ms=ms, t=t, clock=clock, ticks=ticks, a=a, b=b))
    return "\n".join(rows) + "\n"


def read_arrays(source):
    blocks = list(source)
    times, values = (np.concatenate([getattr(b, name) for b in blocks]) for name in ("times", "values"))
    return [channel.name for channel in blocks[0].channels], times, values


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_gives_its_times_channels_and_values(open_text, name):
    header, template, period_s, start_s, expected_names = LAYOUTS[name]
    names, times, values = read_arrays(open_text(header + format_rows(template, period_s)))
    assert names == expected_names.split()
    np.testing.assert_allclose(times - start_s, np.arange(len(VALUES)) * period_s, atol=1e-5)
    np.testing.assert_allclose(values, VALUES, rtol=1e-6)


@pytest.mark.parametrize(
    "name", ["empatica", "actigraph epochs", "row for each sensor", "a line for each name"]
)
def test_rate_option_changes_only_the_times(open_text, monkeypatch, name):
    monkeypatch.setattr(text_module, "CHUNK_CHARACTERS", 1000)
    header, template, period_s, *_ = LAYOUTS[name]
    _, times, values = read_arrays(open_text(header + format_rows(template, period_s), rate_hz=2))
    np.testing.assert_allclose(times, np.arange(len(VALUES)) / 2)
    np.testing.assert_allclose(values, VALUES, rtol=1e-6)


def test_saved_log_has_the_channels_and_values_of_the_live_sketch(open_text):
    template = "millis: {ms}, temp: {a} *C, rh = {b}%"
    decoder, blocks = SketchDecoder(SkippedInput()), []
    for i, line in enumerate(format_rows(template, 0.05).splitlines(keepends=True)):
        blocks += decoder.receive(line.encode(), i * 0.05)
    blocks += decoder.finish()
    source = open_text(format_rows("{clock} -> " + template, 0.05))
    assert source.metadata.channels == blocks[0].channels
    np.testing.assert_array_equal(read_arrays(source)[2], read_arrays(blocks)[2])


@pytest.mark.parametrize(
    ("template", "expected_names"),
    [
        (
            "{clock} -> Accel: {a}, 0, 1\n{clock} -> Gyro: {b}, 2, 3",
            "accel_x accel_y accel_z gyro_x gyro_y gyro_z",
        ),
        ("{clock} -> Accel X: {a}, Y: 0\n{clock} -> Gyro X: {b}, Y: 2", "accel_x accel_y gyro_x gyro_y"),
    ],
)
def test_sensors_on_separate_lines_are_not_merged(open_text, template, expected_names):
    names, _, values = read_arrays(open_text(format_rows(template, 1)))
    assert names == expected_names.split()
    np.testing.assert_allclose(values[1::2, names.index("gyro_x")], VALUES[:, 1], rtol=1e-6)
    assert np.isnan(values[1::2, names.index("accel_y")]).all()


@pytest.mark.parametrize("template", ["{a};{b}", "{a}\t{b}", "a: {a} b: {b}", "a: {a} °C, b: {b} %"])
def test_decimal_commas_do_not_split_values(open_text, template):
    text = format_rows("[{t}] " + template, 1).replace(".", ",")
    np.testing.assert_allclose(read_arrays(open_text(text))[2], VALUES, rtol=1e-6)


@pytest.mark.parametrize("template", ["{},{}", "joystick: {},{}", "left: {},{} right: 1,2"])
def test_pairs_of_integers_are_not_decimals(open_text, template):
    rows = np.abs(VALUES * 10).astype(int)
    text = "".join(f"[{i}.000] {template.format(*row)}\n" for i, row in enumerate(rows))
    np.testing.assert_array_equal(read_arrays(open_text(text))[2][:, :2], rows)


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("temp: {:.1f}", [21.5] * 8),
        ("Temperatur = {:.2f}", [21.25, 21.5, 21.75, 22.25] * 2),
        ("Wert: {:.1f}", VALUES[:, 0].round(1)),
        ("Wert: {:g}", [-1.5, -1.25, -1.125, -1.5] * 2),
        ("Druck (hPa): {:.2f}", [1013.25, 1013.31] * 4),
        ("t:{:.1f},rh:40", VALUES[:, 0].round(1)),
        ("a: {:.1f}, b: 40,2", VALUES[:, 0].round(1)),
        ("{:.1f} 40,2", VALUES[:, 0].round(1)),
        ("{:.1f}", [21.8, 21.9, 22.0, 22.1, 21.9, 21.8, 22.1, 22.2]),
    ],
)
def test_decimal_comma_with_no_unit_is_one_value_saved_and_live(open_text, template, values):
    lines = [template.format(value).replace(".", ",") + "\n" for value in values]
    saved = read_arrays(open_text("".join(f"[{i}.000] {line}" for i, line in enumerate(lines))))
    np.testing.assert_allclose(saved[2][:, 0], values, rtol=1e-6)
    decoder = SketchDecoder(SkippedInput())
    blocks = [b for i, line in enumerate(["Ready\n", *lines]) for b in decoder.receive(line.encode(), i / 2)]
    np.testing.assert_array_equal(read_arrays(blocks + decoder.finish())[2], saved[2])


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("joystick", [(5, 7)] * 6),
        ("dht", [(21, 45), (22, 45), (21, 46), (22, 44)] * 2),
        ("knob", [(512, 0), (530, 1), (498, 0), (77, 0)] * 2),
        ("adc", [(512, 498), (511, 499)] * 3),
        ("counts", [(3, 7), (3, 120), (3, 40)] * 2),
    ],
)
def test_named_pair_of_integers_is_two_values(open_text, name, rows):
    text = "".join(f"[{i}.000] {name}: {a},{b}\n" for i, (a, b) in enumerate(rows))
    np.testing.assert_array_equal(read_arrays(open_text(text))[2], rows)


def test_named_states_are_ones_and_zeros(open_text):
    text = "".join(f"[{i}.000] temp: 21.5 fan: {state}\n" for i, state in enumerate(["ON", "off"] * 5))
    assert read_arrays(open_text(text))[2].tolist() == [[21.5, 1], [21.5, 0]] * 5


@pytest.mark.parametrize("start", ["17108x2330.000000", "#VALUE!", "361234567.000000"])
def test_empatica_rows_above_the_samples_are_no_readings_if_the_start_is_invalid(open_text, start):
    _, times, values = read_arrays(open_text(f"{start}\n4.000000\n" + format_rows("{a}", 1)))
    np.testing.assert_allclose(times, np.arange(len(VALUES)) / 4)
    np.testing.assert_allclose(values, VALUES[:, :1], rtol=1e-6)


def test_rate_option_replaces_a_damaged_empatica_rate(open_text):
    text = f"{START_S}\n4.0x0000\n" + format_rows("{a}", 1)
    with pytest.raises(TeasenseError, match="give --rate"):
        open_text(text)
    np.testing.assert_allclose(read_arrays(open_text(text, rate_hz=4))[2], VALUES[:, :1], rtol=1e-6)


def test_lines_that_share_a_timestamp_are_spread_evenly(open_text):
    _, times, _ = read_arrays(open_text(format_rows("[{t:%F %T}] {a},{b}", 0.05)))
    np.testing.assert_allclose(np.diff(times), 0.05, atol=1e-5)


def test_influxdb_tables_with_different_tags_are_pivoted(open_text):
    header = "#datatype,string,long,dateTime:RFC3339,double,string\n,result,table,_time,_value,_field"
    text = header + "\n" + format_rows(",,0,{t:%FT%TZ},{a},lux", 1)
    source = open_text(f"{text}\n{header},room\n" + format_rows(",,1,{t:%FT%TZ},{b},temp,hall", 1))
    names, _, values = read_arrays(source)
    assert (names, source.skipped.counts) == (["lux", "temp"], {})
    np.testing.assert_allclose(values, VALUES, rtol=1e-6)


def test_second_node_beyond_the_first_chunk_is_not_merged(open_text, monkeypatch):
    monkeypatch.setattr(text_module, "CHUNK_CHARACTERS", 1000)
    text = "time,device,rh\n" + format_rows("{t},a,{a}", 1) + format_rows("{t},b,{b}", 1)
    np.testing.assert_allclose(read_arrays(open_text(text))[2], VALUES, rtol=1e-6)


def test_long_table_beyond_the_limit_is_rejected(open_text, monkeypatch):
    monkeypatch.setattr(long_format, "MAX_READINGS", 100)
    with pytest.raises(TeasenseError, match="at most 100 readings"):
        open_text("time,sensor,value\n" + format_rows("{t},a,{a}\n{t},b,{b}", 1))


def test_parquet_gives_the_readings_of_the_same_csv(open_text, tmp_path):
    times = pa.array([START + timedelta(seconds=i) for i in range(len(VALUES))], pa.timestamp("ns", "UTC"))
    columns = {"time": times, "A (g)": VALUES[:, 0], "b": VALUES[:, 1], "tags": [["x"]] * len(VALUES)}
    pq.write_table(pa.table(columns), tmp_path / "table", row_group_size=100)
    expected = open_text("time,A (g),b\n" + format_rows("{t}Z,{a},{b}", 1))
    np.testing.assert_equal(read_arrays(open_recording(tmp_path / "table")), read_arrays(expected))


def test_truncated_parquet_is_rejected(open_text):
    with pytest.raises(TeasenseError, match="Parquet file is damaged"):
        open_text("PAR1 and no footer")


@pytest.mark.parametrize(
    ("header", "template", "expected_name"),
    [
        ("start,end,sensor\n", "{t},{t:%F %H:%M}:59,front door", "front door"),
        ("", "{t:%d-%b-%Y %T},{t:%d-%b-%Y %H:%M}:59,28,1", "28"),
        (
            "Start time\tEnd time\tLocation\tType\tPlace\n",
            "{t}\t\t{t:%F %H:%M}:59\tBed\tPIR\tAttic",
            "Attic_Bed",
        ),
        ("time,device,value\n", "{t},7,True\n{t:%F %H:%M}:59,7,False", "7"),
    ],
)
def test_intervals_and_device_states_become_events(open_text, header, template, expected_name):
    names, times, values = read_arrays(open_text(header + format_rows(template, 60)))
    assert (names, values.ravel().tolist()) == ([expected_name], [1, 0] * len(VALUES))
    assert (times[:3] - START_S).tolist() == [0, 9, 60]


@pytest.mark.parametrize(
    ("suffix", "expected_name", "offset_s"),
    [
        (" CET M001 ON", "M001", 3600),
        (" EST,Kitchen,ON", "Kitchen", -18_000),
        (" West Door ON", "West_Door", 0),
    ],
)
def test_zone_abbreviation_in_a_casas_line_is_an_offset(open_text, suffix, expected_name, offset_s):
    names, times, _ = read_arrays(open_text(format_rows("{t}" + suffix, 60)))
    assert (names, times[0]) == ([expected_name], START_S - offset_s)


def test_device_files_give_the_expected_readings(shared_data):
    for name, expected in json.loads((shared_data / "devices" / "expected.json").read_text()).items():
        source = open_recording(shared_data / "devices" / name)
        names, times, values = read_arrays(source)
        assert (values.shape, source.skipped.counts) == ((expected["rows"], expected["channels"]), {}), name
        assert times[-1] - times[0] == pytest.approx(expected["duration_s"], abs=1e-4), name
        assert names == expected.get("names", names)


def test_saved_intervals_and_device_log_give_their_events(shared_data):
    assert read_arrays(open_recording(shared_data / "as_saved" / "intervals_kasteren.csv"))[2].shape == (
        800,
        13,
    )
    source = open_recording(shared_data / "as_saved" / "pyadlml_devices.csv")
    is_binary = [channel.binary for channel in source.metadata.channels]
    event_count = np.isfinite(read_arrays(source)[2][:, is_binary]).sum()
    assert (event_count, source.metadata.non_event_counts) == (215, {"other messages": 13})
