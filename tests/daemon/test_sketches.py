import os
import pty
import termios
from contextlib import closing, contextmanager

import pytest
from decision_output import parse_decisions, replay_decisions
from tests.support.daemon_rig import AcceleratedDaemonProcess, DaemonProcess, PtyBoard, PtySketch, wait_until

from teasense.core.clock import Clock
from teasense.daemon.loop import Daemon
from teasense.daemon.source_state import SourceState
from teasense.formats.capture import CaptureFile, CaptureWriter
from teasense.protocol import sketch_columns
from teasense.recognition.channel_matching import RefusedSourceError
from teasense.recognition.recogniser import Recogniser
from teasense.sources.base import Checkpoint, SourceServices
from teasense.sources.board import LiveBoard
from teasense.sources.timing import DaemonTiming

# A pty has no USB description, so a simulated one is given to each link in `directory`.
LISTS_USB_PORTS = """
import pathlib
from serial.tools import list_ports, list_ports_common
def comports():
    ports = [list_ports_common.ListPortInfo(str(path)) for path in pathlib.Path({directory!r}).iterdir()]
    for port in ports:
        port.vid, port.pid, port.description = 0x10C4, 0xEA60, port.name
    return ports
list_ports.comports = comports
"""


@contextmanager
def open_live_board(path):
    services = SourceServices()
    with services.lock, closing(LiveBoard(str(path), services)) as board:
        board.open(Checkpoint())
        yield board, services


def test_sketch_session_at_9600_baud_replays_identically(profile, tmp_path):
    (config := tmp_path / "settings.toml").write_text('[channels]\nrename.ch1 = "lamp"')
    options = "--baud", "9600", "--config", config, "--record", tmp_path / "capture"
    with (
        PtySketch(tmp_path / "sketch", termios.B9600).plug() as sketch,
        DaemonProcess(profile, sketch.path, *options, "--json") as daemon,
    ):
        daemon.wait_for_status(lambda status: status["connected"])
        daemon.call("label", name="reading", last_s=3)
        rates_hz = pytest.approx({"lamp": 100, "ch2": 100, "ch3": 100}, rel=0.1)
        status = daemon.wait_for_status(lambda status: status["rates_hz"] == rates_hz)
        assert (status["channels"], status["source_fault"]) == (["lamp", "ch2", "ch3"], None)
        daemon.wait_for_status(lambda later_status: later_status["samples"] >= status["samples"] + 300)
        output, stderr = daemon.stop()
    live_decisions = parse_decisions(output)
    assert "Waiting" not in stderr
    assert len(live_decisions) >= 4
    assert replay_decisions(tmp_path / "capture", None) == live_decisions


def test_wrong_baud_rate_is_reported(profile, tmp_path):
    with (
        PtySketch(tmp_path / "sketch", termios.B9600).plug() as sketch,
        AcceleratedDaemonProcess(profile, sketch.path, read_timeout_s=0.3) as daemon,
    ):
        status = daemon.wait_for_status(lambda status: "baud rate" in str(status["source_fault"]))
    assert (status["connected"], status["samples"]) == (False, 0)


def test_port_reopens_after_a_read_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(sketch_columns, "MEASURE_S", 0.3)
    with PtySketch(tmp_path / "sketch").plug() as sketch, open_live_board(sketch.path) as (board, services):
        wait_until(lambda: board.poll(0))
        sketch.is_hung = True
        with monkeypatch.context() as patch:
            patch.setattr(services, "timing", DaemonTiming(read_timeout_s=0))
            wait_until(lambda: (board.poll(0), "sent no data" in str(board.get_status().error))[1])
        sketch.is_hung = False
        wait_until(lambda: board.poll(0))
        assert (board.get_status().reconnection_count, board.get_status().error) == (1, None)


@pytest.mark.parametrize(("line", "expects_warning"), [(b"temp:21.5\n", False), (b"Starting up\n", True)])
def test_slow_sketch_warns_only_without_a_valid_line(monkeypatch, line, expects_warning):
    master, slave = pty.openpty()
    with open_live_board(os.ttyname(slave)) as (board, services):
        os.write(master, line)
        wait_until(lambda: (board.poll(0), board.get_status().skipped_counts)[1])
        monkeypatch.setattr(services, "timing", DaemonTiming(read_timeout_s=0))
        board.poll(0)
        assert ("no readings yet" in str(board.get_status().error)) == expects_warning
    os.close(master)
    os.close(slave)


def test_port_detection_follows_a_single_board(profile, tmp_path):
    (usb_directory := tmp_path / "usb").mkdir()
    (usb_directory / "Zigbee stick").touch()
    prelude = LISTS_USB_PORTS.format(directory=str(usb_directory))
    with AcceleratedDaemonProcess(profile, prelude=prelude, port_search_interval_s=0) as daemon:
        assert "Zigbee stick" in daemon.wait_for_status(lambda status: status["source_fault"])["source_fault"]
        for name in ("first", "second"):
            with PtyBoard(usb_directory / name, 10).plug() as board:
                daemon.wait_for_status(
                    lambda status: status["connected"] and status["source"] == str(board.path)
                )
        (usb_directory / "one").touch()
        (usb_directory / "other").touch()
        daemon.wait_for_status(lambda status: "several ports" in str(status["source_fault"]))
    with AcceleratedDaemonProcess(profile, prelude=prelude, port_search_interval_s=0) as daemon:
        assert "several ports could be the board" in daemon.process.communicate()[1]
        assert daemon.process.returncode == 1


def test_header_persists_across_runs(profile, tmp_path, monkeypatch):
    monkeypatch.setattr(sketch_columns, "MEASURE_S", 0.3)

    def read_channel_names(first_line, capture_path):
        master, slave = pty.openpty()
        services = SourceServices()
        with (
            Recogniser(profile) as recogniser,
            CaptureWriter(capture_path, Clock.from_host()) as capture,
            closing(LiveBoard(os.ttyname(slave), services)) as board,
        ):
            state = SourceState(board, recogniser)
            daemon = Daemon(recogniser, [state], services, recorder=capture)
            os.write(master, first_line)
            channels = wait_until(
                lambda: (os.write(master, b"1,2\n"), daemon.poll_source(state), state.channels)[2]
            )
        os.close(master)
        os.close(slave)
        assert next(iter(CaptureFile(capture_path))).channels == channels
        return [channel.name for channel in channels]

    assert read_channel_names(b"aX,aY\n", tmp_path / "first") == ["aX", "aY"]
    assert read_channel_names(b"", tmp_path / "second") == ["aX", "aY"]
    assert read_channel_names(b"aX,gY\n", tmp_path / "third") == ["aX", "gY"]
    with pytest.raises(RefusedSourceError):
        read_channel_names(b"p,q\n", tmp_path / "fourth")
    assert read_channel_names(b"", tmp_path / "fifth") == ["aX", "gY"]
