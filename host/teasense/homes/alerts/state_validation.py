"""Checks the ranges in a stored detector state. msgspec has checked its types."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from teasense.core.clock import DAY_S, MAX_TIME_S
from teasense.homes.alerts.history import DURATION, SENSOR, START
from teasense.homes.alerts.night import MAX_REST_S
from teasense.homes.alerts.parameters import HISTORY_DAYS, NEVER
from teasense.homes.alerts.sensors import MAX_SENSORS

if TYPE_CHECKING:
    from teasense.homes.alerts.state import DetectorState

_MAX_SECONDS = 2 * MAX_TIME_S  # Allows for scheduled alerts, and for the interval between any two times.


def validate_state(state: DetectorState) -> None:
    """Raise ValueError if a value is out of range."""
    presence, silence, night, stays = state.presence, state.silence, state.night, state.stays
    quiet = state.quiet_sensors
    events = [moment for moment in (silence.start, night.start, night.awakening) if moment]
    moments = [presence.latest, stays.start, *events]
    alerts = filter(None, (*state.active, silence.scheduled, night.scheduled, night.wandering))
    tables = silence.pauses, silence.absences, night.rests, night.departures, night.awakenings, stays.stays

    times = [state.time, presence.exit_time, presence.activation_time, stays.last_time]
    times += [time for moment in moments for time in (moment.time, moment.wall_s, moment.transition_time)]
    times = [time for time in times if not abs(time - NEVER) <= _MAX_SECONDS]  # An outage shifts NEVER.
    times += [event.time for event in events] + [alert.time for alert in alerts]
    _check_range("time", times, -_MAX_SECONDS, _MAX_SECONDS)

    counts = [night.night_day, quiet.day, quiet.usual_sensor_count, *quiet.quiet_days.values()]
    counts += [silence.outage_s, night.outage_s, *(moment.day for moment in moments)]
    counts += [table.rows.max(initial=0) for table in tables]
    _check_range("count or duration", counts, 0, -NEVER)
    if quiet.used_today or presence.latest.wall_s != NEVER:  # The first event is on day 1.
        _check_range("day number", [quiet.day, presence.latest.day], 1, -NEVER)
    _check_range("time of day", (table.rows[:, START].max(initial=0) for table in tables), 0, DAY_S)
    _check_range("rest duration", night.rests.rows[:, DURATION], 0, MAX_REST_S)
    _check_range("night duration", night.night or (), 0, 2 * DAY_S)
    _check_range("usage mask", quiet.usage.values(), 0, 1 << HISTORY_DAYS)
    _check_range("room id", [stays.room_id], -1, MAX_SENSORS)

    sensors = [*quiet.usage, *quiet.raised, *quiet.used_today, *(moment.location for moment in moments)]
    sensors += [moment.word >> 1 for moment in moments]
    sensors += [int(table.rows[:, SENSOR].max(initial=0)) for table in tables]
    _check_range("sensor index", sensors, 0, max(0, len(state.rooms) - 1))


def _check_range(name: str, values: Iterable[float], low: float, high: float) -> None:
    if not all(low <= value <= high for value in values):
        raise ValueError(f"a {name} is outside the range {low:g} to {high:g}")
