import os
import pty
import random
import select
import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from tests.support.daemon_rig import (
    CHANNEL_NAMES,
    TIMEOUT_S,
    AcceleratedDaemonProcess,
    PtyBoard,
    create_firmware,
    wait_until,
)

from teasense.storage import Profile


def get_startup_error(profile, *arguments):
    with AcceleratedDaemonProcess(profile, *arguments) as daemon:
        _, stderr = daemon.process.communicate(timeout=TIMEOUT_S)
        assert daemon.process.returncode == 1
    assert "Traceback" not in stderr
    return stderr.splitlines()[-1]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_causes_a_clean_shutdown(profile, board, signal_number):
    with AcceleratedDaemonProcess(profile, board.path) as daemon:
        daemon.wait_for_readings(4)
        daemon.call("label", name="居間")
        daemon.wait_for_status(lambda status: status["context"] == "居間")
        rates_hz = pytest.approx(dict.fromkeys(CHANNEL_NAMES, 100), rel=0.08)
        status = daemon.wait_for_status(lambda status: status["rates_hz"] == rates_hz)
        assert (status["channels"], status["storage_fault"]) == (list(CHANNEL_NAMES), None)
        assert {stat.S_IMODE(path.stat().st_mode) for path in profile.iterdir()} == {0o600}
        daemon.process.send_signal(signal_number)
        output, _ = daemon.process.communicate(timeout=TIMEOUT_S)
        assert daemon.process.returncode == 0
        assert [line.split()[1] for line in output.splitlines()][:2] == ["unknown", "居間"]
        final_status = daemon.call("status")
    assert (final_status["connected"], final_status["url"]) == (False, None)
    assert final_status["samples"] >= status["samples"]
    assert not (profile / "daemon.json").exists()


def test_client_connects_directly_without_numpy(profile):
    with AcceleratedDaemonProcess(profile, "virtual") as daemon:
        daemon.wait_for_status(lambda status: status["connected"])
        program = (
            "import sys; from teasense.daemon.client import connect\n"
            "with connect(sys.argv[1]) as call: print(call('status', {})['source'], 'numpy' in sys.modules)"
        )
        with socket.create_server(("127.0.0.1", 0)) as proxy:
            proxy_environment = os.environ | {
                "http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}",
                "no_proxy": "",
            }
            output = subprocess.check_output(
                [sys.executable, "-c", program, profile], env=proxy_environment, timeout=TIMEOUT_S
            )
    assert output.split() == [b"virtual", b"False"]


def test_daemon_recovers_from_board_failures(profile, tmp_path):
    with PtyBoard(tmp_path / "board") as board, AcceleratedDaemonProcess(profile, board.path) as daemon:
        absent_status = daemon.wait_for_status(lambda status: status["source_fault"])
        assert not absent_status["connected"]
        assert "No such file" in absent_status["source_fault"]
        board.plug()
        assert daemon.wait_for_readings(0.3)["source_fault"] is None
        board.pending_noise = random.Random(0).randbytes(2000)
        daemon.wait_for_status(lambda status: status["skipped"])
        board.board = create_firmware()
        assert daemon.wait_for_readings(2)["reconnections"] == 0
        board.unplug()
        daemon.wait_for_status(lambda status: not status["connected"])
        board.plug()
        daemon.wait_for_status(
            lambda status: status["connected"] and status["gaps"] and status["reconnections"] == 1
        )


def test_reconnections_leak_no_descriptors(profile, tmp_path):
    def count_resources():
        return [len(os.listdir(f"/proc/{daemon.process.pid}/{kind}")) for kind in ("fd", "task")]

    def count_idle_resources():
        """Return the descriptor and thread counts if only the listening socket is open."""
        with suppress(FileNotFoundError):
            links = [os.readlink(path) for path in Path(f"/proc/{daemon.process.pid}/fd").iterdir()]
            return sum(link.startswith("socket:") for link in links) == 1 and count_resources()

    with (
        PtyBoard(tmp_path / "board", 10).plug() as board,
        AcceleratedDaemonProcess(profile, board.path, reconnect_interval_s=0.001, max_buffer_s=0) as daemon,
    ):
        daemon.wait_for_readings(2)
        descriptor_count, thread_count = wait_until(count_idle_resources)
        for cycle in range(1, 101):
            board.unplug()
            board.plug()
            daemon.wait_for_status(
                lambda status, cycle=cycle: status["connected"] and status["reconnections"] >= cycle
            )
        assert wait_until(count_idle_resources)[0] == descriptor_count
        wait_until(lambda: count_resources()[1] <= thread_count)


def test_second_daemon_is_rejected(profile, board, tmp_path):
    with AcceleratedDaemonProcess(profile, board.path) as daemon:
        daemon.wait_for_readings(1)
        assert "another teasense is using this profile" in get_startup_error(profile, "virtual")
        assert "another program is using it" in get_startup_error(
            tmp_path / "b", board.path, "--record", tmp_path / "c"
        )
        assert not (tmp_path / "c").exists()
        assert daemon.wait_for_readings(1)["reconnections"] == 0


def test_invalid_arguments_fail_at_startup(profile, tmp_path):
    (file := tmp_path / "existing").write_text("chanels = []")
    assert "never overwrites" in get_startup_error(profile, "virtual", "--record", file)
    assert file.read_text() == "chanels = []"
    assert "teasense replay" in get_startup_error(profile, file)
    assert "'nonsense' not known" in get_startup_error(profile, "nonsense://x")
    assert "channels" in get_startup_error(profile, "virtual", "--config", file)


@pytest.mark.parametrize(
    ("firmware_options", "message"),
    [({"unit": "mV"}, "is in mV"), ({"names": ["co2"]}, "no channel in common")],
)
def test_incompatible_board_is_fatal_only_at_startup(profile, board, firmware_options, message):
    with AcceleratedDaemonProcess(profile, board.path) as daemon:
        daemon.wait_for_readings(1)
        board.board = create_firmware(**firmware_options)
        assert not daemon.wait_for_status(lambda status: message in str(status["source_fault"]))["connected"]
        board.board = create_firmware()
        daemon.wait_for_readings(1)
        assert daemon.stop()[1].count(message) == 1
    board.board = create_firmware(**firmware_options)
    assert message in get_startup_error(profile, board.path)
    with Profile(profile, write=False) as opened:
        assert opened.get_status()["channels"] == list(CHANNEL_NAMES)


def test_full_output_pipes_do_not_block_the_daemon(profile, board):
    fill_pipes_prelude = (
        "from teasense.sinks import async_writer\nasync_writer.CLOSE_STALL_TIMEOUT_S = 0.05\n"
        "import os\nfor fd in 1, 2:\n os.set_blocking(fd, False)\n try:\n  while True: os.write(fd, b'x')\n"
        " except BlockingIOError: os.set_blocking(fd, True)"
    )
    with AcceleratedDaemonProcess(profile, board.path, prelude=fill_pipes_prelude) as daemon:
        daemon.wait_for_readings(4)
        daemon.process.terminate()
        assert daemon.process.wait(TIMEOUT_S) == 0


def test_serial_console_labels_a_context(profile, board):
    master, slave = pty.openpty()
    with AcceleratedDaemonProcess(profile, board.path, "--console", os.ttyname(slave)) as daemon:
        daemon.wait_for_readings(4)
        assert select.select([master], [], [], TIMEOUT_S)[0]
        os.write(master, b"name cooking\r")
        daemon.wait_for_status(lambda status: status["context"] == "cooking")
    os.close(master)
    os.close(slave)
