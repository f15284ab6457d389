import doctest
import gc
import sqlite3
import stat
import weakref
from contextlib import closing

import numpy as np
import pytest

from simulation import measure_accuracy, simulate_readings, teach_contexts
from teasense import Channel, Clock, Readings, Recogniser, Span, TeasenseError
from teasense.core.settings import MapSettings, Settings
from teasense.cues import sensors
from teasense.recognition import recogniser as recogniser_module
from teasense.storage import Profile, ProfileBusyError


@pytest.fixture
def taught_recogniser():
    with Recogniser() as recogniser:
        teach_contexts(recogniser)
        yield recogniser


def get_unscaled_prototypes(recogniser):
    scaling, learner = recogniser.learner.scaling, recogniser.learner
    columns = [learner.cues.index(cue) for cue in learner.inputs]
    return dict(
        zip(
            recogniser.contexts,
            (
                prototypes * scaling.span[columns] + scaling.low[columns]
                for prototypes in learner.get_prototypes()
            ),
            strict=True,
        )
    )


@pytest.mark.parametrize("module", [recogniser_module, sensors])
def test_docstring_examples_pass(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed


def test_untaught_context_is_unknown(taught_recogniser):
    assert measure_accuracy(taught_recogniser) > 0.9
    taught_recogniser.begin()
    assert set(taught_recogniser.feed(simulate_readings([("bed", 10)])).contexts[1:]) == {"unknown"}


def test_rescaling_preserves_unscaled_prototypes(taught_recogniser):
    before = get_unscaled_prototypes(taught_recogniser)
    span = taught_recogniser.learner.scaling.span.copy()
    taught_recogniser.feed(simulate_readings([("bed", 20)], start=45))
    assert (taught_recogniser.learner.scaling.span > 2 * span).any()
    for name, vectors in get_unscaled_prototypes(taught_recogniser).items():
        np.testing.assert_allclose(vectors, before[name], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("apply_command", "contexts"),
    [
        (lambda recogniser: recogniser.label("bed", 5, 25), ["desk", "walk", "run", "bed"]),
        (lambda recogniser: recogniser.rename("WALK", "stroll"), ["desk", "stroll", "run"]),
        (lambda recogniser: recogniser.merge("run", "walk"), ["desk", "walk"]),
        (lambda recogniser: recogniser.forget("desk"), ["walk", "run"]),
    ],
)
def test_undo_restores_prototypes(taught_recogniser, apply_command, contexts):
    before = get_unscaled_prototypes(taught_recogniser)
    apply_command(taught_recogniser)
    assert taught_recogniser.contexts == contexts
    taught_recogniser.undo()
    assert get_unscaled_prototypes(taught_recogniser).keys() == before.keys()
    for name, vectors in get_unscaled_prototypes(taught_recogniser).items():
        np.testing.assert_allclose(vectors, before[name], rtol=1e-4, atol=1e-4)


def test_relabelling_span_replaces_label(taught_recogniser):
    taught_recogniser.label("sofa", 2, 12)
    assert taught_recogniser.contexts == ["walk", "run", "sofa"]


def test_teach_is_atomic(taught_recogniser):
    with pytest.raises(TeasenseError, match="line 3: too few readings from 500 to 510"):
        taught_recogniser.teach([Span(1, 9, "sofa", 2), Span(500, 510, "sofa", 3)])
    assert len(taught_recogniser.profile.label_store.list_labels()) == 3


def test_maps_grow_to_fit_prototypes(taught_recogniser):
    for seed in range(1, 4):
        teach_contexts(taught_recogniser, ("desk", "walk", "run", "bed"), seed=seed)
    assert all(cue_map.som.rows > 10 for cue_map in taught_recogniser.learner.hierarchy.maps)
    assert measure_accuracy(taught_recogniser, ("bed", "run", "desk", "walk")) > 0.9


def test_frozen_recogniser_learns_only_labels(taught_recogniser):
    taught_recogniser.freeze()
    before = [cue_map.som.weights for cue_map in taught_recogniser.learner.hierarchy.maps]
    assert measure_accuracy(taught_recogniser) > 0.9
    assert all(
        (cue_map.som.weights == old).all()
        for cue_map, old in zip(taught_recogniser.learner.hierarchy.maps, before, strict=True)
    )
    teach_contexts(taught_recogniser, ("bed",))
    assert measure_accuracy(taught_recogniser, ("bed", "walk")) > 0.9


def test_unlabelled_clusters_can_be_taught():
    with Recogniser() as recogniser:
        recogniser.feed(simulate_readings([("desk", 40), ("walk", 30), ("bed", 20), ("desk", 10)]))
        desk, walk, bed = recogniser.clusters()
        assert (len(desk.visits), desk.context) == (2, "unknown")
        assert "dark, still" in bed.traits
        assert "moving" in walk.traits
        for cluster, name in ((desk, "desk"), (walk, "walk")):
            recogniser.teach(recogniser.cluster_spans(cluster.id, name))
        listed = [(cluster.id, cluster.context) for cluster in recogniser.clusters()]
        assert listed == [(desk.id, "desk"), (walk.id, "walk"), (bed.id, "unknown")]


def test_labels_suffice_to_rebuild_model_with_other_cues(tmp_path):
    with Recogniser(tmp_path) as recogniser:
        teach_contexts(recogniser)
        recogniser.save()
        recogniser.profile.purge()
    overlapping = MapSettings("all", ("*",), 12), MapSettings("slow", ("acc*",), memory_s=1.0)
    with Recogniser(
        tmp_path, settings=Settings(cues=("*.mean", "*.variance"), maps=overlapping)
    ) as recogniser:
        assert len(recogniser.learner.cues) == 8
        assert measure_accuracy(recogniser) > 0.9


def test_label_is_stored_before_model(tmp_path):
    recogniser = Recogniser(tmp_path)
    teach_contexts(recogniser)
    recogniser.profile.close()
    with Recogniser(tmp_path) as reopened:
        assert measure_accuracy(reopened) > 0.9


def test_corrupt_model_is_rebuilt_from_labels(tmp_path, caplog):
    with Recogniser(tmp_path) as recogniser:
        teach_contexts(recogniser)
    with Profile(tmp_path) as profile:
        profile.database.set_metadata("model", profile.database.get_metadata("model")[:-999])
    with Recogniser(tmp_path) as recogniser:
        assert measure_accuracy(recogniser) > 0.9
    assert "damaged" in caplog.text


def test_timeline_outlasts_bounded_history(tmp_path):
    with Recogniser(tmp_path) as recogniser:
        recogniser.profile.readings.limit_bytes = 2 << 20
        for start in range(0, 6000, 600):
            recogniser.feed(simulate_readings([("desk", 600)], start=start))
            recogniser.save()
        stored_bytes = recogniser.profile.database.fetch_value(
            "SELECT sum(length(data)) FROM history WHERE kind = 'readings'"
        )
        assert 0 < stored_bytes <= 2 << 20
        with pytest.raises(TeasenseError, match="older than the history"):
            recogniser.label("desk", 10, 20)
        recogniser.label("desk", 0, 6000)
        assert [(run.start, run.end) for run in recogniser.profile.timeline.iterate_runs(1)] == [(1, 6001)]


def test_dated_label_covers_earlier_recording():
    with Recogniser() as recogniser:
        for index, context in enumerate(("desk", "walk")):
            recogniser.begin(Clock(dated=True))
            recogniser.feed(simulate_readings([(context, 15)], start=1.7e9 + 100 * index))
        recogniser.teach([Span(1.7e9, 1.7e9 + 15, "desk"), recogniser.latest_span("walk")])
        assert measure_accuracy(recogniser, ("walk", "desk")) > 0.9


def test_profile_is_owner_only(tmp_path):
    with Recogniser(tmp_path / "p") as recogniser:
        teach_contexts(recogniser)
        assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in tmp_path.rglob("*"))


def test_profile_allows_one_writer(tmp_path):
    with Recogniser(tmp_path / "p") as recogniser:
        teach_contexts(recogniser)
        with pytest.raises(ProfileBusyError):
            Profile(tmp_path / "p", lock_timeout_s=0)
        with Profile(tmp_path / "p", write=False) as reader:
            assert reader.get_status()["contexts"] == ["desk", "walk", "run"]


def test_unsupported_profile_is_rejected(tmp_path):
    Profile(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "profile.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(TeasenseError, match="format 99"):
        Recogniser(tmp_path)
    (tmp_path / "profile.sqlite").write_text("not a database, but long enough to be looked at" * 9)
    with pytest.raises(TeasenseError, match="not a database"):
        Recogniser(tmp_path)


@pytest.mark.parametrize("scalar_type", [np.int64, np.int32, np.float32])
def test_numpy_scalars_are_stored_as_numbers(tmp_path, scalar_type):
    readings = simulate_readings([("desk", 20)])
    channels = [Channel(channel.name, scalar_type(50), binary=np.False_) for channel in readings.channels]
    with Recogniser(tmp_path) as recogniser:
        recogniser.feed(Readings.of(channels, readings.times, readings.values, scalar_type(20)))
        recogniser.label("desk", scalar_type(2), scalar_type(12))
    with Recogniser(tmp_path) as recogniser:
        assert (recogniser.latest_time, recogniser.profile.label_store.list_labels()[0].span) == (
            20,
            Span(2, 12, "desk"),
        )


def test_new_label_does_not_reload_existing_labels(monkeypatch):
    times = np.arange(0, 160, 0.1)
    with Recogniser() as recogniser:
        recogniser.feed(Readings.of([Channel("a", 10)], times, np.sin(times)[:, None]))
        recogniser.teach([Span(2 * n, 2 * n + 2, "one") for n in range(70)])
        loaded_labels, load_excerpts = [], recogniser.profile.label_store.load_excerpts
        monkeypatch.setattr(
            recogniser.profile.label_store,
            "load_excerpts",
            lambda label: loaded_labels.append(label) or load_excerpts(label),
        )
        for n in range(70, 75):
            recogniser.label("one", 2 * n, 2 * n + 2)
        assert not loaded_labels
        assert len(recogniser.learner.get_prototypes()[0]) == 64


def test_unknown_labeller_leaves_recogniser_unchanged(tmp_path):
    with Recogniser(tmp_path) as recogniser:
        teach_contexts(recogniser)
        with pytest.raises(TeasenseError, match="no labeller 'x'"):
            recogniser.configure(Settings(labeller="x"))
        assert measure_accuracy(recogniser) > 0.8


def test_model_is_freed_without_garbage_collection():
    with Recogniser() as recogniser:
        teach_contexts(recogniser)
    learner = weakref.ref(recogniser.learner)
    gc.disable()
    try:
        del recogniser
        assert learner() is None
    finally:
        gc.enable()
