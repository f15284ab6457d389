"""Fuzz targets for phones' exports and Sensor Logger's push."""

import io
import json
import zipfile

from teasense import Readings, Recogniser, open_recording
from teasense.sources.base import Checkpoint, SourceServices
from teasense.sources.phone import PhoneSource
from tools.fuzz.target import Target, check_decisions, replay_and_teach, write_input_file

_TICKS = range(30)
_START_NS, _PERIOD_NS = 1_700_000_000 * 10**9, 10**8


def _generate_table_seeds() -> list[bytes]:
    """A seed is the tables of a zip, each with its name on the first line, separated by form feeds."""
    rows = "".join(f"{_START_NS + i * _PERIOD_NS},{i / 10},9.{i},0.{i},1\n" for i in _TICKS)
    tables = [f"{name}.csv\ntime,seconds_elapsed,z,y,x\n{rows}" for name in ("Accelerometer", "Gravity")]
    tables += [f"Annotation.csv\ntime,text\n{_START_NS},walk\n", "Metadata.csv\nversion,platform\n3,ios\n"]
    phyphox = 'Raw Data.csv\n"Time (s)";"X (m/s^2)";"Y (m/s^2)";"Z (m/s^2)";"Illuminance (lx)"\n'
    phyphox += "".join(f"{i},0E-1;1,{i}E0;2,0E0;9,{i}E0;{i},0E1\n" for i in _TICKS)
    return ["\f".join(tables).encode(), phyphox.encode()]


def _build_zip(data: bytes) -> bytes:
    tables = {name: text for name, _, text in (table.partition(b"\n") for table in data.split(b"\f"))}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for index, (name, text) in enumerate(tables.items()):
            is_valid = name.replace(b" ", b"").replace(b".", b"").isalpha() and len(name) < 100
            archive.writestr(zipfile.ZipInfo(name.decode() if is_valid else str(index)), text)
    return buffer.getvalue()


def _generate_file_seeds() -> list[bytes]:
    rows = [
        {"sensor": "Light", "time": str(_START_NS + i * _PERIOD_NS), "seconds_elapsed": "0", "lux": str(i)}
        for i in _TICKS
    ]
    return [json.dumps(rows).encode(), *map(_build_zip, _generate_table_seeds())]


def _check_file(data: bytes) -> None:
    replay_and_teach(open_recording(write_input_file(data)))


def _generate_push_seeds() -> list[bytes]:
    values = {"x": 1.5, "y": 2, "z": 9, "lux": 3, "text": "walk"}
    messages = [
        {
            "messageId": index,
            "sessionId": "a",
            "payload": [
                {"name": name, "time": _START_NS + (index * 10 + i) * _PERIOD_NS, "values": values}
                for name, count in {"accelerometer": 10, "gravity": 10, "light": 1, "annotation": 1}.items()
                for i in range(count)
            ],
        }
        for index in (0, 2, 1, 3)
    ]
    return ["\n".join(map(json.dumps, messages)).encode()]


def _check_push(data: bytes) -> None:
    """Push one message per line."""
    source, events = PhoneSource(SourceServices()), []
    source.open(Checkpoint())
    for line in data.split(b"\n"):
        source.receive_push(line)
        events += source.drain()
    with Recogniser() as recogniser:
        check_decisions(recogniser.feed(e) for e in events + source.close() if isinstance(e, Readings))


TARGETS = {
    "phone_tables": Target(_generate_table_seeds, lambda data: _check_file(_build_zip(data))),
    "phone_files": Target(_generate_file_seeds, _check_file),
    "phone_push": Target(_generate_push_seeds, _check_push),
}
