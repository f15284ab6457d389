import json
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from tests.support.daemon_rig import AcceleratedDaemonProcess, PtyBoard, wait_until

from home_simulation import START_TIME, format_log_lines, simulate_home, write_rooms
from teasense import Clock, Decision, Recogniser, TeasenseError
from teasense.sinks import command, command_runner
from teasense.sinks.base import StatusSnapshot
from teasense.sinks.command import open_command_sink

LOG_COMMAND = 'printf "%s|%s\\n" "$TEASENSE_PREVIOUS" "$TEASENSE_CONTEXT" >> runs'
BLOCKING_COMMAND = f"{LOG_COMMAND}; until [ -e go ]; do sleep 0.01; done"


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs").touch()


def read_runs():
    return Path("runs").read_text().splitlines()


def wait_for_run(context):
    wait_until(lambda: read_runs() and read_runs()[-1].endswith(f"|{context}"))


def create_snapshot(context, is_new_decision=True, is_connected=True, is_backlog=False):
    return StatusSnapshot(
        Decision(1.5, context, 0.75), is_new_decision, (), is_connected, is_backlog, Clock()
    )


def test_context_names_are_not_shell_expanded(tmp_path):
    names = ["first", '"; rm x', "$(touch x)", "<script>", "a/#", "居間"]
    prelude = "from teasense.sinks import command; command.DISCONNECT_TIMEOUT_S = 0.5"
    options = "--json", "--on-change", f"{LOG_COMMAND}; echo noise $TEASENSE_CONTEXT"
    with (
        PtyBoard(tmp_path / "board", 10).plug() as board,
        AcceleratedDaemonProcess(tmp_path / "profile", board.path, *options, prelude=prelude) as daemon,
    ):
        daemon.wait_for_readings(4)
        daemon.call("label", name=names[0])
        for old, new in pairwise(names):
            wait_for_run(old)
            daemon.call("rename", old=old, new=new)
        wait_for_run(names[-1])
        board.unplug()
        wait_for_run("unavailable")
        board.plug()
        wait_until(
            lambda: read_runs()[-1].startswith("unavailable|") or read_runs()[-2].startswith("unavailable|")
        )
        output, stderr = daemon.stop()
    assert all(json.loads(line)["context"] in {*names, "unknown"} for line in output.splitlines())
    assert all(f"noise {name}\n" in stderr for name in names)
    assert {path.name for path in tmp_path.iterdir()} == {"runs", "profile"}


def test_backlog_does_not_run_the_command(tmp_path):
    readings, _ = simulate_home(3)
    with Recogniser("profile") as recogniser:
        recogniser.begin(Clock(dated=True))
        recogniser.feed(readings[: len(readings) // 3])
        recogniser.label("morning", START_TIME + 6.5 * 3600, START_TIME + 11 * 3600)
        recogniser.label("evening", START_TIME + 17 * 3600, START_TIME + 22 * 3600)
    Path("home.txt").write_text("".join(format_log_lines(readings)))
    options = "--rooms", write_rooms(tmp_path / "rooms.csv"), "--on-change", LOG_COMMAND
    with AcceleratedDaemonProcess(tmp_path / "profile", "home.txt", *options) as daemon:
        wait_until(read_runs)
        changes = daemon.stop()[0].splitlines()
    assert len(changes) >= 4
    assert read_runs() == [f"|{changes[-1].split()[1]}"]


def test_command_gets_only_the_decision_as_input(monkeypatch):
    for name in ("TEASENSE_MQTT_PASSWORD", "NOTIFY_SOCKET"):
        monkeypatch.setenv(name, "secret value")
    with open_command_sink("cat && env > runs", 60) as notify:
        notify(create_snapshot("a"))
    expected = {"TEASENSE_CONTEXT=a", "TEASENSE_PREVIOUS=", "TEASENSE_CONFIDENCE=0.750", "TEASENSE_TIME=1.5"}
    assert expected <= set(read_runs())
    assert not [line for line in read_runs() if "secret value" in line]


def test_slow_command_runs_the_latest_changes_in_order():
    process = psutil.Process()
    before = process.num_fds(), set(process.children())
    with open_command_sink(BLOCKING_COMMAND, 60) as notify:
        notify(create_snapshot("0"))
        wait_for_run("0")
        for index in range(1, 100):
            notify(create_snapshot(str(index)))
        assert read_runs() == ["|0"]
        Path("go").touch()
        wait_for_run("99")
    assert read_runs() == ["|0", "0|84", *(f"{index}|{index + 1}" for index in range(84, 99))]
    assert process.num_fds() <= before[0]
    assert set(process.children()) <= before[1]


def test_stale_decision_is_ignored_after_an_outage(monkeypatch):
    with open_command_sink(LOG_COMMAND, 60) as notify:
        notify(create_snapshot("a"))
        notify(create_snapshot("a", is_new_decision=False, is_connected=False))
        notify(create_snapshot("a"))
        monkeypatch.setattr(command, "DISCONNECT_TIMEOUT_S", 0)
        notify(create_snapshot("a", is_new_decision=False, is_connected=False))
        notify(create_snapshot("a", is_new_decision=False))
        notify(create_snapshot("b"))
        wait_for_run("b")
    assert read_runs() == ["|a", "a|unavailable", "unavailable|b"]


def test_timeout_kills_the_process_group(caplog):
    def has_exited(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        return True

    with open_command_sink("(trap '' TERM; sleep 300) & echo $! >> runs; wait", 1) as notify:
        notify(create_snapshot("a"))
        wait_until(lambda: "time limit of 1 s" in caplog.text)
        wait_until(lambda: has_exited(int(read_runs()[0])))


def test_shutdown_runs_only_the_latest_queued_change(monkeypatch):
    monkeypatch.setattr(command_runner, "SHUTDOWN_TIMEOUT_S", 1)
    with open_command_sink(f'{LOG_COMMAND}; [ "$TEASENSE_CONTEXT" != a ] || sleep 300', 300) as notify:
        notify(create_snapshot("a"))
        wait_for_run("a")
        notify(create_snapshot("b"))
        notify(create_snapshot("c"))
    assert read_runs() == ["|a", "a|c"]


def test_repeated_failures_are_logged_once(caplog):
    with open_command_sink(f"{LOG_COMMAND}; exit 3", 60) as notify:
        for name in "abcde":
            notify(create_snapshot(name))
        wait_for_run("e")
    assert caplog.messages == ["The --on-change command ended with status 3."]


def test_cmd_exe_percent_expansion_is_rejected(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TeasenseError, match="!TEASENSE_CONTEXT!"):  # noqa: PT012
        patch.setattr("sys.platform", "win32")
        open_command_sink("echo %teasense_context%", 10).__enter__()


def test_superseded_decisions_do_not_run_the_command():
    with open_command_sink(LOG_COMMAND, 10) as notify:
        for context in ("a", "b", "a"):
            notify(replace(create_snapshot(context), is_superseded=True))
        notify(create_snapshot("c"))
        wait_for_run("c")
    assert read_runs() == ["|c"]
