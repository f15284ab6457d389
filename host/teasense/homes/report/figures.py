"""The figures of the routine report, as JSON values. docs/homes.md describes them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from teasense.core.clock import DAY_S
from teasense.core.discontinuities import JUMP_S, split_at_gaps
from teasense.homes.alerts.alert import Alert
from teasense.homes.alerts.backtest import backtest_alerts
from teasense.homes.alerts.detector import AlertDetector
from teasense.homes.alerts.parameters import LEARNING_DAYS
from teasense.homes.event_log import Discovery, EventLog
from teasense.homes.locations import HomeModel
from teasense.homes.report.episodes import find_episodes, find_meals
from teasense.homes.report.nights import Night, find_nights, get_night_boundary_s
from teasense.homes.report.timeline import GAP, JUMP, KINDS, OUT, Periods, build_timeline, match_exit_times
from teasense.homes.report.weeks import WEEK_DAYS, WeekSummariser
from teasense.homes.sensor_roles import match_role

Json = dict[str, Any]

FORMAT_VERSION = 2
ROLES = ("bedroom", "bathroom", "kitchen", "exit")
MAX_TRANSITIONS = 8  # Per activity, for readability.


def compute_routine_figures(discovery: Discovery) -> Json:
    log = discovery.log
    home, days, is_dated = HomeModel.fit(log), _list_calendar_days(log), log.clock.dated
    timeline = build_timeline(log, home)
    episodes, outings = find_episodes(discovery, timeline), timeline.select_values(OUT)
    faults, is_kitchen = timeline.select_values(GAP, JUMP), home.presence.match_role(log, "kitchen")
    nights = find_nights(log, home, timeline) if is_dated else []
    alerts = _find_alerts(log) if is_dated else []
    meal_times, meal_durations_s = find_meals(log, is_kitchen, timeline)
    alert_times = np.array([alert.time for alert, _ in alerts])
    weeks = WeekSummariser(log.clock, timeline, nights, meal_times if is_kitchen.any() else None, alert_times)
    earlier_days = days[0], days[-1] - WEEK_DAYS
    is_at_exit = match_exit_times(log, home, outings.starts) | match_exit_times(log, home, outings.ends)
    return {
        "version": FORMAT_VERSION,
        "dated": is_dated,
        "events": len(log),
        "days": days,
        "last_event": {"time": _encode_times(log, log.times[-1]), "room": log.room_names[log.rooms[-1]]},
        "night_boundary_s": round(get_night_boundary_s(home)),
        "learning_days": LEARNING_DAYS,
        "places": {role: _describe_role(log, home, role) for role in ROLES},
        "timeline": _encode_spans(log, timeline.starts, timeline.ends)
        | {"kind": np.array(KINDS)[timeline.values].tolist()},
        "nights": [_encode_night(log, night) for night in nights],
        "outings": _encode_spans(log, outings.starts, outings.ends) | {"at_exit": is_at_exit.tolist()},
        "meals": _encode_spans(log, meal_times, meal_times + meal_durations_s),
        "weeks": weeks.summarise_weeks(days),
        "earlier_weeks": weeks.summarise_days(*earlier_days) if earlier_days[0] <= earlier_days[1] else None,
        "alerts": [
            {"kind": alert.kind, "message": alert.message, "sensor": alert.sensor or None}
            | {"start": _encode_times(log, alert.time), "end": end and _encode_times(log, end)}
            for alert, end in alerts
        ],
        "faults": [
            {"kind": KINDS[kind], "sensor": None} | _encode_spans(log, start, end)
            for kind, start, end in zip(faults.values, faults.starts, faults.ends, strict=True)
        ],
        "activities": [_summarise_activity(discovery, episodes, i) for i in range(len(discovery.names))],
        "episodes": _encode_spans(log, episodes.starts, episodes.ends)
        | {"activity": episodes.values.tolist()},
    }


def _list_calendar_days(log: EventLog) -> list[int]:
    """Return every day from the first event to the last, except those that a clock jump skips."""
    parts = (log.times[part][[0, -1]] for part in split_at_gaps(log.times, JUMP_S))
    bounds = (_round_to_ints(log.clock.to_wall(times) // DAY_S) for times in parts)
    return [day for first, last in bounds for day in range(first, last + 1)]


def _find_alerts(log: EventLog) -> list[tuple[Alert, float | None]]:
    """Return each raised alert with the time at which it cleared, or None if it is still active."""
    changes = backtest_alerts(AlertDetector(log.clock), log, float(log.times[-1]))
    clear_times, alerts = {}, []
    for alert in reversed(changes):
        if alert.is_cleared:
            clear_times[alert.key] = alert.time
        else:
            alerts.append((alert, clear_times.pop(alert.key, None)))
    return alerts[::-1]


def _round_to_ints(values: ArrayLike) -> Any:
    return np.rint(np.asarray(values, np.float64)).astype(np.int64).tolist()


def _encode_times(log: EventLog, times: ArrayLike) -> Any:
    return _round_to_ints(np.floor(log.clock.to_wall(times)))


def _encode_spans(log: EventLog, starts: ArrayLike, ends: ArrayLike) -> Json:
    """Across a change of daylight saving time, `duration_s` differs from `end` minus `start`."""
    durations_s = _round_to_ints(np.asarray(ends) - np.asarray(starts))
    return {"start": _encode_times(log, starts), "end": _encode_times(log, ends), "duration_s": durations_s}


def _encode_night(log: EventLog, night: Night) -> Json:
    return {
        "day": night.day,
        **_encode_spans(log, night.start, night.end),
        "sleep_s": round(night.sleep_s),
        "times_up": night.interruption_count,
        "bathroom_visits": night.bathroom_visit_count,
        "partial": night.is_partial,
    }


def _describe_role(log: EventLog, home: HomeModel, role: str) -> Json:
    channels = [log.channels[sensor] for sensor in np.flatnonzero(home.presence.match_role(log, role))]
    return {"sensors": [c.name for c in channels], "inferred": any(match_role(c) != role for c in channels)}


def _summarise_activity(discovery: Discovery, episodes: Periods, activity: int) -> Json:
    log, names = discovery.log, [channel.name for channel in discovery.log.channels]
    events = np.flatnonzero(discovery.activities == activity)
    event_counts = np.bincount(log.sensors[events])
    # A transition is a pair of consecutive on events within an episode.
    on_events = events[log.on[events]]
    is_same_episode = np.diff(np.searchsorted(episodes.starts, log.times[on_events], side="right")) == 0
    transitions = log.sensors[on_events[:-1]].astype(np.int64) * len(names) + log.sensors[on_events[1:]]
    pairs, pair_counts = np.unique(transitions[is_same_episode], return_counts=True)
    sources, targets = np.divmod(pairs, len(names))
    durations_s = episodes.select_values(activity).durations_s
    return {
        "name": discovery.names[activity],
        "episodes": len(durations_s),
        "total_s": _round_to_ints(durations_s.sum()),
        "sensors": [
            {"name": names[sensor], "events": int(event_counts[sensor])}
            for sensor in np.argsort(-event_counts, kind="stable")[: np.count_nonzero(event_counts)]
        ],
        "transitions": [
            {"from": names[sources[index]], "to": names[targets[index]], "count": int(pair_counts[index])}
            for index in np.argsort(-pair_counts, kind="stable")[:MAX_TRANSITIONS]
        ],
    }
