import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from simulation import run_teasense, teach_contexts
from teasense import Recogniser
from teasense.storage import Profile


@pytest.fixture
def idle_profile(tmp_path):
    with Recogniser(tmp_path / "p") as recogniser:
        teach_contexts(recogniser)
    return tmp_path / "p"


@contextmanager
def run_console(profile, terminal):
    import termios

    termios.tcsetwinsize(terminal.slave, (24, 80))
    command = [sys.executable, "-m", "teasense", "console", "--profile", profile]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal.slave)
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as process:
        try:
            terminal.read_until("\x1b[6n")  # The status line waits for the cursor position report.
            terminal.send_keys("\x1b[3;1R")
            yield
            terminal.send_keys("quit\r")
            assert process.wait(20) == 0
        finally:
            process.kill()


def test_interactive_session_with_a_daemon(start_daemon, create_terminal, tmp_path):
    terminal = create_terminal()
    with start_daemon(tmp_path / "p") as call, run_console(tmp_path / "p", terminal):
        terminal.read_until("connected")
        call("freeze", {})
        terminal.read_until("frozen")
        terminal.send_keys("label på kontoret\r")
        terminal.read_until("named 5 s")
        assert call("status", {})["contexts"] == ["på kontoret"]


def test_interactive_sessions_with_an_idle_profile(idle_profile, create_terminal):
    with run_console(idle_profile, terminal := create_terminal()):
        terminal.read_until("3 contexts")
        terminal.send_keys("forget wa\t")
        terminal.read_until("lk")
        terminal.send_keys("\r")
        terminal.read_until("forgot 'walk'")
        Profile(idle_profile, lock_timeout_s=0).close()
    assert (idle_profile / "console-history.txt").stat().st_mode & 0o077 == 0
    with run_console(idle_profile, terminal := create_terminal()):
        terminal.read_until("2 contexts")
        terminal.send_keys("\x1b[A\x1b[A\r")
        terminal.read_until("there is no context 'walk'")
        terminal.send_keys("purge\r")
        terminal.read_until("no?")
        terminal.send_keys("yes\r")
        terminal.read_until("erased")
    assert (idle_profile / "console-history.txt").read_text() == "quit\n"


def test_piped_commands_stop_at_the_first_error(idle_profile):
    script = "\ufeff# tidy up\r\nforget run\r\n\r\nlabel =x\r\nundo\r\n"
    result = run_teasense("console", "--profile", idle_profile, input=script, expected_status=1)
    assert result.stdout.startswith("forgot 'run'")
    assert result.stderr.startswith("error: line 4: ")
    assert "run" not in run_teasense("console", "--profile", idle_profile, input="contexts").stdout
    assert (
        "without an answer"
        in run_teasense("console", "--profile", idle_profile, input="purge\n", expected_status=1).stderr
    )


def test_daemon_commands_do_not_import_numpy(start_daemon, tmp_path):
    profile, tracing_environment = (
        ["--profile", tmp_path / "p"],
        os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    with start_daemon(tmp_path / "p"):
        commands = {"label desk": "", "status": " Hz", "clusters": "traits", "export labels": ",desk,1"}
        for command, expected in commands.items():
            result = run_teasense(*command.split(), *profile, env=tracing_environment)
            assert expected in result.stdout
            assert "click" in result.stderr
            assert "numpy" not in result.stderr
    assert run_teasense("export", "labels", *profile).stdout == result.stdout
