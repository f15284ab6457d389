"""Fuzz targets for the text file formats: recordings, labels, home logs, settings and wiring."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

import numpy as np

from teasense import (
    Clock,
    EventLog,
    Readings,
    Recogniser,
    TeasenseError,
    discover,
    open_recording,
    read_spans,
)
from teasense.core.source import Source
from teasense.device.wiring_file import read_wiring
from teasense.formats.home_log import HomeLog, is_home_log
from teasense.formats.label_file import read_decisions
from teasense.formats.rooms import read_rooms
from teasense.formats.settings_file import read_settings
from teasense_board import wiring
from tools.fuzz.simulated import (
    HOME_CLOCK,
    HOME_START_TIME,
    ROOMS,
    simulate_board_readings,
    simulate_home_readings,
)
from tools.fuzz.target import Target, check_decisions, replay_and_teach, write_input_file

RECOGNITION_INTERVAL = 4
TIME_FORMATS = (
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%dT%H:%M:%S+01:00",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%y %I:%M:%S %p",
)
SETTINGS_SEED = b"""labeller = "knn"
[channels]
use = ["acc_*", "lamp"]
rename = { light = "lamp" }
units = { "acc_*" = "g" }
[cues]
use = "*"
[maps.motion]
cues = ["acc*"]
side = 4
memory_s = 2.5
[[transitions]]
from = "still"
to = "shaken"
count = 20
"""
WIRING_SEED = b"""version 1
gpio door pin=15 pull=up rate=10  # a reed switch
MPU-6050: wrist, sda = 4, scl = 5, address=0x68
bmp280 rate=0.5 Hz
microphone pin=GP27
"""


def _format_time(seconds: float, time_format: str) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(time_format)


def _encode_table(header: str, rows: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in (header, *rows) if line).encode()


def _generate_recording_seeds() -> list[bytes]:
    rows = list(enumerate(np.random.default_rng(0).normal(5, 2, (14, 2)).round(2).tolist()))
    basic_csv = _encode_table("time,acc_x (g),light,label", (f"{n / 4},{a},{b},desk" for n, (a, b) in rows))
    return [
        basic_csv,
        gzip.compress(basic_csv, mtime=0),
        (b"A title\n" + basic_csv.replace(b",", b";").replace(b".", b",")).decode().encode("utf-16"),
        _encode_table("", (f"{1000 + 250 * n}\t{a}\t{b}" for n, (a, b) in rows)),
        _encode_table(
            "timestamp,a,b", (f"{HOME_START_TIME * 1000 + 250 * n:.0f},{a},{b}" for n, (a, b) in rows)
        ),
        _encode_table("Date,a,b\ndays,V,V", (f'{45381 + n / 1440},"{a}",' for n, (a, _) in rows)),
        _encode_table("time,a", (f"23:59:{50 + n / 2:04.1f},{a}" for n, (a, _) in rows)),
        _encode_table(
            "date,time,a",
            (f"{_format_time(HOME_START_TIME + n, '%d %b %Y,%H:%M:%S')},{a}" for n, (a, _) in rows),
        ),
        *(
            _encode_table(
                "when,a",
                (f"{_format_time(HOME_START_TIME + 7200 * n, time_format)},{a}" for n, (a, _) in rows),
            )
            for time_format in TIME_FORMATS
        ),
    ]


def _generate_label_seeds() -> list[bytes]:
    indexed_names = list(enumerate(["desk", "walking", '"tea, then toast"', "desk"]))
    dated_labels = [(HOME_START_TIME + 3600 * n, name) for n, name in indexed_names]
    dated_tables = (
        [
            f"{_format_time(start, time_format)},{_format_time(start + 90, time_format)},{name}"
            for start, name in dated_labels
        ]
        for time_format in TIME_FORMATS
    )
    return [
        _encode_table(
            "start (ms);end (ms);label",
            (f"{1000 * n};{1000 * n + 500},5;{name}" for n, name in indexed_names),
        ),
        _encode_table("from,to,activity", (f"0:0{n}:00,0:0{n}:30.5,{name}" for n, name in indexed_names)),
        *(_encode_table("start,end,context", rows) for rows in dated_tables),
    ]


def _check_label_file(data: bytes) -> None:
    path = write_input_file(data)
    for clock in (Clock(), HOME_CLOCK, Clock(True, "stated", ((0.0, 3600), (HOME_START_TIME + 5400, 0)))):
        with suppress(TeasenseError):
            spans = read_spans(path, clock)
            assert all(span.start < span.end for span in spans), "a span's end is not after its start"
            clock.format([time for span in spans for time in (span.start, span.end)])
    read_spans(path, None)


def _generate_decision_seeds() -> list[bytes]:
    time_columns = (Clock().format(np.arange(4)), HOME_CLOCK.format(HOME_START_TIME + np.arange(4)))
    replay_outputs = [
        _encode_table("time,context,confidence", (f"{time},unknown,0.5" for time in column))
        for column in time_columns
    ]
    return [*replay_outputs, *_generate_label_seeds()[2:4]]


def _check_decision_file(data: bytes) -> None:
    changes = read_decisions(write_input_file(data))
    assert (np.diff(changes.times) >= 0).all(), "decision times are not sorted"
    changes.clock.format(changes.times)


def _generate_room_map_seeds() -> list[bytes]:
    rows = [f"{sensor},{room}" for sensor, room in ROOMS.items()]
    return [
        _encode_table("sensor,room", rows),
        _encode_table("My home", rows),
        _encode_table("Entity ID,Area", rows).replace(b",", b";"),
    ]


def _iter_home_events() -> Iterator[tuple[float, str, bool]]:
    readings = simulate_home_readings()
    for time, row in zip(readings.times.tolist(), readings.values, strict=True):
        yield time, readings.channels[np.nanargmax(row)].name, bool(np.nanmax(row))


def _generate_home_log_seeds() -> list[bytes]:
    line_formats = ("\t{0}\t{1}", " {0} {1} Cooking {2}", ",{0},{1},Cooking")
    time_formats = (*TIME_FORMATS[:2], TIME_FORMATS[3])
    return [
        _encode_table(
            "",
            (
                _format_time(time, time_format)
                + line_format.format(name, "ON" if is_on else "OFF", "begin" if is_on else "end")
                for time, name, is_on in _iter_home_events()
            ),
        )
        for time_format, line_format in product(time_formats, line_formats)
    ]


def _generate_history_seeds() -> list[bytes]:
    events = sorted(_iter_home_events(), key=lambda event: event[1])
    return [
        _encode_table(
            "entity_id,state,last_changed\nsensor.heat,20.5," + _format_time(HOME_START_TIME, time_format),
            (
                f"binary_sensor.{name},{'on' if is_on else 'off'},{_format_time(time, time_format)}"
                for time, name, is_on in events
            ),
        )
        for time_format in ("%Y-%m-%dT%H:%M:%S.%fZ", TIME_FORMATS[3])
    ]


def _check_source(source: Source, data: bytes) -> None:
    """Read `source`. Recognition is slow, so it runs on one in `RECOGNITION_INTERVAL` inputs."""
    if zlib.crc32(data) % RECOGNITION_INTERVAL:
        for readings in source:
            assert isinstance(readings, Readings)
            assert np.isfinite(readings.times).all(), "a reading's time is not finite"
            source.clock.format(readings.times)
    else:
        replay_and_teach(source)


def _check_home_log(data: bytes) -> None:
    log = HomeLog(write_input_file(data))
    assert all(span.start < span.end for span in log.annotations), "a span's end is not after its start"
    discover(EventLog.of(log, log.clock)).segments()
    is_home_log(write_input_file(data))
    _check_source(log, data)


def _check_settings_file(data: bytes) -> None:
    with Recogniser(settings=read_settings(write_input_file(data))) as recogniser:
        check_decisions([recogniser.feed(simulate_board_readings()[:100])])
        recogniser.label("still", 0, 5)
        recogniser.label("shaken", 7, 9)
        check_decisions([recogniser.feed(simulate_board_readings()[100:])])
        recogniser.save()


TARGETS = {
    "recording": Target(
        _generate_recording_seeds, lambda data: _check_source(open_recording(write_input_file(data)), data)
    ),
    "labels": Target(_generate_label_seeds, _check_label_file),
    "decisions": Target(_generate_decision_seeds, _check_decision_file),
    "rooms": Target(_generate_room_map_seeds, lambda data: read_rooms(write_input_file(data))),
    "home-log": Target(_generate_home_log_seeds, _check_home_log),
    "history": Target(_generate_history_seeds, _check_home_log),
    "settings": Target(lambda: [SETTINGS_SEED], _check_settings_file),
    "wiring": Target(
        lambda: [WIRING_SEED, wiring.DEFAULT_WIRING.encode()],
        lambda data: read_wiring(write_input_file(data)),
    ),
}
