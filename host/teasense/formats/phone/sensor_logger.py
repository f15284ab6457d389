"""Sensor Logger's sensors and annotations, for its exports and its HTTP push alike.

Fields, units and signs are from UNITS.md and CROSSPLATFORM.md in tszheichoi/awesome-sensor-logger.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from teasense.core.clock import EPOCH_RANGE_S
from teasense.core.labels import Span
from teasense.core.readings import Float64Array
from teasense.formats.annotations import sanitise_context_name
from teasense.formats.phone import quantities
from teasense.formats.phone.quantities import STANDARD_GRAVITY, Quantity, Series, create_series

NANOSECONDS_PER_SECOND = 1e9
MAX_ANNOTATION_S = 60.0  # An annotation that the user never ends must not label what follows it.
END_TEXTS = ("", "end", "stop")
MAX_GRAVITY_AGE_S = 1.0
_MIN_TILT_POWER = 0.01  # Mean square of the vertical's z component. Below it, the sign is noise.
_XYZ = ("x", "y", "z")
_WRIST_VECTORS = ("acceleration", "gravity", "rotationRate")
# The fields that are read, by the sensor's name in lower case.
SENSOR_FIELDS: dict[str, tuple[str, ...]] = {
    "totalacceleration": _XYZ,
    "accelerometer": _XYZ,
    "gravity": _XYZ,
    "accelerometeruncalibrated": _XYZ,
    "gyroscope": _XYZ,
    "gyroscopeuncalibrated": _XYZ,
    "magnetometer": _XYZ,
    "magnetometeruncalibrated": _XYZ,
    "orientation": ("qx", "qy"),  # Only for `detect_inverted_signs`.
    "barometer": ("pressure",),
    "light": ("lux",),
    "microphone": ("dBFS",),
    "heartrate": ("bpm",),
    "wristmotion": tuple(vector + axis for vector in _WRIST_VECTORS for axis in "XYZ"),
}
# The sensors that need no conversion, in order of preference.
_DIRECT_SENSORS = {
    quantities.ROTATION: ("gyroscope", "gyroscopeuncalibrated"),
    quantities.MAGNETIC_FIELD: ("magnetometer", "magnetometeruncalibrated"),
    quantities.PRESSURE: ("barometer",),
    quantities.LIGHT: ("light",),
    quantities.SOUND: ("microphone",),
    quantities.HEART_RATE: ("heartrate",),
}


class Annotation(NamedTuple):
    time: float
    text: str
    line: int | None = None


class Conversion(NamedTuple):
    sensors: dict[Quantity, Series]
    used_names: set[str]


def define_record(name: str, extra_fields: Sequence[str]) -> Any:
    """Return a struct type with every sensor's fields. The app writes numbers as numbers or as strings."""
    fields = dict.fromkeys([*extra_fields, *(field for fields in SENSOR_FIELDS.values() for field in fields)])
    return msgspec.defstruct(name, [(field, Any, None) for field in fields], gc=False)


def extract_numbers(records: Sequence[Any], field: str) -> Float64Array:
    """Return `field` of each record, with NaN where it is not a number."""
    cells = list(map(attrgetter(field), records))
    try:
        return np.fromiter(cells, np.float64, len(cells))
    except TypeError, ValueError, OverflowError:
        return np.fromiter(map(_parse_number, cells), np.float64, len(cells))


def _parse_number(cell: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        return float(cell)
    return math.nan


def convert_times(nanoseconds: Float64Array) -> Float64Array:
    """Return seconds since 1970, with NaN outside `EPOCH_RANGE_S`."""
    seconds = nanoseconds / NANOSECONDS_PER_SECOND
    return np.where((seconds >= EPOCH_RANGE_S[0]) & (seconds < EPOCH_RANGE_S[1]), seconds, np.nan)


def extract_series(name: str, times: Float64Array, records: Sequence[Any]) -> Series:
    return create_series(times, np.column_stack([extract_numbers(records, f) for f in SENSOR_FIELDS[name]]))


def detect_inverted_signs(raw: Mapping[str, Series]) -> bool:
    """Return whether acceleration has iOS's default signs, for readings that do not state their platform."""
    if "totalacceleration" in raw:  # Only Android has it.
        return False
    if uncalibrated := raw.get("accelerometeruncalibrated"):
        return _is_in_standard_gravity(uncalibrated)
    if (gravity := raw.get("gravity")) and (orientation := raw.get("orientation")):
        vertical_z = 1 - 2 * np.square(orientation.values).sum(axis=1)
        if np.square(vertical_z).mean() > _MIN_TILT_POWER:
            return bool(vertical_z @ np.interp(orientation.times, gravity.times, gravity.values[:, 2]) < 0)
    return True


def convert_sensors(raw: Mapping[str, Series], is_inverted: bool) -> Conversion:
    """Return each quantity once, with Android's signs and units. No series in `raw` may be empty."""
    sign = -1.0 if is_inverted else 1.0
    result = Conversion({}, set())

    def add_quantity(quantity: Quantity, series: Series, scale: float, *names: str) -> None:
        if len(series):
            result.sensors[quantity] = Series(series.times, series.values * scale)
            result.used_names.update(names)

    linear, gravity = raw.get("accelerometer"), raw.get("gravity")
    if total := raw.get("totalacceleration"):
        add_quantity(quantities.ACCELERATION, total, 1.0, "totalacceleration")
    elif linear and gravity:
        add_quantity(quantities.ACCELERATION, _add_gravity(linear, gravity), sign, "accelerometer", "gravity")
    elif total := raw.get("accelerometeruncalibrated"):
        scale = sign * (STANDARD_GRAVITY if is_inverted else 1.0)
        add_quantity(quantities.ACCELERATION, total, scale, "accelerometeruncalibrated")
    elif linear:
        add_quantity(quantities.LINEAR_ACCELERATION, linear, sign, "accelerometer")
    elif gravity:
        add_quantity(quantities.GRAVITY, gravity, sign, "gravity")
    for quantity, names in _DIRECT_SENSORS.items():
        if name := next((name for name in names if name in raw), None):
            add_quantity(quantity, raw[name], 1.0, name)
    if wrist := raw.get("wristmotion"):
        user, vertical, rotation = (Series(wrist.times, part) for part in np.hsplit(wrist.values, 3))
        scale = sign * STANDARD_GRAVITY if _is_in_standard_gravity(vertical) else 1.0
        add_quantity(quantities.WRIST_ACCELERATION, _add_gravity(user, vertical), scale, "wristmotion")
        add_quantity(quantities.WRIST_ROTATION, rotation, 1.0)
    return result


def _is_in_standard_gravity(acceleration: Series) -> bool:
    return acceleration.get_median_norm() < STANDARD_GRAVITY / 2


def _add_gravity(linear: Series, gravity: Series) -> Series:
    """Add the latest gravity to each row. Rows with none in the last `MAX_GRAVITY_AGE_S` are omitted."""
    latest = gravity[np.maximum(np.searchsorted(gravity.times, linear.times, side="right") - 1, 0)]
    is_recent = np.abs(linear.times - latest.times) <= MAX_GRAVITY_AGE_S
    return Series(linear.times, linear.values + latest.values)[is_recent]


def build_spans(annotations: Sequence[Annotation], end_time: float) -> list[Span]:
    """Return a span from each annotation to the next, to `end_time`, or for `MAX_ANNOTATION_S`."""
    ordered = sorted(annotations, key=attrgetter("time"))
    spans = []
    for (start, text, line), following in zip(ordered, [*ordered[1:], None], strict=False):
        end = min(following.time if following else math.inf, end_time, start + MAX_ANNOTATION_S)
        if start < end and text.strip().casefold() not in END_TEXTS:
            spans.append(Span(start, end, sanitise_context_name(text), line))
    return spans
