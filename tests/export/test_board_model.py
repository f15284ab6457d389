"""A model built from a learner makes the board's code decide as the frozen host does."""

import io
import struct
import zlib
from array import array
from dataclasses import replace

import numpy as np
import pytest
from tools.onboard.playback import (
    compute_host_windows,
    decide_on_board,
    decide_on_host,
    iterate_board_windows,
    load_case,
)
from tools.onboard.simulated import (
    HELLO,
    clip_samples,
    create_frozen_learner,
    simulate_activity,
    simulate_extremes,
)

from teasense import TeasenseError
from teasense.core.settings import Settings, Transition
from teasense.export import build_model
from teasense.learning.supervisor import MarkovSupervisor
from teasense.protocol.board_cues import create_firmware_cues
from teasense_board.model import HEADER, SPARE_CONTEXTS, ModelError
from teasense_board.recogniser import MAX_TAUGHT, Recogniser


@pytest.fixture(scope="module")
def model():
    return build_model(create_frozen_learner(), HELLO).data


def load_recogniser(data, hello=HELLO):
    return Recogniser(io.BytesIO(data), create_firmware_cues(hello))


def compute_cue_vectors(samples):
    return [
        array("H", cues.values) for cues in iterate_board_windows(create_firmware_cues(HELLO), HELLO, samples)
    ]


def simulate_activities(*activity_indices):
    return np.vstack([simulate_activity(index, 3, seed=1) for index in activity_indices])


def rename_channels(*names):
    channels = [replace(channel, name=name) for channel, name in zip(HELLO.channels, names, strict=True)]
    return replace(HELLO, channels=tuple(channels))


@pytest.mark.parametrize("person_id", ["01", "04"])
def test_real_recording_decisions_match_host(shared_data, person_id):
    subject = load_case(shared_data / "waist" / person_id)
    contexts = decide_on_board(
        build_model(subject.learner, subject.hello).data, subject.hello, subject.samples
    )
    assert np.mean(np.array(contexts) == decide_on_host(subject)) >= 0.98


@pytest.mark.usefixtures("overflow_checks")
class TestIn32Bits:
    def test_decisions_match_host_across_transitions(self, model):
        blend = np.linspace(0, 1, 2000)[:, None]
        fading = clip_samples(simulate_activity(1, 20, 1) * (1 - blend) + simulate_activity(2, 20, 1) * blend)
        samples = np.vstack([simulate_activities(1, 2, 9, 3, 4), fading, *map(simulate_extremes, range(10))])
        samples[900:1200, 6] = samples[1200:1500, :3] = 0xFFFF
        host, board = (
            create_frozen_learner().decide(compute_host_windows(HELLO, samples)),
            load_recogniser(model),
        )
        board.supervisor.frozen = True
        contexts, percents = zip(
            *((board.decide(vector), board.confidence) for vector in compute_cue_vectors(samples)),
            strict=True,
        )
        assert list(contexts) == host.contexts
        assert {"unknown", "activity 3", "activity 4"} < set(contexts)
        assert np.abs(percents - 100 * host.confidences).max() < 2

    def test_extreme_vectors_do_not_overflow(self, model):
        board, size = load_recogniser(model), len(create_firmware_cues(HELLO).values)
        board.teach("new", array("H", [0, 65535, 65534] * size)[:size])
        for row in np.random.default_rng(0).choice([0, 512, 30000, 65534, 65535], (20, size)).tolist():
            assert board.decide(array("H", row)) in board.names
        assert board.decide(array("H", [65535] * size), after_gap=True) == "unknown"

    def test_supervisor_adaptation_matches_host(self):
        learner = create_frozen_learner(
            3, settings=Settings(transitions=(Transition("activity 1", "activity 2", 20),))
        )
        board = load_recogniser(build_model(learner, HELLO).data).supervisor
        host = MarkovSupervisor(learner.supervisor.context_ids, learner.supervisor.priors)
        rng = np.random.default_rng(0)
        votes = rng.random((600, 4)) ** 7 + 0.3 * np.eye(4)[np.arange(600) // 5 % 4]
        votes = (votes / votes.max(axis=1, keepdims=True) * 16384).round()
        expected, _ = host.filter_votes(votes / 16384, np.ones(600))
        assert np.mean([board.filter_votes(row, 4) for row in votes.astype(int).tolist()] == expected) > 0.99
        counts = np.array(board.counts).reshape(4 + SPARE_CONTEXTS, -1)[:4, :4] / 256
        assert host.counts.max() > 10
        assert np.abs(counts - host.counts).max() < 1


def test_context_taught_on_board_is_recognised(model):
    board = load_recogniser(model)
    assert [board.decide(vector) for vector in compute_cue_vectors(simulate_activities(9))][-1] == "unknown"
    for vector in compute_cue_vectors(simulate_activity(9, MAX_TAUGHT + 2)):
        board.teach("Juggling", vector)
    assert [board.decide(vector) for vector in compute_cue_vectors(simulate_activities(1, 9))][2::3] == [
        "activity 1",
        "Juggling",
    ]
    for index in range(SPARE_CONTEXTS - 1):
        board.teach(f"other {index}", vector)
    board.teach("juggling", vector)
    with pytest.raises(ValueError, match="no room"):
        board.teach("one too many", vector)


def test_corrupt_model_is_rejected(model):
    for offset in [*range(50), *range(50, len(model), 211), len(model) - 1]:
        for damaged in (model[:offset], model[:offset] + bytes([model[offset] ^ 4]) + model[offset + 1 :]):
            with pytest.raises(ModelError, match=r"damaged|not a teasense model"):
                load_recogniser(damaged)


def test_inconsistent_model_with_valid_crc_is_rejected(model):
    names_offset = struct.calcsize(HEADER) + 8 * len(HELLO.channels)
    table_offset = names_offset + struct.unpack_from(HEADER, model)[5]
    counts, fractions, inputs = (
        (10, 12, 14),
        range(30, 40, 2),
        [table_offset + 2 * field for field in (0, 1, 4, 5, 6)],
    )
    bodies = [
        model[:offset] + b"\xff\xff" + model[offset + 2 : -4]
        for offset in (*counts, *fractions, names_offset, *inputs)
    ]
    for body in bodies + [model[:end] for end in range(struct.calcsize(HEADER), len(model) - 4, 97)]:
        with pytest.raises(ModelError, match="do not fit"):
            load_recogniser(body + struct.pack("<I", zlib.crc32(body)))


def test_incompatible_model_is_rejected(model):
    with pytest.raises(ModelError, match="other channels"):
        load_recogniser(model, rename_channels(*"abcdefgh"))
    with pytest.raises(ModelError, match="another scale of acc_x"):
        load_recogniser(model, replace(HELLO, scales=(2 * HELLO.scales[0], *HELLO.scales[1:])))
    newer_model = model[:4] + b"\x03" + model[5:-4]
    with pytest.raises(ModelError, match="newer firmware"):
        load_recogniser(newer_model + struct.pack("<I", zlib.crc32(newer_model)))


@pytest.mark.parametrize("budget_bytes", [1000, 3000, 10000])
def test_large_model_is_reduced_to_budget(budget_bytes):
    built = build_model(
        create_frozen_learner(seconds=40),
        HELLO,
        budget_bytes,
        [compute_host_windows(HELLO, simulate_activities(1, 2, 3, 4, 5, 6))],
    )
    assert 0.8 * budget_bytes < len(built.data) <= budget_bytes
    assert "reduced" in built.notes[0]
    assert built.checked_window_count == 18
    assert built.agreement > 0.8


def test_unsupported_features_are_reported():
    hello = rename_channels("acc_x", "acc_y", "acc_z", *"abcde")
    built = build_model(create_frozen_learner(settings=Settings(labeller="rbf")), hello)
    assert [note.split()[2] for note in built.notes] == ["lacks", "uses"]
    assert decide_on_board(built.data, hello, simulate_activities(2, 5))[2::3] == ["activity 2", "activity 5"]


def test_impossible_build_is_rejected():
    learner = create_frozen_learner(2)
    with pytest.raises(TeasenseError, match="no channel in common"):
        build_model(learner, rename_channels(*"abcdefgh"))
    hello_in_g = replace(HELLO, channels=tuple(replace(channel, unit="g") for channel in HELLO.channels))
    with pytest.raises(TeasenseError, match="is in g, but the profile learned it in m/s2"):
        build_model(learner, hello_in_g, known_channels=[["acc_x", "m/s2"]])
    with pytest.raises(TeasenseError, match="do not fit"):
        build_model(learner, HELLO, 100)
    with pytest.raises(TeasenseError, match="no context"):
        build_model(create_frozen_learner(0), HELLO)


def test_build_does_not_modify_learner():
    learner, windows = create_frozen_learner(), compute_host_windows(HELLO, simulate_activities(1, 2))
    learner.frozen = False
    before = build_model(learner, HELLO).data
    build_model(learner, HELLO, windows=[windows])
    assert not learner.frozen
    assert build_model(learner, HELLO).data == before
