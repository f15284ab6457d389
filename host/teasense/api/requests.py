"""The operations' request types. Field names are the control API's JSON keys: do not rename them."""

import json
import re
from typing import Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert

from teasense.core.clock import DAY_S
from teasense.core.errors import TeasenseError
from teasense.recognition.questions import MAX_QUESTIONS

MAX_NUMBER = 10**12  # Far past any time in seconds, and safe for SQLite and for dates.

Text = Annotated[str, Meta(max_length=1000)]
Integer = Annotated[int, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
Number = Integer | Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]


class Request(Struct, forbid_unknown_fields=True):
    """The base of all requests, which by itself accepts no arguments."""


class ClockRequest(Request):
    recording: Integer | None = None


class HistoryRequest(Request):
    count: Integer = 20

    def __post_init__(self) -> None:
        _check_range("count", self.count, 1000)


class QuestionsRequest(Request):
    count: Integer = 5

    def __post_init__(self) -> None:
        _check_range("count", self.count, MAX_QUESTIONS)


class ExportRequest(Request):
    what: Text = "timeline"
    page: tuple[Integer, Number] | None = None  # The `next` of the previous result: recording id, time.


class TimelineRequest(Request):
    span_s: Number = 600
    end: Number | None = None  # Defaults to the present.
    bins: Integer = 500
    recording: Integer | None = None  # Defaults to the latest.

    def __post_init__(self) -> None:
        _check_range("span_s", self.span_s, 100 * 366 * DAY_S)
        _check_range("bins", self.bins, 2000)


class LabelRequest(Request):
    name: Text
    last_s: Number | None = None
    cluster: Integer | None = None
    start: Text | Number | None = None  # Seconds, or a time as typed.
    end: Text | Number | None = None
    recording: Integer | None = None
    time_zone: Text | None = None
    exact: bool = False  # Label only this span, even if it answers a question.

    def __post_init__(self) -> None:
        if (self.start is None) != (self.end is None):
            raise TeasenseError("a span needs both a start and an end")
        if sum(selector is not None for selector in (self.last_s, self.cluster, self.start)) > 1:
            raise TeasenseError("give only one of last_s, cluster and a span (start and end)")
        if self.recording is not None and self.start is None:
            raise TeasenseError("recording goes with a span: give start and end too")
        if self.last_s is not None and self.last_s <= 0:
            raise TeasenseError(f"last_s, the duration to label, must be longer than 0 s, not {self.last_s}")


class SpansRequest(Request):
    spans: list[tuple[Number, Number, Text, Integer | None]]  # start, end, context, line in a label file


class TeachRequest(SpansRequest):
    recording: Integer | None = None
    exact: bool = False  # Label only these spans, even if they answer questions.


class PreviewRequest(Request):
    spans: Annotated[list[tuple[Number, Number]], Meta(max_length=100)] = []
    recording: Integer | None = None


class LabelsRequest(Request):
    name: Text | None = None
    id: Integer | None = None


class DeleteLabelRequest(Request):
    id: Integer


class EditLabelRequest(Request):
    id: Integer
    name: Text | None = None
    start: Text | Number | None = None
    end: Text | Number | None = None


class MomentRequest(Request):
    time: Text | Number | None = None  # Defaults to the latest reading.
    recording: Integer | None = None


class StepRequest(Request):
    step: Integer | None = None  # The id that the client displayed. Any other step is refused.


class ColumnsRequest(Request):
    label_columns: list[Text]
    sensor_columns: list[Text]


class RenameRequest(Request):
    old: Text
    new: Text


class MergeRequest(Request):
    source: Text
    target: Text


class ForgetRequest(Request):
    name: Text


class FreezeRequest(Request):
    frozen: bool = True


class PurgeRequest(Request):
    timeline: bool = False


def parse_request[R: Request](operation_name: str, arguments: Any, request_type: type[R]) -> R:
    """Convert `arguments` to `request_type`, or raise a TeasenseError that names the invalid argument."""
    try:
        # The JSON round trip accepts what a call to a daemon does, such as NumPy's float64.
        return convert({} if arguments is None else json.loads(json.dumps(arguments)), request_type)
    except (ValidationError, TypeError, ValueError, RecursionError) as error:
        if (match := re.search(r" - at `\$\.(\w+)\S*`$", str(error))) and match[1] in arguments:
            detail = f"got {match[1]}={arguments[match[1]]!r:.60}"
        else:
            detail = f"it takes {', '.join(request_type.__struct_fields__) or 'none'}"
        raise TeasenseError(f"invalid arguments for {operation_name}: {error!s:.120}; {detail}") from None


def _check_range(name: str, value: float, maximum: float) -> None:
    if not 1 <= value <= maximum:
        raise TeasenseError(f"{name} must be from 1 to {maximum:,}, not {value:,}")
