"""Fuzz targets for small parts of a profile: the state of alerts, numeric sensors and label extensions."""

import json
from dataclasses import replace
from functools import cache

import numpy as np

from teasense import Channel, Readings, Recogniser, Span, TeasenseError
from teasense.core.clock import DAY_S
from teasense.homes.alerts.detector import AlertDetector
from teasense.homes.alerts.state import DetectorState
from teasense.storage.blobs import CHECKSUM_SIZE, append_checksum
from tools.fuzz.simulated import (
    HOME_CLOCK,
    HOME_LABELS,
    HOME_START_TIME,
    create_taught_board_recogniser,
    simulate_board_readings,
    simulate_home_readings,
)
from tools.fuzz.target import Target, check_decisions

_LEARNED_DAY_COUNT = 8  # Every alert rule has learned its limits by then.


def _generate_alert_seeds() -> list[bytes]:
    detector = AlertDetector(HOME_CLOCK)
    detector.feed(simulate_home_readings(_LEARNED_DAY_COUNT))
    learned = json.dumps(detector.state.to_json())
    detector.set_sensor_status(HOME_START_TIME + (_LEARNED_DAY_COUNT + 1) * DAY_S, "M001", is_available=False)
    return [learned.encode(), json.dumps(detector.state.to_json()).encode()]


def _check_alert_state(data: bytes) -> None:
    try:
        state = DetectorState.from_json(json.loads(data))
    except (ValueError, RecursionError) as error:  # `AlertMonitor` then discards the state.
        raise TeasenseError(str(error)) from None
    detector, readings = AlertDetector(HOME_CLOCK, state), simulate_home_readings()
    alerts = list(detector.get_active_alerts())
    detector.start_outage()
    alerts += detector.feed(replace(readings, times=readings.times + _LEARNED_DAY_COUNT * DAY_S))
    alerts += detector.advance_time(HOME_START_TIME + (_LEARNED_DAY_COUNT + 6) * DAY_S)
    json.dumps([[alert.to_json(HOME_CLOCK) for alert in alerts], detector.state.to_json()])


@cache
def _simulate_numeric_readings() -> Readings:
    """Return the home's events, with a kettle that draws power while the kitchen's sensor is on."""
    readings = simulate_home_readings()
    channels = [*readings.channels, Channel("kettle_power", unit="W", room="Kitchen")]
    power = 2000 * np.nan_to_num(readings.values[:, 1])
    return Readings.of(channels, readings.times, np.column_stack([readings.values, power]))


def _create_numeric_recogniser() -> Recogniser:
    recogniser = Recogniser()
    recogniser.begin(HOME_CLOCK)
    recogniser.feed(_simulate_numeric_readings())
    recogniser.teach(HOME_LABELS)
    return recogniser


def _split_model(recogniser: Recogniser, key: str) -> tuple[bytes, bytes, bytes]:
    """Save the model, and return its bytes before the JSON value of `key`, that value, and the rest."""
    recogniser.save()
    blob = recogniser.profile.database.get_metadata("model")[:-CHECKSUM_SIZE]
    name, value = f'"{key}": '.encode(), json.dumps(json.loads(blob.partition(b"\n")[0])[key]).encode()
    head, tail = blob.split(name + value)
    return head + name, value, tail


def _load_with_value(original: Recogniser, key: str, value: bytes) -> Recogniser:
    head, _, tail = _split_model(original, key)
    original.profile.database.set_metadata("model", append_checksum(head + value + tail))
    return Recogniser(original.profile)


def _generate_numeric_seeds() -> list[bytes]:
    with _create_numeric_recogniser() as recogniser:
        return [_split_model(recogniser, "numeric")[1]]


def _check_numeric_state(data: bytes) -> None:
    with _create_numeric_recogniser() as original:
        recogniser, readings = _load_with_value(original, "numeric", data), _simulate_numeric_readings()
        check_decisions([recogniser.feed(replace(readings, times=readings.times + 2 * DAY_S))])
        recogniser.save()


def _check_extensions(data: bytes) -> None:
    with create_taught_board_recogniser() as original:
        recogniser = _load_with_value(original, "extensions", data)
        recogniser.teach([Span(2, 4, "still"), Span(8, 10, "shaken")])
        check_decisions([recogniser.feed(simulate_board_readings())])
        recogniser.save()


TARGETS = {
    "alert-state": Target(_generate_alert_seeds, _check_alert_state),
    "numeric-state": Target(_generate_numeric_seeds, _check_numeric_state),
    "extensions": Target(lambda: [b"[[1, 1, 2, 5, 6], [2, 7, 8, 12, 13]]"], _check_extensions),
}
