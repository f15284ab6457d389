"""The gains of a fit on the board, after the host's learning/metric.py and learning/novelty_score.py.

A gain is per integer step of a cue. The constants are those of the host's learning/parameters.py.
"""

import math
from array import array

from teasense_board.cue_statistics import BETWEEN, DEVIATION, FIELD_COUNT, LOW, MEAN, WITHIN, CueStatistics

MIN_DEVIATION = 0.02
SHRINKAGE = 3.0
IRRELEVANT_SENSOR_WEIGHT = 0.3
FULL_RELEVANCE_RATIO = 0.25
LOW_NOISE_FRACTION = 0.25
TOLERANCES = {  # within, between, relative, absolute
    "tilt": (0, 2, 0, 0.52),
    "energy": (1.6, 1, 0.03, 0),
    "amplitude": (8, 0.3, 0.05, 0),
    "invariant": (1.6, 2, 0, 0.1),
    "level": (2, 2.5, 0.06, 0),
    "brightness": (2, 0.3, 0.15, 0),
}
RIGID_TILT_DEVIATION = 0.001
RIGID_TOLERANCE = 0.008
QUANTISATION_STEP = 0.01
# The square root of the novelty score that one code of a cue may add. Its rounding then adds 0.36 at most.
MAX_SCORE_SLOPE = 1.2
_MIN_SQUARED_TOLERANCE = MAX_SCORE_SLOPE**-2
# The host also knows a channel's range between labels. These least amplitudes, in samples, stand in for it.
_MIN_AMPLITUDE = 16  # One step of a 12-bit ADC.
_MIN_DRIFT_AMPLITUDE = 256  # Beside fast channels. 2.6 degrees Celsius on a BMP280.
TOLERANCE_GROUPS = {  # By cue kind. Shared with the host.
    "tilt": "tilt",
    "brightness": "brightness",
    "energy": "energy",
    "upright_energy": "energy",
    "variance": "amplitude",
    "roughness": "amplitude",
}


def fit_metric(cues: list[CueStatistics], row_counts: list[int]) -> "array[float]":
    """Return each cue's gain, such that the total variance within a context is 1."""
    gains, noises, weights = (array("f", bytes(4 * len(cues))) for _ in range(3))
    amplitudes = _estimate_amplitudes(cues, len(row_counts))
    for index, cue in enumerate(cues):
        gains[index] = gain = cue.weight / (1 << cue.fraction_bits) / amplitudes[cue.sensor] ** cue.power
        noises[index] = cue.summary[WITHIN] ** 2 * gain * gain + MIN_DEVIATION * MIN_DEVIATION
    mean_noise = sum(noises) / len(noises)
    betweens = dict.fromkeys(amplitudes, 0.0)
    withins = betweens.copy()
    for index, cue in enumerate(cues):
        weights[index] = weight = 1 / (noises[index] + SHRINKAGE * mean_noise)  # Of the squared difference.
        betweens[cue.sensor] += cue.summary[BETWEEN] ** 2 * gains[index] * gains[index] * weight
        withins[cue.sensor] += noises[index] * weight
    chance_ratio = sum(1 / max(1, count - 1) for count in row_counts) / len(row_counts)
    total = 0.0
    for index, cue in enumerate(cues):
        if len(row_counts) > 1 and noises[index] >= LOW_NOISE_FRACTION * mean_noise:
            ratio = (betweens[cue.sensor] / withins[cue.sensor] - chance_ratio) / FULL_RELEVANCE_RATIO
            relevance = min(1, max(IRRELEVANT_SENSOR_WEIGHT, ratio))
            weights[index] *= relevance * relevance
        total += noises[index] * weights[index]
    for index in range(len(cues)):
        gains[index] *= math.sqrt(weights[index] / total)
    return gains


def _estimate_amplitudes(cues: list[CueStatistics], context_count: int) -> dict[int, float]:
    """Return each sensor's standard deviation over all labels, in samples."""
    energies = {cue.sensor: 0.0 for cue in cues}
    floors: dict[int, float] = dict.fromkeys(energies, _MIN_AMPLITUDE)
    has_fast_channel = any(cue.kind == "roughness" for cue in cues)
    for cue in cues:
        axis_count = 3 if cue.is_axis else 1
        if cue.kind == "mean":
            energies[cue.sensor] += (cue.summary[BETWEEN] ** 2 + cue.summary[WITHIN] ** 2) / axis_count
            if cue.is_binary:
                floors[cue.sensor] = 0.5
            elif cue.may_drift and has_fast_channel:
                floors[cue.sensor] = _MIN_DRIFT_AMPLITUDE
        elif cue.kind == "variance":
            variance_sum = sum(_compute_window_variance(cue, context) for context in range(context_count))
            energies[cue.sensor] += variance_sum / context_count / axis_count
    return {sensor: max(floors[sensor], math.sqrt(energy)) for sensor, energy in energies.items()}


def _compute_window_variance(variance_cue: CueStatistics, context: int) -> float:
    deviation = variance_cue.get_field(context, MEAN) ** 2 / (1 << 2 * variance_cue.fraction_bits)
    return deviation * deviation


def fit_score_gains(
    cues: list[CueStatistics], context_count: int
) -> "tuple[list[CueStatistics], list[array[float]]]":
    """Return the novelty score's cues, and each context's gains for them."""
    means = {cue.column: cue for cue in cues if cue.kind == "mean"}
    variances = {cue.column: cue for cue in cues if cue.kind == "variance"}
    members = _assign_groups(cues)
    rigid_triads = [axes for axes in _list_tilt_axes(cues) if _is_rigid(axes, context_count)]
    groups = [group for _, group in members]
    size = len(members) + sum(len(axes) for axes in rigid_triads)
    gains_by_context = [array("f", bytes(4 * size)) for _ in range(context_count)]
    index = 0
    for cue, group in members:
        within, between, relative, absolute = TOLERANCES[group]
        step_count = 1 << cue.fraction_bits
        member_count = groups.count(group)
        common = (
            (within * cue.summary[WITHIN]) ** 2
            + (between * cue.summary[BETWEEN]) ** 2
            + (absolute * step_count) ** 2
        )
        summary, zero = cue.summary, cue.zero
        for context, gains in enumerate(gains_by_context):
            row = FIELD_COUNT * context
            if summary[row] == 0xFFFF:
                continue
            deviation, level = within * summary[row + DEVIATION], relative * (summary[row + MEAN] - zero)
            squared = common + deviation * deviation + level * level
            if group == "amplitude" and not summary[row + LOW] and cue.column in means:
                mean = means[cue.column]  # A constant channel may flicker by a quantisation step later.
                squared += (
                    QUANTISATION_STEP
                    * abs(mean.get_field(context, MEAN) - mean.zero)
                    * step_count
                    * step_count
                )
            elif group == "level" and cue.column in variances:  # It may move by its deviation in a window.
                squared += _compute_window_variance(variances[cue.column], context)
            gains[index] = _compute_gain(squared * member_count)
        index += 1
    for axes in rigid_triads:
        for context, gains in enumerate(gains_by_context):
            gain = _compute_gain(3 * RIGID_TOLERANCE**2 * _compute_squared_gravity(axes, context))
            for offset, axis in enumerate(axes):
                gains[index + offset] = gain if axis.is_present(context) else 0
        index += len(axes)
    return [cue for cue, _ in members] + [axis for axes in rigid_triads for axis in axes], gains_by_context


def _compute_gain(squared_tolerance: float) -> float:
    """The limit keeps the rounding of a cue from being novel."""
    return 1 / math.sqrt(squared_tolerance) if squared_tolerance > _MIN_SQUARED_TOLERANCE else MAX_SCORE_SLOPE


def _assign_groups(cues: list[CueStatistics]) -> "list[tuple[CueStatistics, str]]":
    """Return the cues that survive a rotation of the sensor, each with its tolerance group."""
    light_columns = [cue.column for cue in cues if cue.kind == "brightness"]
    levels, members = [], []
    for cue in cues:
        if cue.kind in TOLERANCE_GROUPS:
            members.append((cue, TOLERANCE_GROUPS[cue.kind]))
        elif cue.kind.split("_")[0] in ("upright", "sway", "twist") or cue.kind == "echo_480ms":
            members.append((cue, "invariant"))
        elif cue.kind == "mean" and not (cue.is_axis or cue.column in light_columns):
            levels.append(cue)
    informative_levels = [
        cue
        for cue in levels
        if not cue.may_drift and cue.summary[BETWEEN] ** 2 > 2 * cue.summary[WITHIN] ** 2
    ]
    if light_columns or any(cue.is_axis for cue in cues):
        levels = informative_levels
    elif informative_levels:
        levels = [cue for cue in levels if not cue.may_drift]
    return members + [(cue, "level") for cue in levels]


def _list_tilt_axes(cues: list[CueStatistics]) -> "list[list[CueStatistics]]":
    """Return the mean cues of each triad that has a tilt."""
    sensors = sorted({cue.sensor for cue in cues if cue.kind == "tilt"})
    return [[cue for cue in cues if cue.kind == "mean" and cue.sensor == sensor] for sensor in sensors]


def _is_rigid(axes: list[CueStatistics], context_count: int) -> bool:
    """Return whether gravity is constant within every context. The tilt cues are too coarse for this."""
    return all(
        sum(axis.get_field(context, DEVIATION) ** 2 for axis in axes)
        < 3 * RIGID_TILT_DEVIATION**2 * _compute_squared_gravity(axes, context)
        for context in range(context_count)
    )


def _compute_squared_gravity(axes: list[CueStatistics], context: int) -> float:
    return sum((axis.get_field(context, MEAN) - axis.zero) ** 2 for axis in axes)
