"""The alert detector on a simulated home, and its scaling with log size. No peer library does this job."""

from collections.abc import Iterator
from functools import partial

from teasense.homes.alerts.detector import AlertDetector
from teasense.homes.event_log import EventLog

from .harness import RateComparison, measure_rate
from .simulated_home import simulate_event_log

EVENT_COUNT = 130_000


def detect_alerts(log: EventLog) -> None:
    AlertDetector(log.clock).feed_events(log.channels, log.times, log.sensors, log.on)


def run_benchmarks() -> Iterator[RateComparison]:
    small_log_rate, large_log_rate = (
        measure_rate(partial(detect_alerts, log), len(log), 2)
        for log in map(simulate_event_log, (EVENT_COUNT, 10 * EVENT_COUNT))
    )
    yield RateComparison(
        "alerts, 1.3 M events", "events", large_log_rate, {"teasense at 1/10 size": small_log_rate}
    )
