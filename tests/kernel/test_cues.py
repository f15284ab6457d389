"""The cue kernel against plain float64 definitions."""

from itertools import pairwise

import numpy as np
import pytest

from teasense import Channel, Readings
from teasense.cues.sensors import find_bodies
from teasense.cues.windowed import WindowedCueExtractor
from teasense.kernel import PATHS

AXES = [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"]
parametrize_paths = pytest.mark.parametrize("path", PATHS)


def compute_cues(values, names, path=None):
    channels = tuple(Channel(name, len(values)) for name in names)
    windows = WindowedCueExtractor(channels, path=path).feed(
        Readings.of(channels, np.arange(len(values)) / len(values), values, 1)
    )
    return {cue.name: value for cue, value in zip(windows.layout.cues, windows.values[0], strict=True)}


def compute_centred_bins(x):
    edges = np.arange(26) * len(x) // 25
    return np.array([x[a : max(b, a + 1)].mean(axis=0) for a, b in pairwise(edges)]) - x.mean(axis=0)


def compute_correlation(a, b, lag):
    return (a[lag:] * b[:-lag]).sum() * 25 / (25 - lag) / np.sqrt((a * a).sum() * (b * b).sum())


def compute_lead(a, b, lag):
    return (compute_correlation(a, b, lag) - compute_correlation(b, a, lag)) / 2


def compute_skew(x):
    standard = (x**3).mean() / (x**2).mean() ** 1.5
    return standard / (1 + abs(standard))


def generate_random_walk(rate_hz, column_count):
    rng = np.random.default_rng(rate_hz)
    return (
        rng.normal(size=(rate_hz, column_count)).cumsum(axis=0) + rng.normal(size=column_count) * 9
    ).astype(np.float32)


@parametrize_paths
@pytest.mark.parametrize("magnitude", [1e-9, 1, 1e12])
@pytest.mark.parametrize("rate_hz", [10, 25, 50, 66, 1000, 48_000])
def test_cues_match_definitions(path, magnitude, rate_hz):
    values = generate_random_walk(rate_hz, 7) * np.float32(magnitude)
    actual, x = compute_cues(values, [*AXES, "mic"], path), values.astype(float)
    bins, up = compute_centred_bins(x), x[:, :3].mean(axis=0) / np.linalg.norm(x[:, :3].mean(axis=0))
    acc, gyro = bins[:, :3], bins[:, 3:6]
    level, swing = acc - np.outer(acc @ up, up), np.cross(up, gyro)
    expected = {
        "mic.mean": x[:, 6].mean(),
        "mic.variance": x[:, 6].var(),
        "mic.roughness": np.abs(np.diff(x[:, 6])).mean(),
        "mic.skew": compute_skew(x[:, 6] - x[:, 6].mean()),
        "mic.echo_160ms": compute_correlation(bins[:, 6], bins[:, 6], 4),
        "acc_y~gyro_z.lead_160ms": compute_lead(bins[:, 1], bins[:, 5], 4),
        "acc_y.tilt": abs(up[1]),
        "gyro.energy": (gyro**2).sum() / 25,
        "acc.upright_energy": ((acc @ up) ** 2).mean(),
        "acc.upright_share": 2 * np.sqrt(((acc @ up) ** 2).sum() / (acc**2).sum()) - 1,
        "acc.upright_echo_40ms": compute_correlation(acc @ up, acc @ up, 1),
        "gyro.upright_echo_160ms": compute_correlation(gyro @ up, gyro @ up, 4),
        "acc.echo_480ms": compute_correlation(acc, acc, 12),
        "acc.upright_skew": compute_skew(acc @ up),
        "acc~gyro.sway_120ms": compute_lead(level, swing, 3),
        "acc~gyro.twist_160ms": compute_lead(acc @ up, gyro @ up, 4),
    }
    for name, value in expected.items():
        scales_with_input = name.endswith(("mean", "variance", "roughness", "energy"))
        assert actual[name] == pytest.approx(value, rel=1e-4, abs=0 if scales_with_input else 1e-4), name


@parametrize_paths
def test_missing_readings_affect_only_their_channel(path):
    names = [f"{letter}{letter}" for letter in "abcdefghijklmnopqrs"]
    values = generate_random_walk(60, len(names))
    expected = compute_cues(values, names, path)
    for column, missing in [(0, np.nan), (7, np.inf), (16, -1e20)]:
        expected |= compute_cues(np.delete(values[:, [column]], [0, 9, 10], axis=0), [names[column]], path)
        values[[0, 9, 10], column] = missing
    values[:, 18] = np.nan
    expected |= {name: np.nan for name in expected if name.startswith("ss.")}
    np.testing.assert_equal(compute_cues(values, names, path), expected)


@parametrize_paths
def test_cues_are_independent_of_block_boundaries(path):
    rng, channels = np.random.default_rng(0), tuple(Channel(name, 20) for name in [*AXES, "mic"])
    times = np.cumsum(rng.choice([0, 0.03, 0.05, 0.08, 1.7], 2000, p=[0.1, 0.2, 0.49, 0.2, 0.01]))
    values = generate_random_walk(2000, 7)
    values[rng.random(values.shape) < 0.005] = np.nan
    whole, parts = WindowedCueExtractor(channels, path=path).feed(Readings.of(channels, times, values)), []
    extractor = WindowedCueExtractor(channels, path=path)
    for rows in np.split(np.arange(2000), np.unique(rng.integers(1, 2000, 80))):
        parts.append(extractor.feed(Readings.of(channels, times[rows], values[rows])))
    seconds = np.floor(times + 1e-6)
    covered = [s + 1 for s in np.unique(seconds)[:-1] if np.ptp(times[seconds == s]) > 0.45 - 1e-6]
    assert whole.times.tolist() == covered
    for field in ("times", "elapsed_s", "values"):
        np.testing.assert_equal(
            np.concatenate([getattr(part, field) for part in parts]), getattr(whole, field)
        )


def test_body_cues_are_rotation_invariant():
    values = generate_random_walk(50, 6)
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))
    rotation *= np.linalg.det(rotation)
    before, after = (
        compute_cues(values, AXES),
        compute_cues(np.hstack([values[:, :3] @ rotation, values[:, 3:] @ rotation]), AXES),
    )
    body_cue_names = [name for name in before if name.split(".")[0] in ("acc", "gyro", "acc~gyro")]
    assert len(body_cue_names) == 17
    assert [after[name] for name in body_cue_names] == pytest.approx(
        [before[name] for name in body_cue_names], abs=1e-3
    )


@parametrize_paths
def test_constant_body_has_zero_dynamic_cues(path):
    actual = compute_cues(np.full((50, 6), 101_325.7), AXES, path)
    assert {value for name, value in actual.items() if not name.endswith(("mean", "share", "tilt"))} == {0}


@pytest.mark.parametrize(
    ("names", "bodies"),
    [
        ("gX gY gZ aX aY aZ", [(3, 4, 5, 0, 1, 2)]),
        ("z y x lux", [(2, 1, 0)]),
        ("acc_x acc_y mag_x mag_y mag_z", [(0, 1), (2, 3, 4)]),
        ("l_acc_x l_acc_y r_acc_x r_acc_y r_gyr_x r_gyr_y l_gyr_x l_gyr_y", [(0, 1, 6, 7), (2, 3, 4, 5)]),
        ("emg1 emg2 emg10 humidity", [(0, 1, 2)]),
        ("light mic", []),
    ],
)
def test_bodies_are_detected_from_channel_names(names, bodies):
    assert [body.axes for body in find_bodies([Channel(name, 50) for name in names.split()])] == bodies
