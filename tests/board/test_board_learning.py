"""A board that is taught by its own labels, with no host and no pushed model."""

import io
import random
from array import array

import pytest
from tools.onboard.playback import create_hello
from tools.onboard.simulated import HELLO, create_frozen_learner

from board_examples import SceneBoard, SceneBoardPort, teach_scenes
from teasense import Recogniser
from teasense.cues.sensors import LIGHT_PATTERN
from teasense.device import push
from teasense.export import build_model
from teasense.learning.parameters import DEFAULT_PARAMETERS
from teasense.protocol.board_cues import BoardCues, create_firmware_cues
from teasense.protocol.link import Link
from teasense.transport.board_commands import BoardCommandClient
from teasense_board import add_label, cue_statistics, metrics, recogniser, training
from teasense_board.app_task import AppTask
from teasense_board.model import Model
from teasense_board.storage import MAX_LABELS

SCENES = ("still", "walking", "dark")


@pytest.fixture
def flash_directory(tmp_path):
    return tmp_path / "flash"


@pytest.fixture
def desk(flash_directory):
    desk = SceneBoard(flash_directory)
    for scene in SCENES:
        desk.run_scene(scene)
        assert desk.send_command(f"label {scene}") == f"ok label: named the last 5 s {scene}"
    return desk


def recognise_scenes(desk, scenes=SCENES):
    contexts = []
    for scene in scenes:
        desk.run_scene(scene, 5)
        contexts.append(desk.context_changes[-1])
    return tuple(contexts)


def test_label_takes_effect_before_the_next_window(flash_directory):
    desk = SceneBoard(flash_directory)
    for scene in SCENES:
        desk.run_scene(scene)
        desk.send_command(f"label {scene}")
        assert desk.context_changes[-1] == scene


def test_contexts_are_recognised_after_power_loss(desk, flash_directory):
    assert recognise_scenes(SceneBoard(flash_directory)) == SCENES


def test_untaught_scene_is_unknown(desk):
    assert recognise_scenes(desk, ["shaken", "still"]) == ("unknown", "still")


def test_single_context_rejects_other_scenes(flash_directory):
    desk = SceneBoard(flash_directory)
    desk.run_scene("walking")
    desk.send_command("label walking")
    assert recognise_scenes(desk, ["still", "walking"]) == ("unknown", "walking")


def test_collected_labels_stay_in_effect_until_a_push(desk, flash_directory, tmp_path):
    with Recogniser(profile := tmp_path / "profile") as host:
        teach_scenes(host, SceneBoard(), ["shaken"])
    client = BoardCommandClient(SceneBoardPort(desk), "desk")
    push.collect_labels(client, profile)
    assert desk.send_command("labels") == "ok labels: none"
    assert recognise_scenes(SceneBoard(flash_directory)) == SCENES

    push.send_model(client, push.build_profile_model(client.perform_handshake(), profile)[0].data)
    assert [path.name for path in flash_directory.iterdir()] == ["model.bin"]
    assert recognise_scenes(desk, [*SCENES, "shaken"]) == (*SCENES, "shaken")


def test_collected_label_makes_room_for_a_new_one(flash_directory):
    desk = SceneBoard(flash_directory)
    desk.run_scene("still")
    for _ in range(MAX_LABELS + 2):
        assert desk.send_command("label still").startswith("ok")
        desk.send_command(f"drop {desk.board.storage.labels[0]}")
    assert min(path.name for path in flash_directory.iterdir()).startswith("collected-0003")


def test_forgotten_context_is_not_recognised(desk, flash_directory):
    assert desk.send_command("forget Walking") == "ok forget: labels deleted: 1"
    assert desk.send_command("forget walking") == "error: the board has no label named walking"
    for board in (desk, SceneBoard(flash_directory)):
        assert recognise_scenes(board) == ("still", "unknown", "dark")


def test_forgetting_the_last_context_gives_unknown(desk):
    for scene in SCENES:
        desk.send_command(f"forget {scene}")
    assert desk.context_changes[-1] == "unknown"


def test_damaged_label_is_skipped(desk, flash_directory):
    path = min(flash_directory.iterdir())
    path.write_bytes(path.read_bytes()[:-3])
    rebooted = SceneBoard(flash_directory)
    assert rebooted.send_command("contexts").endswith("ok contexts: unknown, walking, dark")
    assert rebooted.send_command("status").endswith("has no effect here: it is damaged")


def test_bouncing_button_adds_one_label(flash_directory):
    desk = SceneBoard(flash_directory)
    desk.run_scene("walking")
    AppTask(desk.board, None)
    for _ in range(4):
        add_label("walking")
        desk.run_for(0.2)
    assert (len(desk.board.storage.labels), desk.context_changes) == (1, ["walking"])


def test_app_adds_label_during_a_stream(flash_directory):
    desk, link = SceneBoard(flash_directory), Link()
    AppTask(desk.board, None)
    desk.stream_scene("walking", 6, link)
    add_label("walking")
    desk.stream_scene("walking", 2, link)
    assert (desk.context_changes, link.replies[-1]) == (["walking"], "ok stream: labels wait")


@pytest.mark.parametrize("name", ["", "unknown", "a\x03b"])
def test_invalid_app_label_is_reported(desk, name):
    AppTask(desk.board, None)
    add_label(name)
    assert desk.exchange_bytes(b"").startswith(b"note: add_label failed: ")
    assert len(desk.board.storage.labels) == len(SCENES)


def test_app_is_told_only_when_unknown_lasts(desk):
    durations_s = []
    AppTask(desk.board, durations_s.append)
    desk.run_scene("shaken", 3)
    desk.run_scene("still", 10)
    assert not durations_s
    desk.run_scene("shaken", 9)
    assert durations_s[:3] == [5, 6, 7]
    add_label("shaken")
    call_count = len(durations_s)
    desk.run_scene("shaken", 9)
    assert len(durations_s) == call_count


MIXED_HELLO = create_hello(
    ["acc_x", "acc_y", "acc_z", "lux", "pressure", "co"], 100, [0.001] * 6, [-30] * 6, 1, 1, 1, 2, 50, 100
)


@pytest.mark.parametrize("hello", [HELLO, MIXED_HELLO])
def test_cue_weights_match_host(hello):
    host = BoardCues(hello)
    assert {
        cue.slot: (cue.kind, cue.weight) for cue in cue_statistics.list_cues(create_firmware_cues(hello))
    } == {
        slot: (cue.kind, cue.weight) for slot, cue in zip(host.slots.tolist(), host.layout.cues, strict=True)
    }


def test_parameters_match_host():
    pushed = Model(io.BytesIO(build_model(create_frozen_learner(2), HELLO).data), create_firmware_cues(HELLO))
    assert (pushed.vote_exponent, pushed.novelty_penalty) == (
        training.VOTE_EXPONENT,
        training.NOVELTY_PENALTY,
    )
    assert (pushed.markov_parameters, pushed.score_parameters) == (
        training.MARKOV_PARAMETERS,
        training.SCORE_PARAMETERS,
    )
    assert dict(DEFAULT_PARAMETERS.novelty.tolerances) == metrics.TOLERANCES
    assert "|".join(cue_statistics.LIGHT_WORDS) == LIGHT_PATTERN.pattern


@pytest.mark.parametrize("hello", [HELLO, MIXED_HELLO])
def test_extreme_labels_give_a_valid_model(hello):
    rng, cues = random.Random(0), create_firmware_cues(hello)
    for _ in range(30):
        levels = rng.sample([0, 1, 512, 513, 30000, 65534, 65535], rng.randint(2, 4))
        names = [f"context {index}" for index in range(rng.randint(1, 3))]
        examples = [
            array("H", rng.choices(levels, k=rng.choice([3, 5, 40]) * len(cues.values))) for _ in names
        ]
        model = recogniser.Recogniser(training.fit_model(cues, names, examples), cues)
        assert model.decide(examples[-1][: len(cues.values)]) in model.names
