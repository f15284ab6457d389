"""The result types that clients share with the handlers. This module loads no NumPy."""

from typing import NotRequired, TypedDict


class SpanView(TypedDict):
    start: str
    end: str
    start_s: float
    end_s: float


class QuestionView(SpanView):
    guess: str
    traits: str
    cluster_s: float
    spans: list[tuple[float, float]]  # All that an answer labels.
    recording: int | None


class ClusterView(TypedDict):
    id: int
    context: str
    seconds: float
    traits: str
    visits: int
    latest_visits: list[SpanView]


class MapView(TypedDict):
    name: str
    rows: int
    columns: int
    contexts: list[str]  # Like `anchored` and `wins`: one item per unit, in row-major order.
    anchored: list[bool]
    wins: list[int]
    latest: int | None


class CommandResult(TypedDict):
    summary: str
    spans: NotRequired[list[SpanView]]
    warnings: list[str]
