import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from home_simulation import CHANNELS, START_TIME, simulate_event_log, simulate_home
from teasense import Clock, Recogniser, Span, TeasenseError
from teasense.homes.discovery import MODELS, discover
from teasense.homes.event_log import EventLog


def test_default_model_discovers_named_activities():
    log, true_names = simulate_event_log()
    discovery = discover(log)
    names = np.array(discovery.names)[discovery.activities]
    meals = [set(names[true_names == meal]) for meal in ("breakfast", "lunch", "dinner")]
    assert meals == [{"breakfast"}, {"lunch"}, {"dinner"}]
    assert set(names[true_names == "sofa"]) == {"Lounge"}
    assert set(names[true_names == "shower"]) == {"shower"}
    assert set(names[true_names == "toilet"]) == {"Bathroom"}


def test_activity_without_a_usual_time_is_not_split():
    rng = np.random.default_rng(0)
    starts = np.cumsum(3000 + rng.exponential(6000, 300))
    times = np.sort(np.concatenate([starts, starts + rng.lognormal(4, 0.7, 300)]))
    log = EventLog(
        Clock(dated=True), CHANNELS, START_TIME + times, np.ones(600, np.int32), np.arange(600) % 2 == 0
    )
    assert not {"breakfast", "lunch", "dinner"} & set(discover(log).names)


@pytest.mark.parametrize("model", MODELS)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 70, 4000]), st.integers(0, 4), st.booleans()),
        min_size=1,
        max_size=60,
    )
)
def test_segments_cover_every_event_under_distinct_names(model, events):
    gaps, sensors, is_on = map(np.array, zip(*events, strict=True))
    log = EventLog(Clock(dated=True), CHANNELS, START_TIME + np.cumsum(gaps), sensors.astype(np.int32), is_on)
    discovery = discover(log, model)
    segments = discovery.segments()
    assert len(set(discovery.names)) == len(discovery.names) > segments.activities.max()
    assert segments.activities.min() >= 0
    assert segments.starts[0] == log.times[0] <= log.times[-1] < segments.ends[-1]
    assert (segments.starts < segments.ends).all()
    assert (segments.ends[:-1] == segments.starts[1:]).all()


def test_topic_model_is_deterministic_per_seed():
    log, _ = simulate_event_log()
    first, repeated, other = (discover(log, topics=6, seed=seed).activities.tolist() for seed in (1, 1, 2))
    assert first == repeated != other


@pytest.mark.parametrize(
    "options", [{"model": "x"}, {"topics": 0}, {"model": "habits", "topics": 3}, {"threshold_s": -1}]
)
def test_invalid_options_are_rejected(options):
    with pytest.raises(TeasenseError):
        discover(simulate_event_log(1)[0], **options)


def test_taught_activities_are_recognised_after_a_sensor_is_added():
    readings, true_names = simulate_home(6)
    taught_count = int(np.searchsorted(readings.times, START_TIME + 3 * 86_400))
    start_indices = np.flatnonzero(
        np.append(True, true_names[1:taught_count] != true_names[: taught_count - 1])
    )
    stop_indices = np.append(start_indices[1:], taught_count)
    with Recogniser() as recogniser:
        recogniser.begin(Clock(dated=True))
        recogniser.feed(readings[:taught_count].with_channels(CHANNELS[:2] + CHANNELS[3:]))
        spans = [
            Span(readings.times[start], readings.times[stop - 1] + 1e-4, true_names[start])
            for start, stop in zip(start_indices, stop_indices, strict=True)
        ]
        recogniser.teach([span for span in spans if span.context != "sofa"])
        decisions = recogniser.feed(readings[taught_count:])
    names = np.array(decisions.contexts)[
        np.searchsorted(decisions.times, readings.times[taught_count:], side="right") - 1
    ]
    is_taught = true_names[taught_count:] != "sofa"
    assert np.mean(names[is_taught] == true_names[taught_count:][is_taught]) > 0.95
