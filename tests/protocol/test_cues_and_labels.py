import json

import numpy as np
import pytest

from board_examples import SceneBoard, SceneBoardPort, teach_scenes
from teasense import Recogniser, TeasenseError
from teasense.api import Operations
from teasense.core.clock import Clock
from teasense.core.decisions import Decisions
from teasense.core.settings import Settings
from teasense.cues import create_extractor
from teasense.protocol import label_transfer
from teasense.protocol.board_cues import BoardCues
from teasense.protocol.cue_frames import parse_label
from teasense.protocol.hello import MAX_FACTOR, parse_hello
from teasense.protocol.link import CUES_COMMAND, REJECTED_CUES, STREAM_COMMAND, Link
from teasense.sources.serial_board import StreamSession


def feed_blocks(recogniser, blocks):
    return Decisions.concatenate([recogniser.feed(readings) for readings in blocks])


def extract_windows(command, seconds=6):
    blocks = SceneBoard().stream_scene("walking", seconds, Link(), command)
    return create_extractor(blocks[0].channels, Clock()).feed(blocks[0])


def create_labelled_desk(flash_directory, *scenes, **board_options):
    desk = SceneBoard(flash_directory, **board_options)
    for scene in scenes:
        desk.run_scene(scene)
        assert desk.send_command(f"label {scene}").startswith("ok")
    return desk


def test_board_cues_match_host_cues():
    raw, precomputed = extract_windows(STREAM_COMMAND), extract_windows(CUES_COMMAND)
    assert precomputed.layout == raw.layout
    np.testing.assert_allclose(precomputed.times, raw.times)
    np.testing.assert_array_equal(precomputed.elapsed_s, raw.elapsed_s)
    np.testing.assert_allclose(precomputed.values, raw.values, rtol=0.01, atol=0.005)


@pytest.mark.parametrize("commands", [(STREAM_COMMAND, CUES_COMMAND), (CUES_COMMAND, STREAM_COMMAND)])
@pytest.mark.parametrize(
    "settings",
    [Settings(), Settings(renames=(("light", "lux"), ("acc_x", "Acc_X"))), Settings(channels=("acc_*",))],
)
def test_labels_transfer_between_sample_mode_and_cue_mode(tmp_path, commands, settings):
    desk = SceneBoard()
    with Recogniser(tmp_path, settings=settings) as recogniser:
        link = teach_scenes(recogniser, desk, ("still", "walking", "dark"), commands[0])
        cues = recogniser.learner.cues
    with Recogniser(tmp_path) as recogniser:
        for scene in ("walking", "still", "dark"):
            contexts = feed_blocks(recogniser, desk.stream_scene(scene, 8, link, commands[1])).contexts
            assert set(contexts[-4:]) == {scene}
        assert recogniser.learner.cues == cues
        assert np.isfinite(next(recogniser.profile.cues.read_backwards(1)).values).all()
    assert not link.skipped.counts


def test_mode_switches_decode_independently_of_batching():
    desk = SceneBoard()
    reads = [read for command in (STREAM_COMMAND, CUES_COMMAND) * 2 for read in desk.run_for(3, command)]
    link = Link()
    batch_blocks, individual_blocks = (
        Link().receive_reads(reads),
        [block for read in reads for block in link.receive(*read)],
    )
    times = np.concatenate([block.times for block in batch_blocks])
    np.testing.assert_array_equal(times, np.concatenate([block.times for block in individual_blocks]))
    assert [block.channels[-1].cue for block in batch_blocks] == [False, True] * 2
    assert (np.diff(times) > 0).all()


@pytest.mark.parametrize("scale", [1e19, MAX_FACTOR, -MAX_FACTOR])
def test_float32_overflow_affects_only_its_own_cue(scale):
    channels = [{"name": f"acc_{axis}", "scale": scale} for axis in "xyz"]
    board = BoardCues(parse_hello(json.dumps({"protocol": 1, "tick_hz": 50, "channels": channels}).encode()))
    values = board.decode(np.full(board.size, 60_000))[0]
    values_by_name = dict(zip((cue.name for cue in board.layout.cues), values, strict=True))
    assert np.isnan(values_by_name["acc_x.variance"])
    assert np.isfinite(values_by_name["acc_x.mean"])
    assert not np.isinf(values).any()


def test_cues_of_another_firmware_are_rejected(tmp_path):
    desk, link = SceneBoard(tmp_path), Link()
    desk.board.inference.checksum_words[1] ^= 1
    assert desk.stream_scene("still", 3, link, CUES_COMMAND) == []
    assert link.skipped.counts[REJECTED_CUES] == 3
    assert "teasense flash" in str(link.decode_error)


def test_board_label_is_imported_once_as_an_external_recording(tmp_path):
    (label,) = create_labelled_desk(tmp_path / "flash", "shaken").read_stored_labels()
    desk = SceneBoard()
    with Recogniser(tmp_path / "profile") as recogniser:
        link = teach_scenes(recogniser, desk)
        now, status = recogniser.latest_time, recogniser.profile.get_status()
        assert recogniser.import_board_label(label) == "named 5 s 'shaken' on the board"
        assert recogniser.profile.get_status() == status | {"contexts": ["still", "walking", "shaken"]}
        decisions = feed_blocks(recogniser, desk.stream_scene("shaken", 6, link))
        assert (decisions.times[0], decisions.contexts[-1]) == (now + 1, "shaken")
    with Recogniser(tmp_path / "profile") as recogniser:
        assert "stored before" in recogniser.import_board_label(label)
        call = Operations(recogniser).call
        assert [context["labels"] for context in call("contexts")] == [1, 1, 1]
        assert "shaken,-1" in call("export", {"what": "labels"})["csv"]
        assert call("history")[-1]["context"] == "shaken"
        assert recogniser.latest_time == now + 6
        recogniser.undo()
        assert recogniser.contexts == ["still", "walking"]


def test_corrupt_label_is_rejected(tmp_path):
    (label,) = create_labelled_desk(tmp_path, "still").read_stored_labels()
    for size in range(0, len(label) - 1, 7):
        if label[:size].count(b"\n") < 2 or (len(label) - size) % 2:
            with pytest.raises(TeasenseError):
                parse_label(label[:size])
    with pytest.raises(TeasenseError, match="newer teasense"):
        parse_label(b"2" + label[1:])


@pytest.mark.parametrize("loss_rate", [0, 0.3])
def test_labels_are_deleted_from_the_board_only_after_storing(tmp_path, monkeypatch, loss_rate):
    monkeypatch.setattr(label_transfer, "REQUEST_TIMEOUT_S", -1)
    desk, rng, received_labels = (
        create_labelled_desk(tmp_path, "still", "dark", "walking"),
        np.random.default_rng(0),
        [],
    )
    labels = desk.read_stored_labels()

    class LossyPort(SceneBoardPort):
        def read(self):
            self.desk.send_input(STREAM_COMMAND * (rng.random() < 0.2))
            return super().read() * (rng.random() >= loss_rate)

    def store_label(label):
        assert label in desk.read_stored_labels()
        received_labels.append(label)
        return label != labels[1]

    session = StreamSession(LossyPort(desk), Link(), store_label=store_label)
    for _ in range(400):
        session.poll()
    assert received_labels == labels
    assert desk.read_stored_labels() == [labels[1]]
