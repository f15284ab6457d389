"""A replay of a home with enough labels for the model to be approximated between fits."""

from dataclasses import replace

import numpy as np
import pytest

from simulation import BlockSource
from teasense import Channel, Clock, Decisions, Readings, Recogniser, Span, replay
from teasense.core.source import SourceMetadata
from teasense.cues.events import EventCueExtractor
from teasense.recognition.event_warmup import read_last_events

START_TIME, VISIT_S, VISIT_EVENT_COUNT = 1_700_000_000.0, 600.0, 40
CHANNELS = tuple(Channel(f"sensor{index}", binary=True) for index in range(8))
SENSORS = [0, 1, 2, 3, 4, 5] * 5 + [6, 0, 6, 7, 1, 7, 2]  # One for each visit.
LABELS = [
    Span(START_TIME + visit * VISIT_S, START_TIME + (visit + 1) * VISIT_S - 1, name)
    for visit, name in [*((v, f"room{s}") for v, s in enumerate(SENSORS[:30])), (30, "room3"), (33, "new")]
]


def create_readings():
    times = START_TIME + np.arange(len(SENSORS) * VISIT_EVENT_COUNT) * VISIT_S / VISIT_EVENT_COUNT
    values = np.full((len(times), len(CHANNELS)), np.nan)
    values[np.arange(len(times)), np.repeat(SENSORS, VISIT_EVENT_COUNT)] = np.arange(len(times)) % 2
    return Readings.of(CHANNELS, times, values)


def create_source(block_size=10_000):
    readings = create_readings()
    blocks = (readings[row : row + block_size] for row in range(0, len(readings), block_size))
    return BlockSource(blocks, Clock(dated=True), SourceMetadata(True, CHANNELS))


def replay_home(labels=LABELS, block_size=10_000, **options):
    with Recogniser(**options) as recogniser:
        return list(Decisions.concatenate(list(replay(recogniser, create_source(block_size), labels))))


def describe_decisions(decisions):
    return [(decision.time, decision.context, decision.confidence) for decision in decisions]


@pytest.fixture(scope="module")
def decisions():
    return replay_home()


@pytest.mark.parametrize(("visit", "expected"), [(32, "room3"), (35, "new")])
def test_label_takes_effect_at_the_next_visit(decisions, visit, expected):
    contexts = [d.context for d in decisions if (d.time - START_TIME) // VISIT_S == visit]
    assert contexts.count(expected) > 0.8 * len(contexts)


def test_decisions_are_independent_of_block_size(decisions):
    assert describe_decisions(replay_home(block_size=7)) == describe_decisions(decisions)


def test_decisions_are_independent_of_later_labels(decisions):
    count = sum(decision.time < LABELS[-1].end for decision in decisions)
    assert describe_decisions(replay_home(LABELS[:-1])[:count]) == describe_decisions(decisions[:count])


def test_disposable_replay_gives_the_same_decisions(decisions):
    assert describe_decisions(replay_home(history_for=LABELS)) == describe_decisions(decisions)


def test_model_after_a_replay_equals_the_reopened_one(tmp_path):
    later = replace(readings := create_readings(), times=readings.times + len(SENSORS) * VISIT_S)
    with Recogniser() as recogniser:
        list(replay(recogniser, create_source(), LABELS))
        expected = recogniser.feed(later)
    with Recogniser(tmp_path) as recogniser:
        list(replay(recogniser, create_source(), LABELS))
    with Recogniser(tmp_path) as recogniser:
        assert describe_decisions(recogniser.feed(later)) == describe_decisions(expected)


def test_last_events_are_independent_of_earlier_searches():
    readings = replace(readings := create_readings(), times=START_TIME + 20 * (readings.times - START_TIME))
    with Recogniser() as recogniser:
        recogniser.feed(readings)
        history, recording_id = recogniser.profile.readings, recogniser.profile.recordings.latest.id
        for end in START_TIME + np.array([5e4, 5e4, 9e4, 1.2e5, 3e4, 4e5]):
            has_event = (
                np.isfinite(readings.values.T) & (readings.times >= end - 86_400) & (readings.times < end)
            )
            expected = sorted(readings.times[mask][-1] for mask in has_event if mask.any())
            assert read_last_events(history, recording_id, end)[0].times.tolist() == expected


def test_event_cues_match_their_formulas():
    readings = create_readings()[: 6 * VISIT_EVENT_COUNT]
    windows = EventCueExtractor(CHANNELS, Clock(dated=True)).feed(readings)
    cues = dict(zip(windows.layout.cue_names, windows.values[-1].tolist(), strict=True))
    ages_s = readings.times[-1] - readings.times[np.isfinite(readings.values[:, 4])]
    assert cues["sensor4.recency"] == pytest.approx(1 - np.log1p(ages_s[-1] / 5) / np.log1p(17_280), abs=1e-6)
    assert cues["sensor4.activity_20min"] == pytest.approx(np.log1p(np.exp(-ages_s / 1200).sum()) / 4, 1e-5)
    assert cues["home.stay_events"] == pytest.approx(np.log(VISIT_EVENT_COUNT) / 4)
    assert cues["day.cosine_12h"] == pytest.approx(np.cos(readings.times[-1] % 43_200 * np.pi / 21_600))
    assert {value for name, value in cues.items() if name.startswith("sensor7")} == {0}
