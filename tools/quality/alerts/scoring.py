"""Runs the detector on a home, with and without incidents."""

from collections.abc import Iterable
from copy import deepcopy

import numpy as np

from teasense.core.readings import Float64Array
from teasense.homes.alerts.alert import Alert
from teasense.homes.alerts.detector import AlertDetector
from teasense.homes.alerts.parameters import AlertParameters

from .incidents import WEEK_S, Home, Incident


def find_false_alerts(home: Home, parameters: AlertParameters) -> list[Alert]:
    """Return every alert of the unmodified log after its first week."""
    log = home.log
    detector = AlertDetector(log.clock, parameters=parameters)
    changes = detector.feed_events(log.channels, log.times, log.sensors, log.on)
    return [alert for alert in changes if not alert.is_cleared and alert.time > log.times[0] + WEEK_S]


def measure_false_rate(home: Home, parameters: AlertParameters) -> float:
    """Return the false alerts per week."""
    return len(find_false_alerts(home, parameters)) / float(np.ptp(home.log.times) / WEEK_S - 1)


def measure_delays(home: Home, incidents: Iterable[Incident], parameters: AlertParameters) -> Float64Array:
    """Return the seconds to each incident's first alert, or infinity. `incidents` are in order of time."""
    log, first, delays_s = home.log, 0, []
    detector = AlertDetector(log.clock, parameters=parameters)
    for incident in incidents:
        rows = slice(first, first := int(log.times.searchsorted(incident.cut_time, "right")))
        detector.feed_events(log.channels, log.times[rows], log.sensors[rows], log.on[rows])
        branch = AlertDetector(log.clock, deepcopy(detector.state), parameters)
        branch.advance_time(incident.cut_time)
        times, sensors = np.repeat(np.reshape(incident.activations, (-1, 2)), 2, axis=0).T
        is_off = np.arange(len(times)) % 2 == 1
        changes = (
            branch.feed_events(log.channels, times + is_off, sensors.astype(int), ~is_off)
            if len(times)
            else []
        )
        changes += branch.advance_time(incident.end)
        raised = (alert.time for alert in changes if not (alert.is_cleared or alert.sensor))
        delays_s.append(min(raised, default=np.inf) - incident.start)
    return np.array(delays_s)
