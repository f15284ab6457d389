"""A triad with no gyroscope has more cues, and vectors without them are still accepted."""

import numpy as np
from tools.onboard.playback import compute_host_windows, create_hello, iterate_board_windows
from tools.onboard.simulated import HELLO, NAMES, simulate_activity

from board_examples import SceneBoard
from teasense.protocol.board_cues import BoardCues, create_firmware_cues
from teasense.protocol.link import CUES_COMMAND, Link
from teasense_board.framer import Framer

AXIS_CUE_NAMES = [f"acc_{axis}.{kind}" for axis in "xyz" for kind in ("skew", "echo_80ms", "echo_320ms")]


def test_the_board_computes_the_hosts_axis_cues():
    hello, samples = create_hello(NAMES[:3], 100, [1] * 3, [-32768] * 3), simulate_activity(1, 4)[:, :3]
    board, expected = BoardCues(hello), compute_host_windows(hello, samples)
    assert board.layout == expected.layout
    columns = [[cue.name for cue in board.layout.cues].index(name) for name in AXIS_CUE_NAMES]
    vectors = [
        list(cues.values) for cues in iterate_board_windows(create_firmware_cues(hello), hello, samples)
    ]
    np.testing.assert_allclose(board.decode(vectors)[:, columns], expected.values[:, columns], atol=1 / 256)


def test_a_triad_with_a_gyroscope_has_no_axis_cues():
    board = BoardCues(HELLO)
    assert not {cue.name for cue in board.layout.cues} & set(AXIS_CUE_NAMES)
    assert board.sizes == {board.checksum: board.size}


def test_frames_of_the_base_layout_are_decoded_without_the_echoes(tmp_path, monkeypatch):
    desk, link = SceneBoard(tmp_path), Link()
    cues = desk.board.inference.cues
    send_cues, words = Framer.send_cues, divmod(cues.base_checksum, 1 << 16)[::-1]
    monkeypatch.setattr(
        Framer,
        "send_cues",
        lambda self, values, tick, _: send_cues(self, values[: cues.base_size], tick, words),
    )
    block = desk.stream_scene("walking", 3, link, CUES_COMMAND)[-1]
    is_missing = np.isnan(block.values[-1])
    missing_names = {
        channel.name for channel, flag in zip(block.channels, is_missing, strict=True) if channel.cue and flag
    }
    assert missing_names == {name for name in AXIS_CUE_NAMES if "echo" in name}
    assert not link.skipped.counts
