import os
import select
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from tests.support.daemon_rig import TIMEOUT_S, wait_until

from simulation import simulate_readings, teach_contexts
from teasense import Recogniser
from teasense.api import Operations
from teasense.console import Console
from teasense.daemon.client import connect


@pytest.fixture
def recogniser(tmp_path):
    """Taught desk, walk and run up to 45 s, and saved. Then, unsaved, 20 s of bed and 20 s of desk."""
    with Recogniser(tmp_path / "profile") as recogniser:
        teach_contexts(recogniser)
        recogniser.save()
        recogniser.feed(simulate_readings([("bed", 20), ("desk", 20)], seed=3, start=45))
        yield recogniser


@pytest.fixture
def call(recogniser):
    return Operations(recogniser).call


@pytest.fixture
def run_line(call):
    console = Console(call)
    return lambda line: "\n".join(console.run_line(line))


class Terminal:
    """The user's end of a pty."""

    def __init__(self):
        import tty

        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.name = os.ttyname(self.slave)
        self._unread = b""

    def send_keys(self, keys):
        os.write(self.master, keys if isinstance(keys, bytes) else keys.encode())

    def read_until(self, text):
        """Return the output up to and including `text`."""
        deadline = time.monotonic() + TIMEOUT_S
        while text.encode() not in self._unread:
            readable = select.select([self.master], [], [], max(0, deadline - time.monotonic()))[0]
            assert readable, self._unread
            assert time.monotonic() < deadline, self._unread
            self._unread += os.read(self.master, 1 << 16)
        before, separator, self._unread = self._unread.partition(text.encode())
        return (before + separator).decode()

    def close(self):
        while self.master is not None:
            os.close(self.master)
            os.close(self.slave)
            self.master = None


@pytest.fixture
def create_terminal():
    terminals = []
    yield lambda: terminals.append(Terminal()) or terminals[-1]
    for terminal in terminals:
        terminal.close()


@pytest.fixture
def start_daemon():
    @contextmanager
    def run_daemon(profile, *options):
        """Run a daemon on the virtual board, and yield its `call` once it has 900 samples."""
        Recogniser(profile).close()
        command = [sys.executable, "-m", "teasense", "run", "virtual", "--profile", profile, *options]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process, connect(profile) as call:
            try:
                wait_until(lambda: (status := call("status", {}))["samples"] >= 900 and status["connected"])
                yield call
            finally:
                process.terminate()
        assert process.returncode == 0

    return run_daemon
