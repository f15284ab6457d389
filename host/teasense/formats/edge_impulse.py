"""Edge Impulse's JSON samples and `info.labels` files."""

__lazy_modules__ = ["msgspec", "teasense.formats.edge_impulse_schema"]

import codecs
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import msgspec
import numpy as np

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import MAX_CHANNELS, MAX_RATE_HZ, Channel, Readings
from teasense.core.source import SkippedInput, SourceMetadata
from teasense.formats.edge_impulse_schema import FileEntry, InfoDocument, Sample
from teasense.formats.tables.header import split_name_and_unit

MAX_JSON_BYTES = 64 << 20  # Over an hour of 6 channels at 100 Hz, or the labels of 200,000 files.
MAX_INTERVAL_MS = 1e9
_HEAD_BYTES = 4096
_NON_FINITE = re.compile(rb"(?:NaN|-?Infinity)(?=\s*[,\]])")  # Python's json module writes these.
_SAMPLE_HEAD = re.compile(rb'\s*\{.*"(?:interval_ms|protected)"\s*:', re.DOTALL)


def is_json_sample(path: str | PathLike[str]) -> bool:
    try:
        if not Path(path).is_file():
            return False
        with open(path, "rb") as file:
            return bool(_SAMPLE_HEAD.match(file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)))
    except OSError:
        return False


class JsonSample:
    """A `Source` over one sample in the data acquisition format. Its signature is not verified."""

    def __init__(self, path: str | PathLike[str]) -> None:
        if b"NaN" in (data := _read_bytes(Path(path))) or b"Infinity" in data:
            data = _NON_FINITE.sub(b"null", data)
        payload = _decode_json(data, Sample, Path(path)).payload
        if not 1000 / MAX_RATE_HZ <= payload.interval_ms <= MAX_INTERVAL_MS:
            limits = f"{1000 / MAX_RATE_HZ:g} to {MAX_INTERVAL_MS:g}"
            raise TeasenseError(f"interval_ms must be from {limits}, not {payload.interval_ms:g}", path)
        if not 1 <= len(payload.sensors) <= MAX_CHANNELS:
            raise TeasenseError(f"a sample has 1 to {MAX_CHANNELS} sensors, not {len(payload.sensors)}", path)
        channels = tuple(
            Channel(
                split_name_and_unit(sensor.name)[0].replace(" ", "_") or f"column_{number}",
                float(f"{1000 / payload.interval_ms:.6g}"),
                "" if sensor.units.casefold() == "n/a" else sensor.units,
            )
            for number, sensor in enumerate(payload.sensors, 1)
        )
        times = np.arange(len(payload.values) + 1) * payload.interval_ms / 1000
        try:
            self._readings = Readings.of(channels, times[:-1], payload.values, times[-1])  # type: ignore[arg-type]
        except TeasenseError as error:
            raise error.with_file(path) from None
        if not len(self._readings):
            raise TeasenseError("the sample has no values", path)
        self._readings.values[np.isinf(self._readings.values)] = np.nan
        self.clock, self.skipped, self.progress = Clock(), SkippedInput(), 0.0
        self.metadata = SourceMetadata(is_file=True, channels=channels)

    def __iter__(self) -> Iterator[Readings]:
        self.progress = 1.0
        yield self._readings


def read_info_labels(path: Path) -> list[FileEntry]:
    """Return the entries of an `info.labels`: one JSON document, or an `__ndjson` header and one a line."""
    data = _read_bytes(path)
    header, _, body = data.partition(b"\n")
    if b'"__ndjson"' not in header:
        return _decode_json(data, InfoDocument, path).files
    lines = enumerate(body.splitlines(), 2)
    return [_decode_json(line, FileEntry, path, number) for number, line in lines if line.strip()]


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, MAX_JSON_BYTES) + 1)
    except OSError as error:
        raise TeasenseError(f"cannot be read: {error.strerror}", path) from None
    if len(data) > MAX_JSON_BYTES:
        raise TeasenseError(f"a JSON file has at most {MAX_JSON_BYTES >> 20} MB: split it", path)
    return data.removeprefix(codecs.BOM_UTF8)


def _decode_json[Document](
    data: bytes, schema: type[Document], path: Path, line: int | None = None
) -> Document:
    try:
        return msgspec.json.decode(data, type=schema, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise TeasenseError(f"this is not in Edge Impulse's format: {error}", path, line) from None
