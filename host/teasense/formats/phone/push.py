"""Turns Sensor Logger's HTTP push into ordered readings and labels. It does no I/O, and reads no clock."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from teasense.core.clock import HOUR_S, MAX_DELAY_S
from teasense.core.errors import TeasenseError
from teasense.core.labels import Span
from teasense.core.readings import Readings
from teasense.cues import MIN_FAST_RATE_HZ
from teasense.formats.phone import sensor_logger
from teasense.formats.phone.detection import get_table_key
from teasense.formats.phone.quantities import TIME_DECIMALS, Quantity, Series, estimate_rates, merge_series
from teasense.formats.phone.sensor_logger import MAX_ANNOTATION_S, SENSOR_FIELDS, Annotation

REORDER_TIMEOUT_S = 3.0  # For a missing message, and for further messages before the buffer is flushed.
STARTUP_S = 2.0  # Of readings before the first block, so that it has every sensor and its rate.
MAX_SENSOR_LAG_S = 2.0  # A sensor that is further behind the others does not delay them.
HISTORY_S = 5.0  # Of released readings, kept to estimate a new sensor's rate.
MIN_RATE_SPAN_S = 1.0
LABEL_STEP_S, MIN_LABEL_S = 10.0, 1.0  # An annotation is taught in parts, so that it takes effect early.
MAX_MESSAGE_ANNOTATIONS = 100
MAX_TRACKED_COUNT = 1000  # Of message ids, and of annotations.
INVALID, LATE, REPEATED = "invalid readings", "late readings", "repeated messages"

type Identifier = Annotated[str, msgspec.Meta(max_length=256)] | int | None
_Values = sensor_logger.define_record("_Values", ["text"])


class _Entry(msgspec.Struct, gc=False):
    name: str
    time: Any = None
    values: msgspec.Raw = msgspec.Raw(b"{}")  # Unsupported sensors have other types here.


class _Body(msgspec.Struct, rename="camel"):
    payload: list[_Entry]
    message_id: int | None = None
    session_id: Identifier = None
    device_id: Identifier = None


@dataclass(frozen=True)
class Message:
    message_id: int | None
    session_id: str
    device_id: str
    series: dict[str, Series]
    annotations: list[Annotation]
    invalid_count: int

    @property
    def row_count(self) -> int:
        return sum(map(len, self.series.values())) + len(self.annotations)

    @property
    def end_time(self) -> float:
        return float(max((series.times.max() for series in self.series.values()), default=-math.inf))


def decode_message(data: bytes) -> Message:
    """Raise TeasenseError if `data` is malformed. Invalid readings are counted, and the others kept."""
    series, annotations, expected_count, get_name = {}, [], 0, attrgetter("name")
    try:
        body = msgspec.json.decode(data, type=_Body)
        for name, group in groupby(sorted(body.payload, key=get_name), get_name):
            if (key := get_table_key(name)) not in (*SENSOR_FIELDS, "annotation"):
                continue
            entries = list(group)
            array = b"[%b]" % b",".join(map(attrgetter("values"), entries))
            records = msgspec.json.decode(array, type=list[_Values | None])  # type: ignore[valid-type]
            records = [record or _Values() for record in records] if None in records else records
            times = sensor_logger.convert_times(sensor_logger.extract_numbers(entries, "time"))
            if key == "annotation":
                texts = (str(text or "")[:256] for text in map(attrgetter("text"), records))
                annotations = list(map(Annotation, times.tolist(), texts, strict=True))
            else:
                series[key] = sensor_logger.extract_series(key, times, records)
                expected_count += len(entries)
    except (ValueError, RecursionError) as error:
        raise TeasenseError(f"the body is not a Sensor Logger message: {error}") from None
    if len(annotations) > MAX_MESSAGE_ANNOTATIONS:
        raise TeasenseError(f"a message has at most {MAX_MESSAGE_ANNOTATIONS} annotations")
    if len(times := np.concatenate([np.empty(0), *(part.times for part in series.values())])):
        median = np.quantile(times, 0.5, method="lower")  # One wrong timestamp would make all others late.
        series = {key: part[np.abs(part.times - median) < HOUR_S] for key, part in series.items()}
    series = {key: part for key, part in series.items() if len(part)}
    invalid_count = expected_count - sum(map(len, series.values()))
    return Message(
        body.message_id, str(body.session_id), str(body.device_id), series, annotations, invalid_count
    )


class PushSession:
    """One recording of the app. `now` is monotonic seconds; readings keep the phone's timestamps.

    Readings up to `released_until` have been delivered, here or by an earlier run of the daemon.
    """

    def __init__(self, session_id: str, skipped: Counter[str], released_until: float = -math.inf) -> None:
        self.session_id, self.released_until = session_id, released_until
        self._skipped = skipped
        self._pending: dict[int, tuple[float, Message]] = {}  # by message id, with the time of arrival
        self._seen_ids: dict[int, None] = {}
        self._next_id = 0
        self._receive_time = -math.inf
        self._raw: dict[str, Series] = {}
        self._rates_hz: dict[Quantity, float] = {}
        self._is_inverted = False
        self._annotations: dict[float, Annotation] = {}
        self._taught_until: dict[float, float] = {}  # by the annotation's time

    @property
    def pending_row_count(self) -> int:
        pending_count = sum(1 + message.row_count for _, message in self._pending.values())
        return pending_count + sum(
            len(s.select_interval(self.released_until, math.inf)) for s in self._raw.values()
        )

    def is_backward_step(self, message: Message) -> bool:
        """Return whether a new message shows that the phone's clock was set back."""
        is_new = message.message_id is not None and bool(self._raw) and message.message_id >= self._next_id
        return is_new and -math.inf < message.end_time < self.released_until - MAX_DELAY_S

    def add_message(self, message: Message, now: float) -> None:
        message_id, self._receive_time = message.message_id, now
        if message_id in self._seen_ids and message.end_time <= self._get_newest_time():
            self._skipped[REPEATED] += 1
            return
        self._skipped[INVALID] += message.invalid_count
        if message_id is None or message_id < self._next_id or message_id in self._pending:
            self._buffer_message(message)
        else:
            self._pending[message_id] = now, message
        if message_id is not None:
            self._seen_ids[message_id] = None
            if len(self._seen_ids) > MAX_TRACKED_COUNT:
                del self._seen_ids[next(iter(self._seen_ids))]

    def take_output(self, now: float) -> list[Readings | Span]:
        """Return the readings that are in order by `now`, then their labels. `math.inf` flushes all."""
        for message_id in sorted(self._pending):
            may_wait = message_id != self._next_id and len(self._pending) < MAX_TRACKED_COUNT
            if may_wait and now - min(arrival for arrival, _ in self._pending.values()) < REORDER_TIMEOUT_S:
                break
            self._buffer_message(self._pending.pop(message_id)[1])
            self._next_id = message_id + 1
        is_idle = now - self._receive_time >= REORDER_TIMEOUT_S
        return [*self._release_readings(is_idle), *self._release_labels(is_idle)]

    def _get_newest_time(self) -> float:
        pending_ends = (message.end_time for _, message in self._pending.values())
        return float(max([self.released_until, *pending_ends, *(s.times[-1] for s in self._raw.values())]))

    def _buffer_message(self, message: Message) -> None:
        for key, series in message.series.items():
            series, known = Series.concatenate([series]), self._raw.get(key)
            late = series.select_interval(-math.inf, self.released_until)
            parts, late_count = [series[len(late) :]], len(late)
            is_newest = late_count == len(series) and (known is None or late.times[-1] > known.times[-1])
            if is_newest and self._rates_hz and self.released_until - late.times[-1] < MAX_SENSOR_LAG_S:
                # A slow sensor does not delay the others, so its latest value is moved after their readings.
                parts.append(Series(np.array([self.released_until + 10.0**-TIME_DECIMALS]), late.values[-1:]))
                late_count -= 1
            self._skipped[LATE] += late_count
            if len(merged := Series.concatenate([known, *parts] if known else parts)):
                self._raw[key] = merged
        end_time = message.end_time if message.series else self._get_newest_time()
        for annotation in message.annotations:
            if math.isnan(annotation.time):  # Some versions of the app give the phone's uptime.
                annotation = annotation._replace(time=end_time)
            if math.isfinite(annotation.time):
                self._annotations[annotation.time] = annotation
        for time in sorted(self._annotations)[:-MAX_TRACKED_COUNT]:
            del self._annotations[time]

    def _release_readings(self, is_idle: bool) -> list[Readings]:
        newest_time = max((series.times[-1] for series in self._raw.values()), default=-math.inf)
        if newest_time <= self.released_until:
            return []
        if is_starting := not self._rates_hz:
            span_s = max(np.ptp(series.times) for series in self._raw.values())
            if not span_s or (span_s < STARTUP_S and not is_idle):
                return []
            self._is_inverted = sensor_logger.detect_inverted_signs(self._raw)
        sensors = sensor_logger.convert_sensors(self._raw, self._is_inverted).sensors
        self._update_rates(sensors, is_starting)
        sensors = {quantity: series for quantity, series in sensors.items() if quantity in self._rates_hz}
        ends = [
            s.times[-1] for q, s in sensors.items() if self._rates_hz[q] >= MIN_FAST_RATE_HZ and not is_idle
        ]
        end = float(
            min((time for time in ends if time > newest_time - MAX_SENSOR_LAG_S), default=newest_time)
        )
        parts = {quantity: s.select_interval(self.released_until, end) for quantity, s in sensors.items()}
        self.released_until = max(self.released_until, end)
        for key, series in self._raw.items():
            self._raw[key] = series[
                min(int(np.searchsorted(series.times, end - HISTORY_S)), len(series) - 1) :
            ]
        return [block] if len(block := merge_series(parts, self._rates_hz)) else []

    def _update_rates(self, sensors: dict[Quantity, Series], is_starting: bool) -> None:
        """Estimate each rate once, since a change of channels resets the cues."""
        known = self._rates_hz
        if new := [q for q in sensors if q not in known or not (known[q] or q.reports_on_change)]:
            rates_hz = estimate_rates(sensors, is_complete=False)
            for quantity in new:
                if (
                    is_starting
                    or not rates_hz[quantity]
                    or np.ptp(sensors[quantity].times) >= MIN_RATE_SPAN_S
                ):
                    known[quantity] = rates_hz[quantity]

    def _release_labels(self, is_idle: bool) -> list[Span]:
        labels = []
        for span in sensor_logger.build_spans(list(self._annotations.values()), self.released_until):
            start = self._taught_until.get(span.start, span.start)
            is_complete = is_idle or span.end < self.released_until
            if span.end - start >= (MIN_LABEL_S if is_complete else LABEL_STEP_S):
                labels.append(Span(start, span.end, span.context))
                self._taught_until[span.start] = span.end
        oldest_time = self.released_until - 2 * MAX_ANNOTATION_S
        self._annotations = {time: a for time, a in self._annotations.items() if time > oldest_time}
        self._taught_until = {time: end for time, end in self._taught_until.items() if time > oldest_time}
        return labels
