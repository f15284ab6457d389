"""A motion sensor that is reattached in another orientation is recognised without a new label."""

import logging

import numpy as np
import pytest

from simulation import feed_all, split_blocks
from teasense import Channel, Readings, Recogniser
from teasense.recognition.refit import find_rigid_bodies
from teasense.recognition.rotations import IDENTITY, create_rotations
from teasense.storage.blobs import append_checksum, pack_blob

RATE_HZ, VISIT_S = 50, 20
# Each context's direction of gravity, step frequency in hertz and amplitude per axis.
CONTEXTS = {
    "stand": ((0, 1, 0), 0, (0, 0, 0)),
    "sit": ((0, 0.5, 0.87), 0, (0, 0, 0)),
    "lie": ((1, 0, 0), 0, (0, 0, 0)),
    "walk": ((0, 1, 0), 2, (0.1, 0.4, 0.2)),
    "run": ((0, 0.95, 0.3), 3, (0.3, 1.0, 0.6)),
}
TAUGHT = ("stand", "sit", "walk", "run")
ROTATION, OTHER_ROTATION = create_rotations(np.array([[-1.1, 0.2, 0.1], [0.3, 0.4, 1.6]]))


def simulate_visits(contexts, rotation=IDENTITY, sensors=("acc", "gyro"), start=0.0, visit_s=VISIT_S):
    rng, times = np.random.default_rng(len(contexts)), np.arange(visit_s * RATE_HZ)[:, None] / RATE_HZ
    visits = []
    for gravity, step_hz, amplitudes in map(CONTEXTS.get, contexts):
        phases = 2 * np.pi * step_hz * 1.03 * times + np.arange(3) + rng.uniform(0, 6)
        signals = {"acc": gravity + amplitudes * np.sin(phases), "gyro": amplitudes[::-1] * np.cos(phases)}
        visits.append(np.hstack([signals[sensor] @ rotation for sensor in sensors]))
    values = np.vstack(visits)
    values += rng.normal(0, 0.02, values.shape)
    channels = [Channel(f"{sensor}_{axis}", RATE_HZ) for sensor in sensors for axis in "xyz"]
    end = start + len(values) / RATE_HZ
    return Readings.of(channels, start + np.arange(len(values)) / RATE_HZ, values, end)


def create_recogniser(profile=None, **options):
    recogniser = Recogniser(profile)
    recogniser.feed(simulate_visits(TAUGHT, **options))
    for index, context in enumerate(TAUGHT):
        recogniser.label(context, index * VISIT_S + 2, index * VISIT_S + 14)
    recogniser.begin()
    return recogniser


def measure_recall(recogniser, contexts, rotation=IDENTITY, **options):
    """Return the fraction of correct decisions in a new recording."""
    recogniser.begin()
    decisions = recogniser.feed(simulate_visits(contexts, rotation, **options))
    return np.mean(np.array(decisions.contexts) == np.repeat(contexts, VISIT_S))


@pytest.fixture
def refitted():
    """A recogniser that has accepted `ROTATION`."""
    with create_recogniser() as recogniser:
        recogniser.feed(simulate_visits(TAUGHT * 2, ROTATION))
        yield recogniser


@pytest.mark.parametrize("sensors", [("acc", "gyro"), ("acc",)])
def test_refit_is_compensated_and_logged_once(sensors, caplog):
    caplog.set_level(logging.INFO, "teasense")
    with create_recogniser(sensors=sensors) as recogniser:
        assert measure_recall(recogniser, TAUGHT, ROTATION, sensors=sensors) < 0.85
        assert measure_recall(recogniser, TAUGHT, ROTATION, sensors=sensors) > 0.95
    assert len(caplog.messages) == 1
    assert "'acc_x' is rotated by" in caplog.text


def test_refit_hours_into_a_recording_is_compensated():
    with create_recogniser() as recogniser:
        before = simulate_visits(TAUGHT * 20, visit_s=130)
        recogniser.feed(before)
        decisions = recogniser.feed(simulate_visits(TAUGHT * 5, ROTATION, start=before.until, visit_s=130))
    assert np.mean(np.array(decisions.contexts[-520:]) == np.repeat(TAUGHT, 130)) > 0.9


def test_rotation_is_dropped_when_the_sensor_is_back(refitted):
    assert measure_recall(refitted, TAUGHT) > 0.85


def test_second_refit_replaces_the_first(refitted):
    measure_recall(refitted, TAUGHT * 2, OTHER_ROTATION)
    assert measure_recall(refitted, TAUGHT, OTHER_ROTATION) > 0.9


@pytest.mark.parametrize("contexts", [("lie",) * 6, ("lie", "walk", "lie", "run", "stand", "lie")])
def test_untaught_posture_is_not_rotated_into_a_taught_one(contexts):
    with create_recogniser() as recogniser:
        decisions = recogniser.feed(simulate_visits(contexts))
    assert set(decisions.contexts[-15:]) == {"unknown"}


def test_postures_alone_are_no_evidence_of_a_refit():
    with create_recogniser() as recogniser:
        recalls = [measure_recall(recogniser, ("stand", "sit") * 3, OTHER_ROTATION) for _ in range(2)]
    assert max(recalls) < 0.55


def test_frozen_recogniser_decides_in_the_taught_frame_and_keeps_the_rotation(refitted):
    refitted.freeze()
    assert max(measure_recall(refitted, TAUGHT, ROTATION) for _ in range(2)) < 0.7
    assert measure_recall(refitted, TAUGHT) > 0.9
    refitted.freeze(False)
    assert measure_recall(refitted, TAUGHT, ROTATION) > 0.9


def test_label_after_a_refit_is_stored_in_the_taught_frame():
    with create_recogniser() as recogniser:
        recogniser.feed(simulate_visits(("lie", *TAUGHT, *TAUGHT), ROTATION))
        recogniser.feed(simulate_visits(("lie",), ROTATION, start=9 * VISIT_S))
        recogniser.label("lie", 9 * VISIT_S + 2, 9 * VISIT_S + 14)
        assert measure_recall(recogniser, ("lie", *TAUGHT), ROTATION) > 0.9
        recogniser.freeze()
        assert measure_recall(recogniser, ("lie", *TAUGHT)) > 0.9


def test_label_of_a_span_before_the_detection_is_stored_in_the_taught_frame(refitted):
    refitted.label("standing again", 2, 14)
    label_store = refitted.profile.label_store
    (excerpt,) = label_store.load_excerpts(label_store.list_labels()[-1])
    assert excerpt.readings.values[:, :3].mean(axis=0) == pytest.approx(CONTEXTS["stand"][0], abs=0.1)


def test_forgetting_every_context_discards_the_rotation(refitted):
    for context in TAUGHT:
        refitted.forget(context)
    refitted.label("stand", 2, 14)
    refitted.freeze()
    assert measure_recall(refitted, ("stand",), ROTATION) > 0.9


def test_purge_erases_the_sampled_readings(refitted):
    refitted.purge()
    (body,) = refitted.profile.load_model()["refit"]
    assert body["windows"].size == body["batch"].size == 0


@pytest.mark.parametrize("reload", [False, True])
def test_decisions_are_independent_of_blocks_and_reloads(reload, tmp_path, caplog):
    caplog.set_level(logging.INFO, "teasense")
    complete = simulate_visits(TAUGHT * 2, ROTATION)
    complete.values[1::2, 3:] = np.nan  # The gyroscope has half the rate.
    is_kept = (complete.times < 33.3) | (complete.times > 41.1)
    readings = Readings.of(
        complete.channels, complete.times[is_kept], complete.values[is_kept], complete.until
    )
    with create_recogniser() as recogniser:
        expected = feed_all(recogniser, [readings])
    assert "is rotated by" in caplog.text
    recogniser, decisions = create_recogniser(tmp_path), []
    for block in split_blocks(
        readings, np.random.default_rng(0).integers(1, len(readings), 15 if reload else 500)
    ):
        decisions += recogniser.feed(block)
        if reload:
            recogniser.close()
            recogniser = Recogniser(tmp_path)
    recogniser.close()
    assert decisions == expected


def test_stored_matrix_that_is_no_rotation_is_rejected(refitted, caplog):
    refitted.save()
    model = refitted.profile.load_model()
    model["refit"][0]["rotation"] = 2 * IDENTITY
    refitted.profile.database.set_metadata("model", append_checksum(pack_blob(model)))
    assert measure_recall(Recogniser(refitted.profile), TAUGHT) > 0.9
    assert "model.refit.0.rotation: expected a rotation matrix" in caplog.text


def test_other_triads_rotate_with_the_accelerometer_of_the_nearest_name():
    sensors = ("left_acc", "left_gyro", "right_acc", "right_mag")
    channels = tuple(Channel(f"{sensor}_{axis}", RATE_HZ) for sensor in sensors for axis in "xyz")
    left, right = find_rigid_bodies(channels)
    assert left.triads == [(0, 1, 2), (3, 4, 5)]
    assert right.triads == [(6, 7, 8), (9, 10, 11)]
