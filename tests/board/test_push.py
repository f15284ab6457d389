import shutil

import pytest
from click.testing import CliRunner
from tests.support.daemon_rig import AcceleratedDaemonProcess, PtyBoard, wait_until

from board_examples import SceneBoard, SceneBoardPort, teach_scenes
from teasense import Recogniser, TeasenseError
from teasense.cli import teasense
from teasense.device import push
from teasense.protocol.hello import parse_hello
from teasense.protocol.link import STREAM_COMMAND, Link
from teasense.transport import board_commands
from teasense.transport.board_commands import BoardCommandClient


@pytest.fixture(scope="module")
def taught_profile(tmp_path_factory):
    with Recogniser(directory := tmp_path_factory.mktemp("taught")) as recogniser:
        teach_scenes(recogniser, SceneBoard())
    return directory


@pytest.fixture(scope="module")
def model(taught_profile):
    return push.build_profile_model(
        parse_hello(SceneBoard().exchange_bytes(b"hello\n").splitlines()[0]), taught_profile
    )[0].data


@pytest.fixture
def profile(taught_profile, tmp_path):
    return shutil.copytree(taught_profile, tmp_path / "profile")


@pytest.fixture
def flash_directory(tmp_path):
    return tmp_path / "flash"


def send_model(desk, data):
    push.send_model(BoardCommandClient(SceneBoardPort(desk), "desk"), data)


def boot_with_model(flash_directory, model, **options):
    send_model(SceneBoard(flash_directory), model)
    return SceneBoard(flash_directory, **options)


def test_board_recognises_with_or_without_host(flash_directory, model):
    desk = boot_with_model(flash_directory, model)
    desk.run_scene("still")
    desk.stream_scene("walking", 7, link := Link())
    assert desk.context_changes[-1] == "walking"
    desk.run_scene("shaken", 15)
    assert [name for name in desk.context_changes[:-1] if name != "unknown"] == ["still", "walking"]
    assert desk.send_command("contexts") == "ok contexts: unknown (now), still, walking"
    assert not link.skipped.counts


def test_on_context_error_is_not_fatal(flash_directory, model):
    desk = boot_with_model(flash_directory, model, on_context=lambda name: {}[name])
    assert b"note: on_context failed: KeyError: 'still'\r\n" in desk.exchange_bytes(b"", 4)
    desk.run_scene("walking")
    assert "0 ticks missed, context walking" in (status := desk.send_command("status"))
    assert status.endswith("KeyError: 'walking'")


def test_board_label_stays_effective(flash_directory, model):
    desk = boot_with_model(flash_directory, model, scene="shaken")
    desk.run_for(7)
    assert desk.send_command("label shaken") == "ok label: named the last 5 s shaken"
    for step in ("label", "power", "push"):
        desk = SceneBoard(flash_directory) if step == "power" else desk
        if step == "push":
            send_model(desk, model)
        desk.run_scene("still")
        desk.run_scene("shaken")
        assert desk.context_changes[-1] == "shaken"


def test_invalid_model_is_not_installed(flash_directory, model, tmp_path):
    desk = boot_with_model(flash_directory, model)
    with pytest.raises(TeasenseError, match="damaged"):
        send_model(desk, model[:99] + bytes([model[99] ^ 1]) + model[100:])
    begin, first, _, third, *_ = push.encode_model_commands(model)
    replies = [desk.send_command(line).split()[0] for line in (begin, first, third, "commit")]
    assert replies == ["ok", "ok", "error:", "error:"]
    desk.run_scene("walking")
    assert desk.context_changes[-1] == "walking"
    send_model(desk, model)
    assert {path.name: path.read_bytes() for path in flash_directory.iterdir()} == {"model.bin": model}
    with pytest.raises(TeasenseError, match="other channels"):
        send_model(SceneBoard(tmp_path / "other", names=("a", "b")), model)


def test_model_for_other_wiring_is_reported(flash_directory, model):
    desk = boot_with_model(flash_directory, model, names=("a", "b"))
    assert "no model; last fault: the model cannot be used: the model was made for" in desk.send_command(
        "status"
    )
    assert len(desk.stream_scene("still", 1, Link())[0]) == 50


def test_reply_timeout_aborts_push(flash_directory, model, monkeypatch):
    monkeypatch.setattr(board_commands, "REPLY_TIMEOUT_S", 0.1)

    class LossyPort(SceneBoardPort):
        def write(self, data):
            super().write(b"" if data.startswith(b"put 174") else data)

    desk = SceneBoard(flash_directory)
    with pytest.raises(TeasenseError, match=r"did not answer `put`.*as it was"):
        push.send_model(BoardCommandClient(LossyPort(desk), "desk"), model)
    assert not (flash_directory / "model.bin").exists()
    monkeypatch.undo()
    send_model(desk, model)


class PtyDesk(SceneBoard):
    def send_input(self, data):
        """Drop the keep-alives of an accelerated PtyBoard that would override the host's command."""
        if data != STREAM_COMMAND or not (self._input or self.board.sending_cues):
            super().send_input(data)


def boot_with_label(flash_directory):
    desk = SceneBoard(flash_directory, scene="shaken")
    desk.run_for(7)
    desk.send_command("label shaken")
    return PtyDesk(flash_directory, scene="shaken")


def run_cli(*arguments):
    return CliRunner().invoke(teasense, list(map(str, arguments)), catch_exceptions=False).output


def test_push_imports_board_labels(profile, flash_directory, tmp_path):
    desk = boot_with_label(flash_directory)
    desk.send_input(b"stream\n")
    with PtyBoard(tmp_path / "port", speed=1).plug(desk) as board:
        output = run_cli("push", board.path, "--profile", profile)
    assert f"{(flash_directory / 'model.bin').stat().st_size:,} bytes" in output
    assert ": still, walking, shaken.\n" in output
    assert "of the last 24 windows" in output
    assert SceneBoard(flash_directory).send_command("labels") == "ok labels: none"
    assert (
        SceneBoard(flash_directory).send_command("contexts") == "ok contexts: unknown, still, walking, shaken"
    )


@pytest.mark.parametrize("options", [(), ("--cues",)])
def test_daemon_synchronises_with_standalone_board(profile, flash_directory, tmp_path, options):
    desk, copy = boot_with_label(flash_directory), shutil.copytree(profile, tmp_path / "copy")
    (stored,) = [(path, path.read_bytes()) for path in flash_directory.iterdir()]
    with (
        PtyBoard(tmp_path / "port", speed=10).plug(desk) as board,
        AcceleratedDaemonProcess(profile, board.path, "--record", tmp_path / "capture", *options) as daemon,
    ):
        status = daemon.wait_for_status(lambda status: status["context"] == "shaken")
        assert (status["gaps"], status["skipped"], len(status["rates_hz"])) == (0, {}, 4)
        wait_until(lambda: not stored[0].exists())

        stored[0].write_bytes(stored[1])  # As if the power had failed before the drop.
        board.board = PtyDesk(flash_directory, scene="walking")
        wait_until(lambda: not stored[0].exists())
        assert [context["labels"] for context in daemon.call("contexts")] == [1, 1, 1]

        assert "still, walking, shaken" in run_cli("push", "--profile", profile)
        board.board.scene = "still"
        daemon.wait_for_status(lambda status: status["connected"] and status["context"] == "still")
        wait_until(lambda: board.board.context_changes[-1:] == ["still"])
        assert board.board.board.sending_cues == bool(options)
        daemon.stop()
    run_cli("replay", tmp_path / "capture", "--profile", copy)
    assert run_cli("export", "--profile", copy) == run_cli("export", "--profile", profile)
