"""Reads Sensor Logger's CSV and JSON exports."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import Float64Array
from teasense.formats.phone import sensor_logger
from teasense.formats.phone.detection import get_table_key
from teasense.formats.phone.quantities import Series, create_series
from teasense.formats.phone.sensor_logger import SENSOR_FIELDS, Annotation, extract_numbers
from teasense.formats.phone.tables import ExportContent, Member, read_columns, sort_series
from teasense.formats.read_options import ReadOptions
from teasense.formats.tables.table import Table
from teasense.formats.tables.text import read_chunks
from teasense.formats.tables.timeline import is_valid_time

MAX_JSON_BYTES = 512 << 20  # An hour of eight sensors at 100 Hz. Decoding takes four times the size.
MAX_LEAD_S = 5.0  # Readings and annotations from before this are cached values, or on another clock.
TIME, ELAPSED = "time", "seconds_elapsed"
_ZONE = "recording timezone"
_METADATA_FIELDS = ("platform", "standardisation")


class _JsonRecord(sensor_logger.define_record("_Fields", [TIME, ELAPSED, "text", *_METADATA_FIELDS])):  # type: ignore[misc]
    sensor: str = ""
    zone: Any = msgspec.field(default=None, name=_ZONE)


@dataclass
class _RawExport:
    """The export before conversion. `titles` has the name of each table, by its key."""

    options: ReadOptions
    content: ExportContent = field(default_factory=ExportContent)
    series: dict[str, Series] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    annotations: list[Annotation] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.time_field = self.options.time_column or TIME
        if self.time_field not in (TIME, ELAPSED):
            raise TeasenseError(f"--time-column must be {TIME} or {ELAPSED}, not {self.time_field!r}")

    def convert_times(self, numbers: Float64Array) -> Float64Array:
        if self.time_field == TIME:
            return sensor_logger.convert_times(numbers)
        return np.where(is_valid_time(numbers), numbers, np.nan)

    def add_series(self, key: str, series: Series, row_count: int) -> None:
        self.content.skipped.add(f"invalid time or value in {self.titles[key]}", row_count - len(series))
        if len(series):
            self.series[key] = sort_series(series, self.titles[key], self.content.skipped)

    def convert(self) -> ExportContent:
        content = self.content
        content.sensors, used_keys = sensor_logger.convert_sensors(self.series, self._has_inverted_signs())
        for key in [key for key in self.titles if key not in {*used_keys, "metadata", "annotation"}]:
            reason = "has no readings" if key not in self.series else "repeats another sensor"
            is_supported = key in SENSOR_FIELDS and key != "orientation"
            content.ignored[self.titles[key]] = reason if is_supported else "not a supported sensor"
        content.clock = self._create_clock()
        start = min((series.times[0] for series in content.sensors.values()), default=math.inf)
        end = max((series.times[-1] for series in content.sensors.values()), default=-math.inf)
        inside = [a for a in self.annotations if start - MAX_LEAD_S <= a.time <= end + MAX_LEAD_S]
        content.skipped.add("annotation outside the recording", len(self.annotations) - len(inside))
        clamped = [a._replace(time=float(max(a.time, start))) for a in sorted(inside, key=attrgetter("time"))]
        content.annotations = sensor_logger.build_spans(clamped, float(end))
        return content

    def _has_inverted_signs(self) -> bool:
        platform, standardisation = (str(self.metadata.get(name)).lower() for name in _METADATA_FIELDS)
        if platform in ("ios", "android"):
            return platform == "ios" and standardisation != "true"
        return sensor_logger.detect_inverted_signs(self.series)

    def _create_clock(self) -> Clock:
        if self.time_field == ELAPSED:
            return Clock()
        if not self.options.time_zone and (zone := self.metadata.get(_ZONE)):
            with suppress(TeasenseError):
                return Clock.from_zone(str(zone))
        return Clock.from_zone(self.options.time_zone)


def read_csv_export(members: Mapping[str, Member], options: ReadOptions) -> ExportContent:
    raw = _RawExport(options, titles={key: member.name for key, member in members.items()})
    for key in [key for key in members if key in (*SENSOR_FIELDS, "metadata", "annotation")]:
        with members[key].open_table() as table:
            if table is None:
                continue
            if key == "metadata":
                raw.metadata = dict(zip(table.head[0].cells, table.head[1].cells, strict=False))
            elif key == "annotation":
                raw.annotations = _read_annotations(table, raw)
            elif key != "orientation" or set(SENSOR_FIELDS[key]) <= set(table.head[0].cells):
                indices = _find_columns(table, [raw.time_field, *SENSOR_FIELDS[key]])
                numbers = read_columns(table, indices, raw.titles[key], raw.content.skipped)
                raw.add_series(
                    key, create_series(raw.convert_times(numbers[:, 0]), numbers[:, 1:]), len(numbers)
                )
    return raw.convert()


def read_json_export(path: Path, options: ReadOptions) -> ExportContent:
    if (size := path.stat().st_size) > MAX_JSON_BYTES:
        raise TeasenseError(
            f"a JSON export has at most {MAX_JSON_BYTES >> 20} MB, not {size:,} bytes: export CSV"
        )
    try:
        records = msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=list[_JsonRecord])
    except (ValueError, RecursionError) as error:
        raise TeasenseError(f"not a valid Sensor Logger export: {error}") from None
    raw, get_sensor = _RawExport(options), attrgetter("sensor")
    for title, group in groupby(sorted(records, key=get_sensor), get_sensor):
        rows, key = list(group), get_table_key(title)
        raw.titles[key] = title
        if key == "metadata":
            raw.metadata = {name: getattr(rows[0], name) for name in _METADATA_FIELDS} | {_ZONE: rows[0].zone}
        elif key == "annotation":
            times = raw.convert_times(extract_numbers(rows, raw.time_field)).tolist()
            raw.annotations = [Annotation(t, str(row.text or "")) for t, row in zip(times, rows, strict=True)]
        elif key in SENSOR_FIELDS:
            times = raw.convert_times(extract_numbers(rows, raw.time_field))
            raw.add_series(key, sensor_logger.extract_series(key, times, rows), len(rows))
    return raw.convert()


def _find_columns(table: Table, names: Sequence[str]) -> list[int]:
    header = table.head[0]
    titles = [cell.casefold() for cell in header.cells]
    if missing := [name for name in names if name.casefold() not in titles]:
        raise TeasenseError(f"the header lacks Sensor Logger's column {missing[0]!r}", line=header.line)
    return [titles.index(name.casefold()) for name in names]


def _read_annotations(table: Table, raw: _RawExport) -> list[Annotation]:
    time_index, text_index = _find_columns(table, [raw.time_field, "text"])
    reader = csv.reader(
        io.StringIO("".join(c.text for c in read_chunks(table.path))), delimiter=table.separator
    )
    annotations = []
    try:
        for cells in reader:
            if reader.line_num > table.head[0].line and any(cells):
                number, text = math.nan, ""
                with suppress(ValueError, IndexError):
                    number, text = float(cells[time_index].replace(",", ".")), cells[text_index]
                annotations.append(
                    Annotation(float(raw.convert_times(np.array(number))), text, reader.line_num)
                )
    except csv.Error as error:
        raise TeasenseError(str(error), line=reader.line_num) from None
    return annotations
