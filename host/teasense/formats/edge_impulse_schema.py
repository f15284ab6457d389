"""The fields of Edge Impulse's JSON files that teasense reads. Other fields are ignored."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

type SampleIndex = Annotated[int, Meta(ge=0, le=1 << 40)]


class Sensor(Struct):
    name: str
    units: str = ""


class Payload(Struct):
    interval_ms: float
    sensors: list[Sensor]
    values: list[list[float | None] | float]  # A sample of one sensor may have a flat list.


class Sample(Struct):
    payload: Payload


class IndexedLabel(Struct, rename="camel"):
    start_index: SampleIndex
    end_index: SampleIndex  # inclusive
    label: str


class FileLabel(Struct):
    type: str
    label: str = ""
    labels: list[IndexedLabel] | dict[str, object] = []


class FileEntry(Struct):
    path: str
    label: FileLabel
    category: str = ""


class InfoDocument(Struct):
    version: Literal[1]
    files: list[FileEntry]
