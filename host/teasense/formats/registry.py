"""The registry of file readers, which are selected by a file's content."""

__lazy_modules__ = [
    "teasense.formats.edge_impulse",
    "teasense.formats.home_log",
    "teasense.formats.loggers.registry",
    "teasense.formats.phone.recording",
]

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike

from teasense.core.errors import TeasenseError
from teasense.core.source import Source
from teasense.formats.capture import CaptureFile, is_capture
from teasense.formats.edge_impulse import JsonSample, is_json_sample
from teasense.formats.home_log import HomeLog, is_home_log
from teasense.formats.loggers.registry import open_table_recording
from teasense.formats.phone.detection import is_phone_export
from teasense.formats.phone.recording import PhoneRecording
from teasense.formats.read_options import ReadOptions


@dataclass(frozen=True)
class Reader:
    """One file format. `open` receives only options whose flags are in `accepted_flags`."""

    name: str
    detect: Callable[[str | PathLike[str]], bool]
    open: Callable[[str | PathLike[str], ReadOptions], Source]
    accepted_flags: Sequence[str]


_TIME_FLAGS = ("--rate", "--time-column", "--time-unit", "--date-order", "--time-zone")
# In order of detection. The lambdas defer each lazy import until its reader is used.
READERS = (
    # --date-order also applies to the label file that accompanies a capture.
    Reader("capture", is_capture, lambda path, _: CaptureFile(path), ["--date-order"]),
    Reader("JSON sample", lambda path: is_json_sample(path), lambda path, _: JsonSample(path), []),
    Reader(
        "phone export",
        is_phone_export,
        lambda path, options: PhoneRecording(path, options),
        ["--time-column", "--date-order", "--time-zone"],
    ),
    Reader(
        "log of sensor events",
        lambda path: is_home_log(path),
        lambda path, options: HomeLog(path, options.rooms, options.date_order, options.time_zone),
        ["--rooms", "--date-order", "--time-zone"],
    ),
    Reader(
        "CSV recording",
        lambda _: True,
        lambda path, options: open_table_recording(path, options),
        [*_TIME_FLAGS, "--label-column", "--sensor-column"],
    ),
)


def open_recording(
    path: str | PathLike[str],
    rate_hz: float | None = None,
    time_column: str | None = None,
    time_unit: str | None = None,
    date_order: str | None = None,
    rooms: str | PathLike[str] | None = None,
    time_zone: str | None = None,
    label_columns: Sequence[str] = (),
    sensor_columns: Sequence[str] = (),
) -> Source:
    """Open a capture, a home's log or a CSV recording. Raise `TeasenseError` for an inapplicable option."""
    options = ReadOptions(
        rate_hz, time_column, time_unit, date_order, rooms, time_zone, label_columns, sensor_columns
    )
    reader = next(reader for reader in READERS if reader.detect(path))
    for flag in options.get_flags():
        if flag not in reader.accepted_flags:
            names = " or a ".join(other.name for other in READERS if flag in other.accepted_flags)
            raise TeasenseError(f"{flag} goes with a {names}, not a {reader.name}: leave out {flag}", path)
    return reader.open(path, options)
