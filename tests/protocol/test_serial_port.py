import os
import pty
import select
import socket
import threading
import time
import tty
from contextlib import closing, contextmanager
from itertools import islice

import numpy as np
import pytest
import serial
from tests.support.daemon_rig import wait_until

from teasense.core.clock import Clock
from teasense.formats.capture import CaptureFile, CaptureWriter
from teasense.protocol.link import Link
from teasense.sources.serial_board import SerialBoard, StreamSession
from teasense.sources.virtual_board import VirtualPort
from teasense.transport.serial_port import (
    PortBusyError,
    PortError,
    PortSettingError,
    SerialPort,
)
from wire_examples import assert_same_readings, concatenate_readings


@contextmanager
def open_pty_board():
    """Yield (port name, bytes received by the board, event that unplugs it)."""
    master, slave = pty.openpty()
    tty.setraw(slave)
    received, unplug = bytearray(), threading.Event()

    def relay():
        board = VirtualPort()
        while not unplug.is_set():
            os.write(master, board.read())
            if select.select([master], [], [], 0)[0]:
                data = os.read(master, 4096)
                received.extend(data)
                board.write(data)
        os.close(master)

    thread = threading.Thread(target=relay)
    thread.start()
    try:
        yield os.ttyname(slave), received, unplug
    finally:
        unplug.set()
        thread.join()
        os.close(slave)


def test_live_stream_replays_identically(tmp_path):
    start_time = time.time()
    with open_pty_board() as (name, received, _), CaptureWriter(tmp_path / "c", Clock.from_host()) as writer:
        source = SerialBoard(name, writer)
        with closing(iter(source)) as stream:
            blocks = list(islice(stream, 15))
        wait_until(lambda: received.endswith(b"stop\n"))
    times, values = concatenate_readings(blocks)
    assert start_time - 1 < times[0] < times[-1] < time.time() + 1
    assert np.nanmean(values[:, 0]) == pytest.approx(4, abs=1)
    assert received.count(b"stream\n") >= 2
    assert "ok stream" in source.link.replies
    assert not source.skipped.counts
    assert_same_readings(CaptureFile(writer.path), blocks)


def test_deferred_decoding_loses_no_readings(tmp_path):
    with CaptureWriter(tmp_path / "c", Clock.from_host()) as writer:
        session = StreamSession(VirtualPort(), Link(), writer)
        while not (blocks := session.poll()):
            pass
        due_time = blocks[-1].until + 1.25
        while blocks[-1].until < due_time:
            blocks += session.poll(due_time)
        blocks += session.close()
    assert len(blocks) <= 8  # At least 14 frames were read.
    assert_same_readings(CaptureFile(writer.path), blocks)


def test_unplugging_raises_without_leaking_descriptors():
    before = os.listdir("/dev/fd")
    with open_pty_board() as (name, _, unplug):
        stream = iter(SerialBoard(name))
        next(stream)
        unplug.set()
        with pytest.raises(PortError, match=name):
            list(stream)
    assert os.listdir("/dev/fd") == before


def test_busy_port_is_rejected():
    with (
        open_pty_board() as (name, _, _),
        closing(SerialPort(name)),
        pytest.raises(PortBusyError, match="another program"),
    ):
        SerialPort(name)


def test_silent_port_times_out():
    with pytest.raises(PortError, match="is the teasense firmware running"):
        list(SerialBoard("loop://", timeout_s=0.1))


def test_open_error_states_its_reason(tmp_path):
    (tmp_path / "file").touch()
    for url, error_type, message in [
        (tmp_path / "absent", PortError, "No such file"),
        (tmp_path / "invalid URL", PortError, "No such file"),
        (tmp_path / "file", PortError, "cannot open"),
        ("tea://", PortSettingError, "tea"),
        ("socket://127.0.0.1", PortSettingError, "needs a port number"),
        ("socket://127.0.0.1:tea", PortSettingError, "tea"),
    ]:
        with pytest.raises(PortError, match=message) as caught:
            SerialPort(str(url))
        assert caught.type is error_type


def test_invalid_baud_rate_is_rejected():
    with open_pty_board() as (name, _, _), pytest.raises(PortSettingError, match="baud rate"):
        SerialPort(name, 1 << 40)


def test_socket_is_read_in_bulk():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(SerialPort(f"socket://127.0.0.1:{server.getsockname()[1]}")) as port,
        server.accept()[0] as board,
    ):
        board.sendall(bytes(1000))
        assert port.read() == bytes(1000)


@pytest.mark.parametrize(
    ("windows_error", "is_busy"),
    [
        ("PermissionError(13, 'Access is denied.', None, 5)", True),
        ("PermissionError(13, 'Zugriff verweigert', None, 5)", True),
        ("FileNotFoundError(2, 'The system cannot find the file specified.', None, 2)", False),
        ("PermissionError(13, 'A device attached to the system is not functioning.', None, 31)", False),
    ],
)
def test_windows_open_error_is_classified_by_its_code(monkeypatch, windows_error, is_busy):
    def fail_to_open(_):
        # As serialwin32.py does.
        raise serial.SerialException(f"could not open port 'COM3': {windows_error}")

    monkeypatch.setattr(serial.Serial, "open", fail_to_open)
    with pytest.raises(PortError) as caught:
        SerialPort("COM3")
    assert isinstance(caught.value, PortBusyError) == is_busy
