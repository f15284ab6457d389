"""The firmware's novelty score is the frozen host's, and does not override labels given on the board."""

import io
import struct
import zlib
from array import array
from dataclasses import replace

import numpy as np
import pytest
from tools.onboard.playback import compute_host_windows, create_hello, iterate_board_windows
from tools.onboard.simulated import clip_samples

from teasense.core.labels import Context
from teasense.core.settings import Settings
from teasense.export import build_model
from teasense.learning.learner import Learner
from teasense.learning.parameters import DEFAULT_PARAMETERS
from teasense.protocol.board_cues import create_firmware_cues
from teasense_board.model import Model, ModelError
from teasense_board.recogniser import Recogniser

pytestmark = pytest.mark.usefixtures("overflow_checks")

RATE_HZ = 50
FAN = create_hello(["acc_x", "acc_y", "acc_z"], RATE_HZ, [1 / 8192] * 3, [-4] * 3)
ROOM = create_hello(["light"], RATE_HZ, [0.1], [0])
SLOW_ROOM = create_hello(["humidity"], RATE_HZ, [0.1], [0], RATE_HZ)


def simulate_fan(amplitude, seconds, shift_g=0, seed=1):
    vibration = amplitude * np.sin(np.arange(seconds * RATE_HZ)[:, None] * 0.4 * np.pi + np.arange(3))
    noise = np.random.default_rng(seed).normal(0, 10, vibration.shape)
    return clip_samples(32768 + 8192 * np.array([0.1 + shift_g, 0.2, 0.97]) + vibration + noise)


def simulate_room(level, seconds, deviation=0, seed=1):
    return clip_samples(np.random.default_rng(seed).normal(level, deviation, (seconds * RATE_HZ, 1)))


def create_pair(hello, *examples, settings=None, parameters=DEFAULT_PARAMETERS):
    """Return a frozen learner whose contexts are `0`, `1` and so on, and the firmware with its model."""
    learner, blocks = Learner(settings, parameters), [compute_host_windows(hello, rows) for rows in examples]
    for windows in blocks:
        learner.decide(windows)
    contexts = [Context(index + 1, str(index), 1) for index in range(len(blocks))]
    learner.fit_contexts(contexts, lambda context: [blocks[context.id - 1]])
    learner.frozen = True
    board = Recogniser(io.BytesIO(build_model(learner, hello).data), create_firmware_cues(hello))
    board.supervisor.frozen = True
    return learner, board


def compute_vectors(hello, samples):
    return [
        array("H", cues.values) for cues in iterate_board_windows(create_firmware_cues(hello), hello, samples)
    ]


def decide_all(board, hello, samples):
    return [board.decide(vector) for vector in compute_vectors(hello, samples)]


def assert_agreement(learner, board, hello, *parts):
    """Return the contexts, after checking them and the confidences against the host's."""
    expected = learner.decide(compute_host_windows(hello, np.vstack(parts)))
    decisions = [
        (board.decide(vector), board.confidence) for vector in compute_vectors(hello, np.vstack(parts))
    ]
    contexts, confidences = map(list, zip(*decisions, strict=True))
    assert contexts == expected.contexts
    assert confidences == pytest.approx(100 * expected.confidences, abs=2)
    return contexts


@pytest.mark.parametrize("amplitudes", [(800,), (800, 1600)])
def test_a_stopped_fan_is_unknown_from_its_second_window(amplitudes):
    pair = create_pair(FAN, *(simulate_fan(amplitude, 10, seed=0) for amplitude in amplitudes))
    contexts = assert_agreement(*pair, FAN, simulate_fan(800, 3), simulate_fan(0, 3), simulate_fan(800, 2))
    assert contexts == ["0"] * 4 + ["unknown"] * 2 + ["0"] * 2


def test_a_small_tilt_of_a_rigid_mount_is_unknown():
    pair = create_pair(FAN, simulate_fan(800, 10, seed=0))
    contexts = assert_agreement(*pair, FAN, simulate_fan(800, 3, 0.005), simulate_fan(800, 3, 0.03))
    assert contexts[2::3] == ["0", "unknown"]


@pytest.mark.parametrize(
    ("hello", "taught", "other"),
    [(ROOM, (3000, 5), (40, 2)), (ROOM, (0, 0), (3000, 5)), (SLOW_ROOM, (400, 0), (700, 0))],
    ids=["lit", "dark", "slow"],
)
def test_another_level_than_that_of_the_only_context_is_unknown(hello, taught, other):
    pair = create_pair(hello, simulate_room(taught[0], 10, taught[1], seed=0))
    parts = (simulate_room(level, 3, deviation) for level, deviation in (taught, other, taught))
    assert assert_agreement(*pair, hello, *parts)[2::3] == ["0", "unknown", "0"]


def test_the_rounding_of_a_small_mean_is_not_novel():
    hello = create_hello(["pressure"], RATE_HZ, [0.1], [0])
    _, board = create_pair(hello, simulate_room(2.5, 10, 0.4, seed=0))
    assert set(decide_all(board, hello, simulate_room(2.5, 10, 0.4))) == {"0"}


def test_the_threshold_and_the_filter_are_the_learners():
    parameters = replace(DEFAULT_PARAMETERS, novelty=replace(DEFAULT_PARAMETERS.novelty, rise_rate=0.1))
    example, settings = simulate_fan(800, 10, seed=0), Settings(novelty_threshold=8)
    pair = create_pair(FAN, example, settings=settings, parameters=parameters)
    parts = simulate_fan(800, 8, 0.02), simulate_fan(800, 1), simulate_fan(800, 8, 0.1)
    assert assert_agreement(*pair, FAN, *parts).index("unknown") == 15


def test_the_first_window_after_a_gap_is_not_filtered():
    _, board = create_pair(FAN, simulate_fan(800, 10, seed=0))
    assert decide_all(board, FAN, simulate_fan(800, 2)) == ["0"] * 2
    assert board.decide(compute_vectors(FAN, simulate_fan(0, 1))[0], after_gap=True) == "unknown"


@pytest.mark.parametrize("name", ["0", "new"])
@pytest.mark.parametrize(("amplitude", "shift_g"), [(0, 0), (800, 0.03)], ids=["stopped", "tilted"])
def test_a_label_given_on_the_board_is_not_novel(name, amplitude, shift_g):
    _, board = create_pair(FAN, simulate_fan(800, 10, seed=0))
    assert decide_all(board, FAN, simulate_fan(amplitude, 3, shift_g))[-1] == "unknown"
    for vector in compute_vectors(FAN, simulate_fan(amplitude, 5, shift_g, seed=2)):
        board.teach(name, vector)
    assert set(decide_all(board, FAN, simulate_fan(amplitude, 8, shift_g))[2:]) == {name}
    assert decide_all(board, FAN, simulate_fan(800, 3))[-1] == "0"


def test_a_label_that_repeats_a_pushed_context_keeps_its_novelty_score():
    _, board = create_pair(FAN, simulate_fan(800, 10, seed=0))
    for vector in compute_vectors(FAN, simulate_fan(800, 5, seed=2)):
        board.teach("0", vector)
    assert decide_all(board, FAN, simulate_fan(800, 3, 0.03))[-1] == "unknown"


@pytest.mark.parametrize("step_count", range(5))
def test_a_label_during_a_decision_does_not_change_it(step_count):
    _, board = create_pair(FAN, simulate_fan(800, 10, seed=0), simulate_fan(1600, 10, seed=0))
    board.start_decision(compute_vectors(FAN, simulate_fan(1600, 1))[0])
    for _ in range(step_count):
        assert not board.run_step()
    board.teach("0", compute_vectors(FAN, simulate_fan(800, 1))[0])
    while not board.run_step():
        pass
    assert board.context == "1"


@pytest.mark.parametrize(
    ("offset", "value"),
    [(-18, 0xFFFF), (-16, 0), (-14, 4097), (-10, 4097), (-2, 0xFFFF), (0, 0xFFFF), (14, 65)],
    ids=["inputs", "neighbours", "rise rate", "confidence factor", "threshold", "slot", "step"],
)
def test_a_score_field_out_of_range_is_refused(offset, value):
    cues, file = create_firmware_cues(FAN), create_pair(FAN, simulate_fan(800, 10))[1].file
    body = bytearray(file.getvalue()[:-4])
    struct.pack_into("<H", body, Model(file, cues).score_offset + offset, value)
    with pytest.raises(ModelError, match="do not fit"):
        Model(io.BytesIO(body + struct.pack("<I", zlib.crc32(body))), cues)
