import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from tests.support.daemon_rig import TIMEOUT_S, AcceleratedDaemonProcess

from teasense.sinks import systemd

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def notify_socket(request, tmp_path_factory, monkeypatch):
    path = str(tmp_path_factory.mktemp("s") / "notify")
    is_abstract = getattr(request, "param", False)
    monkeypatch.setenv("NOTIFY_SOCKET", "@" * is_abstract + path)
    monkeypatch.delenv("WATCHDOG_PID", raising=False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind("\0" * is_abstract + path)
        notify_socket.settimeout(TIMEOUT_S)
        yield notify_socket


def receive_until_stopping(notify_socket):
    return list(iter(lambda: notify_socket.recv(100), b"STOPPING=1"))


@pytest.mark.parametrize("notify_socket", [False, True], ids=["path", "abstract"], indirect=True)
def test_notifications_are_sent_without_a_board(notify_socket, tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "400000")
    with AcceleratedDaemonProcess(tmp_path / "profile", tmp_path / "absent") as daemon:
        assert notify_socket.recv(100) == b"READY=1"
        assert daemon.call("status")["url"]
        assert [notify_socket.recv(100), notify_socket.recv(100)] == [b"WATCHDOG=1"] * 2
        daemon.process.terminate()
        assert set(receive_until_stopping(notify_socket)) <= {b"WATCHDOG=1"}


@pytest.mark.parametrize(
    ("usec", "pid_offset", "expected_count"),
    [("10000000", 0, 4), ("10000000", 1, 0), ("0", 0, 0), ("soon", 0, 0)],
)
def test_own_watchdog_is_notified_at_half_the_interval(
    notify_socket, monkeypatch, usec, pid_offset, expected_count
):
    monkeypatch.setenv("WATCHDOG_USEC", usec)
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid() + pid_offset))
    monkeypatch.setattr(systemd, "time", clock := SimpleNamespace(now=0, monotonic=lambda: clock.now))
    with systemd.open_systemd_sink() as notify:
        for clock.now in range(21):
            notify(None)
    assert receive_until_stopping(notify_socket) == [b"READY=1"] + [b"WATCHDOG=1"] * expected_count


def test_unreachable_manager_is_logged_once(notify_socket, caplog):
    notify_socket.close()
    with systemd.open_systemd_sink() as notify:
        notify(None)
        notify(None)
    assert caplog.text.count("cannot be reached") == 1


def test_documented_unit_passes_verification(tmp_path):
    unit = (ROOT / "examples/teasense@.service").read_text()
    (additions,) = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.DOTALL)
    for text in (unit, unit + additions):
        path = tmp_path / "teasense@ada.service"
        path.write_text(text.replace("/usr/local/bin", str(Path(sys.executable).parent)))
        result = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
        assert (result.returncode, "teasense@" in result.stderr) == (0, False), result.stderr
