"""A phone's export as one recording (docs/phone.md)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Readings
from teasense.core.source import SourceMetadata
from teasense.formats.phone import phyphox_export, sensor_logger_export
from teasense.formats.phone.detection import ZIP_MAGIC
from teasense.formats.phone.quantities import (
    TIME_DECIMALS,
    align_slow_sensors,
    create_channels,
    estimate_rates,
    merge_series,
)
from teasense.formats.phone.sensor_logger import SENSOR_FIELDS
from teasense.formats.phone.tables import ExportContent, Member, open_members
from teasense.formats.read_options import ReadOptions

BLOCK_ROW_COUNT = 1 << 15  # At most this many readings of each sensor are in a block.


class PhoneRecording:
    """A `Source` over a Sensor Logger or phyphox export, with a row for each time of any sensor."""

    def __init__(self, path: str | PathLike[str], options: ReadOptions) -> None:
        try:
            content = _read_content(Path(path), options)
        except OSError as error:
            raise TeasenseError(f"cannot be read: {error.strerror or error}", path) from None
        except TeasenseError as error:
            raise error.with_file(path) from None
        if not content.sensors:
            reasons = [f"{name}: {reason}" for name, reason in content.ignored.items()]
            reasons += [f"{count:,} rows: {reason}" for reason, count in content.skipped.counts.items()]
            raise TeasenseError("; ".join(["the export has no readings", *reasons[:10]]), path)
        if options.time_zone and not content.clock.dated:
            raise TeasenseError("--time-zone goes with dates, and this recording counts seconds", path)
        self.clock, self.skipped, self.progress = content.clock, content.skipped, 0.0
        self._rates_hz = estimate_rates(content.sensors)
        self._sensors = align_slow_sensors(content.sensors, max(self._rates_hz.values()))
        self.metadata = SourceMetadata(
            is_file=True,
            channels=create_channels(self._rates_hz),
            ignored_columns=content.ignored,
            read_annotations=content.annotations.copy,
        )

    def __iter__(self) -> Iterator[Readings]:
        all_times = [series.times for series in self._sensors.values()]
        boundaries = [times[BLOCK_ROW_COUNT::BLOCK_ROW_COUNT] for times in all_times]
        ends = np.unique(np.concatenate([*boundaries, [max(times[-1] for times in all_times)]])).tolist()
        period_s = 1 / rate_hz if (rate_hz := max(self._rates_hz.values())) else 0.0
        for index, (start, end) in enumerate(zip([-np.inf, *ends], ends, strict=False), 1):
            parts = {q: series.select_interval(start, end) for q, series in self._sensors.items()}
            block, self.progress = merge_series(parts, self._rates_hz), index / len(ends)
            yield replace(block, until=round(end + period_s, TIME_DECIMALS)) if index == len(ends) else block


def read_annotations(path: str | PathLike[str], clock: Clock | None) -> list[Span]:
    """Return an export's annotations as labels for a recording on `clock`."""
    options = ReadOptions(time_column=None if clock is None or clock.dated else sensor_logger_export.ELAPSED)
    if not (spans := PhoneRecording(path, options).metadata.read_annotations()):
        raise TeasenseError("the export has no annotation inside its recording: give a label file", path)
    return spans


def _read_content(path: Path, options: ReadOptions) -> ExportContent:
    if not path.is_dir():
        with path.open("rb") as file:
            if file.read(len(ZIP_MAGIC)) != ZIP_MAGIC:
                return sensor_logger_export.read_json_export(path, options)
    with open_members(path) as members:
        if _is_sensor_logger(members):
            return sensor_logger_export.read_csv_export(members, options)
        if options.time_column not in (None, sensor_logger_export.ELAPSED):
            raise TeasenseError("a phyphox export has one time: leave out --time-column")
        return phyphox_export.read_export(members)


def _is_sensor_logger(members: Mapping[str, Member]) -> bool:
    if members.keys() & {"metadata", "annotation"}:
        return True
    for key in [key for key in members if key in SENSOR_FIELDS]:
        with members[key].open_table() as table:
            if table:
                return not phyphox_export.has_time_column(table)
    return False
