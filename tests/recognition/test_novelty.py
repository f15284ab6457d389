import numpy as np
import pytest

from simulation import BlockSource
from teasense import Channel, Decisions, Readings, Recogniser, Span, replay
from teasense.core.settings import Settings

RATE_HZ = 100
AXES = [Channel(f"acc_{axis}", RATE_HZ) for axis in "xyz"]


def simulate_fan(duration_s, amplitude=0.05, seed=0):
    times = np.arange(duration_s * RATE_HZ) / RATE_HZ
    vibration = amplitude * np.sin(2 * np.pi * 7.3 * times[:, None] + [0, 1.5, 3])
    noise = np.random.default_rng(seed).normal(0, 0.002, vibration.shape)
    return Readings.of(AXES, times, vibration + noise + [0, 0, 1], duration_s)


def simulate_light(duration_s, lux, seed=0):
    times = np.arange(duration_s * 10) / 10
    values = np.random.default_rng(seed).normal(lux, 0.5 + lux / 200, len(times))
    return Readings.of([Channel("light", 10)], times, values, duration_s)


def recognise_after_teaching(taught, tested, frozen=False, **settings):
    with Recogniser(settings=Settings(**settings)) as recogniser:
        recogniser.feed(taught)
        recogniser.label("normal", 0, 20)
        recogniser.freeze(frozen)
        recogniser.begin()
        return recogniser.feed(tested)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(("amplitude", "expected"), [(0.05, "normal"), (0, "unknown"), (0.2, "unknown")])
def test_single_context_rejects_other_vibration(frozen, amplitude, expected):
    decisions = recognise_after_teaching(simulate_fan(20), simulate_fan(20, amplitude, seed=1), frozen)
    assert set(decisions.contexts) == {expected}
    assert ((decisions.novelties > 1) == (expected == "unknown")).all()


@pytest.mark.parametrize(("lux", "expected"), [(280, "normal"), (4, "unknown"), (5000, "unknown")])
def test_single_context_rejects_other_light(lux, expected):
    decisions = recognise_after_teaching(simulate_light(20, 300), simulate_light(20, lux, seed=1))
    assert set(decisions.contexts) == {expected}


def test_forgotten_context_becomes_unknown():
    with Recogniser() as recogniser:
        for name, lux in ("desk", 300), ("dark", 4):
            recogniser.begin()
            recogniser.feed(simulate_light(20, lux))
            recogniser.label(name, 0, 20)
        recogniser.forget("dark")
        recogniser.begin()
        assert set(recogniser.feed(simulate_light(20, 4, seed=1)).contexts) == {"unknown"}


def test_novelty_is_equal_frozen_or_learning():
    tested = simulate_fan(20, 0.08, seed=1)
    learning, frozen = (recognise_after_teaching(simulate_fan(20), tested, flag) for flag in (False, True))
    assert learning.novelties == pytest.approx(frozen.novelties, rel=0.01)


def test_threshold_setting_divides_the_score():
    tested = simulate_fan(20, 0.08, seed=1)
    default = recognise_after_teaching(simulate_fan(20), tested)
    tolerant = recognise_after_teaching(simulate_fan(20), tested, novelty_threshold=100)
    assert (set(default.contexts), set(tolerant.contexts)) == ({"unknown"}, {"normal"})
    assert tolerant.novelties[0] == pytest.approx(default.novelties[0] / 100, rel=1e-3)


def test_one_disturbed_window_is_not_unknown():
    tested = simulate_fan(20, seed=1)
    tested.values[10 * RATE_HZ + 50] += 2
    assert set(recognise_after_teaching(simulate_fan(20), tested).contexts) == {"normal"}


def test_flicker_of_a_quantised_channel_is_not_novel():
    def simulate_thermometer(flicker):
        fan = simulate_fan(20)
        temperatures = 21.5 + flicker * np.random.default_rng(0).integers(2, size=(len(fan), 1))
        channels = [*AXES, Channel("temperature", RATE_HZ)]
        return Readings.of(channels, fan.times, np.hstack([fan.values, temperatures]), fan.until)

    decisions = recognise_after_teaching(simulate_thermometer(0), simulate_thermometer(0.1))
    assert set(decisions.contexts) == {"normal"}


def test_novelty_is_nan_without_contexts():
    with Recogniser() as recogniser:
        assert np.isnan(recogniser.feed(simulate_fan(3)).novelties).all()


class GestureSource(BlockSource):
    """One-second gestures, four seconds apart, with rest between them."""

    def __init__(self, gestures, offset_s, seed):
        self.spans = [Span(12 + 4 * i + offset_s, 13 + 4 * i + offset_s, g) for i, g in enumerate(gestures)]
        self.readings = simulate_fan(16 + 4 * len(gestures), amplitude=0, seed=seed)
        for span in self.spans:
            phase = np.clip(self.readings.times - span.start, 0, 1)
            axis, cycle_count = {"wave": (0, 3), "lift": (2, 1), "knock": (2, 8)}[span.context]
            self.readings.values[:, axis] += np.sin(2 * np.pi * cycle_count * phase)
        super().__init__([self.readings])


@pytest.mark.parametrize("offset_s", [0, 0.2, 0.4, 0.5, 0.7, 0.9])
def test_gesture_is_recognised_at_any_offset(offset_s):
    gestures = ["wave", "lift", "knock"] * 3
    taught, tested = GestureSource(gestures, 0, seed=0), GestureSource(gestures, offset_s, seed=1)
    with Recogniser() as recogniser:
        list(replay(recogniser, taught, [Span(0, 10, "rest"), *taught.spans]))
        decisions = Decisions.concatenate(list(replay(recogniser, tested)))
    for span in tested.spans:
        contexts = {d.context for d in decisions if span.start < d.time < span.end + 1}
        assert contexts - {"rest", "unknown"} == {span.context}


def test_small_tilt_of_a_two_axis_accelerometer_is_not_novel():
    def simulate_desk(tilt):
        fan = simulate_fan(20, amplitude=0)
        return Readings.of(AXES[:2], fan.times, fan.values[:, :2] + tilt, fan.until)

    assert set(recognise_after_teaching(simulate_desk(0), simulate_desk(0.03)).contexts) == {"normal"}
