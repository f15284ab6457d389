"""Runs the alert detector over a whole log."""

from teasense.homes.alerts.alert import Alert
from teasense.homes.alerts.detector import AlertDetector
from teasense.homes.event_log import EventLog


def backtest_alerts(detector: AlertDetector, log: EventLog, end_time: float) -> list[Alert]:
    """Return the alerts that the events and availability changes up to `end_time` raise or clear."""
    changes: list[Alert] = []
    first = 0

    def feed_events(stop: int) -> list[Alert]:
        rows = slice(first, stop)
        return detector.feed_events(log.channels, log.times[rows], log.sensors[rows], log.on[rows])

    for time, sensor, is_available in log.availability_changes:
        if time > end_time:
            break
        changes += feed_events(stop := int(log.times.searchsorted(time)))
        changes += detector.set_sensor_status(time, sensor, is_available=is_available)
        changes += detector.advance_time(time)
        first = stop
    changes += feed_events(int(log.times.searchsorted(end_time, "right")))
    return changes + detector.advance_time(end_time)
