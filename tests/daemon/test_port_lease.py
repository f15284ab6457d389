import subprocess
import sys
import time

import pytest
from tests.support.daemon_rig import AcceleratedDaemonProcess

from teasense.core.errors import TeasenseError
from teasense.daemon import port_borrowing
from teasense.daemon.port_borrowing import borrow_port
from teasense.transport.serial_port import PortBusyError, SerialPort

LEASE_S = 1


@pytest.fixture
def daemon(profile, board):
    with AcceleratedDaemonProcess(profile, board.path, lease_duration_s=LEASE_S) as running:
        running.wait_for_readings(1)
        yield running


def test_port_stays_released_during_a_lease(daemon, profile, board, monkeypatch):
    monkeypatch.setattr(port_borrowing, "RENEWAL_INTERVAL_S", 0.05)
    with borrow_port(profile) as port:
        assert port == str(board.path)
        SerialPort(port).close()
        time.sleep(1.5 * LEASE_S)
        SerialPort(port).close()
        assert "lent" in daemon.call("status")["source_fault"]
        with pytest.raises(TeasenseError, match="has borrowed"), borrow_port(profile):
            pass
    assert daemon.wait_for_readings(1)["source_fault"] is None


def test_lease_expires_after_borrower_exits(daemon, profile, board):
    program = (
        "import os, sys; from teasense.daemon.port_borrowing import borrow_port\n"
        "with borrow_port(*sys.argv[1:]): os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", program, profile, board.path.resolve()]).returncode == 9
    daemon.wait_for_status(lambda status: status["connected"] and status["reconnections"] == 1)


def test_borrowing_another_port_keeps_the_daemon_connected(daemon, profile, board, tmp_path):
    with borrow_port(profile, str(tmp_path / "other")) as port:
        assert port == str(tmp_path / "other")
        with pytest.raises(PortBusyError):
            SerialPort(str(board.path))
    with pytest.raises(TeasenseError, match="holder"):
        daemon.call("lend", holder=3)


def test_borrowing_without_a_daemon_creates_no_profile(profile):
    with borrow_port(profile, "COM3") as port:
        assert port == "COM3"
    assert not profile.exists()
