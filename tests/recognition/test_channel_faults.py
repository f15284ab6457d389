import numpy as np
import pytest

from simulation import (
    CHANNEL_NAMES,
    RATE_HZ,
    feed_all,
    measure_accuracy,
    replace_readings,
    run_teasense,
    simulate_readings,
    split_blocks,
    teach_contexts,
    write_csv,
)
from teasense import Channel, Readings, Recogniser, TeasenseError

LIGHT = CHANNEL_NAMES.index("light")
NO_FAULT = {"dead_channels": [], "stuck_channels": []}


def simulate_lamp(seed=0):
    """15 s at a lit desk, 15 s at a dark one, and 15 s of walking."""
    readings = simulate_readings([("desk", 30), ("walk", 15)], seed=seed)
    values = readings.values.copy()
    values[15 * RATE_HZ : 30 * RATE_HZ, LIGHT] -= 250
    return replace_readings(readings, values=values)


def teach_lamp(recogniser):
    recogniser.feed(simulate_lamp())
    for index, name in enumerate(("lit", "dark", "walk")):
        recogniser.label(name, 15 * index + 2, 15 * index + 12)
    recogniser.begin()


def break_channels(readings, columns, fault, start_s=5):
    values, row = readings.values.copy(), start_s * RATE_HZ
    values[row:, columns] = {"dead": np.nan, "stuck": values[row, columns]}[fault]
    return replace_readings(readings, values=values)


def rename_channels(readings, names):
    return Readings.of([Channel(name, RATE_HZ) for name in names], readings.times, readings.values)


@pytest.fixture
def recogniser():
    with Recogniser() as opened:
        yield opened


def test_source_without_required_channels_is_rejected(recogniser):
    teach_contexts(recogniser)
    recogniser.begin()
    with pytest.raises(TeasenseError, match=r"depend on: acc_x, acc_z\. .*--map-channel.*--without-channel"):
        recogniser.feed(rename_channels(simulate_readings([("walk", 5)]), ("ax", "acc_y", "az", "light")))


def test_source_without_irrelevant_channel_is_accepted(recogniser):
    teach_contexts(recogniser, names=(*CHANNEL_NAMES, "hum"))
    assert measure_accuracy(recogniser) > 0.9


def test_channel_map_restores_renamed_channels():
    with Recogniser(channel_map={"AX": "acc_x", "az": "acc_z"}) as recogniser:
        teach_contexts(recogniser)
        recogniser.begin()
        readings = rename_channels(simulate_readings([("walk", 5)]), ("ax", "acc_y", "az", "light"))
        assert set(recogniser.feed(readings).contexts) == {"walk"}


def test_omitted_channel_makes_only_dependent_contexts_unknown():
    with Recogniser(without_channels=["light"]) as recogniser:
        teach_lamp(recogniser)
        contexts = recogniser.feed(
            simulate_readings([("desk", 10), ("walk", 10)], names=CHANNEL_NAMES[:3])
        ).contexts
        assert (set(contexts[:10]), set(contexts[12:])) == ({"unknown"}, {"walk"})


@pytest.mark.parametrize("fault", ["dead", "stuck"])
def test_faulty_channel_makes_only_dependent_contexts_unknown(recogniser, fault):
    teach_lamp(recogniser)
    contexts = recogniser.feed(break_channels(simulate_lamp(seed=1), [LIGHT], fault)).contexts
    assert (set(contexts[:5]), set(contexts[7:30]), set(contexts[32:])) == ({"lit"}, {"unknown"}, {"walk"})
    assert recogniser.get_channel_status() == NO_FAULT | {f"{fault}_channels": ["light"]}


def test_channel_removed_in_mid_stream_is_reported_dead(recogniser):
    teach_lamp(recogniser)
    recogniser.feed(simulate_readings([("desk", 5)]))
    assert set(
        recogniser.feed(simulate_readings([("desk", 5)], start=5, names=CHANNEL_NAMES[:3])).contexts
    ) == {"unknown"}
    assert recogniser.get_channel_status()["dead_channels"] == ["light"]


@pytest.mark.parametrize("fault", ["dead", "stuck"])
def test_context_ends_when_all_channels_fail(recogniser, fault):
    teach_contexts(recogniser)
    recogniser.begin()
    decisions = recogniser.feed(break_channels(simulate_readings([("desk", 30)]), slice(None), fault))
    assert {decision.context for decision in decisions if decision.time > 7} <= {"unknown"}
    assert recogniser.latest.context == "unknown"
    assert recogniser.get_channel_status()[f"{fault}_channels"] == list(CHANNEL_NAMES)
    assert recogniser.clusters()


@pytest.mark.parametrize("fault", ["dead", "stuck"])
def test_recognition_resumes_after_fault(recogniser, fault):
    teach_contexts(recogniser)
    recogniser.begin()
    recogniser.feed(break_channels(simulate_readings([("desk", 30)]), slice(None), fault))
    assert set(recogniser.feed(simulate_readings([("walk", 10)], start=30)).contexts[1:]) == {"walk"}
    assert recogniser.get_channel_status() == NO_FAULT


def test_channel_constant_in_a_label_is_not_stuck(recogniser):
    def simulate_switch(seconds):
        readings = simulate_readings([("desk", 2 * seconds)])
        values = readings.values.copy()
        values[:, LIGHT] = np.where(readings.times < seconds, 1, 3)
        return replace_readings(readings, values=values)

    recogniser.feed(simulate_switch(15))
    recogniser.label("off", 2, 12), recogniser.label("on", 17, 27)
    recogniser.begin()
    contexts = recogniser.feed(simulate_switch(200)).contexts
    assert (set(contexts[:200]), set(contexts[202:])) == ({"off"}, {"on"})
    assert recogniser.get_channel_status() == NO_FAULT


@pytest.mark.parametrize(("start_s", "expected"), [(0, []), (20, ["acc_x"])])
def test_unlabelled_channel_is_stuck_only_if_it_varied(recogniser, start_s, expected):
    recogniser.feed(break_channels(simulate_readings([("desk", 90)]), [0], "stuck", start_s))
    assert recogniser.get_channel_status()["stuck_channels"] == expected


def test_frozen_slow_logger_is_unknown(recogniser):
    channels, times = [Channel("co2", 1 / 30), Channel("humidity", 1 / 30)], np.arange(200) * 30.0
    values = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[400, 30], [900, 50]], 100, axis=0)
    values[150:] = values[150]
    recogniser.feed(Readings.of(channels, times[:140], values[:140]))
    recogniser.label("empty", 0, 2900), recogniser.label("occupied", 3000, 4100)
    contexts = recogniser.feed(Readings.of(channels, times[140:], values[140:])).contexts
    assert (contexts[5], contexts[-1]) == ("occupied", "unknown")


@pytest.mark.parametrize("fault", ["dead", "stuck"])
@pytest.mark.parametrize("columns", [[LIGHT], slice(None)])
def test_fault_decisions_are_independent_of_block_boundaries(tmp_path, fault, columns):
    readings = break_channels(simulate_lamp(seed=1), columns, fault)
    with Recogniser() as whole:
        teach_lamp(whole)
        expected = feed_all(whole, [readings])
    with Recogniser(tmp_path) as recogniser:
        teach_lamp(recogniser)
        actual = feed_all(recogniser, [readings[:320]])
    with Recogniser(tmp_path) as recogniser:
        cuts = np.random.default_rng(0).integers(320, len(readings), 80).tolist()
        actual += feed_all(recogniser, list(split_blocks(readings, [320, *cuts]))[1:])
    assert actual == expected


def test_flush_returns_last_window_once(recogniser):
    readings = simulate_readings([("desk", 3)])[:]
    assert len(recogniser.flush()) == 0
    assert recogniser.feed(readings).times.tolist() == [1, 2]
    assert [recogniser.flush().times.tolist() for _ in range(2)] == [[3], []]


def test_replay_options_map_or_waive_channels(tmp_path):
    with Recogniser(tmp_path / "profile") as recogniser:
        teach_lamp(recogniser)
    path = write_csv(
        tmp_path / "a.csv", rename_channels(simulate_readings([("desk", 5)]), (*CHANNEL_NAMES[:3], "lux"))
    )
    replay = "replay", path, "--profile", tmp_path / "profile"
    assert "depend on: light." in run_teasense(*replay, expected_status=1).stderr
    assert run_teasense(*replay, "--map-channel", "lux=light").stdout.count(",lit,") == 5
    assert run_teasense(*replay, "--without-channel", "light").stdout.count(",unknown,") == 5


def test_resting_quantised_slow_channel_is_not_stuck(recogniser):
    channels, times = [Channel("co2", 1 / 30), Channel("temperature", 1 / 30)], np.arange(400) * 30.0
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(400, 5, 400), 21 + 0.5 * rng.integers(2, size=400)])
    values[100:, 1] = 21
    recogniser.feed(Readings.of(channels, times[:100], values[:100]))
    recogniser.label("empty", 0, 2900)
    assert recogniser.feed(Readings.of(channels, times[100:], values[100:])).contexts[-1] == "empty"
    assert recogniser.get_channel_status() == NO_FAULT
