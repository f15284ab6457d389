import sys
import time

import pytest
from simulated_sources import Driver
from tests.support.daemon_rig import PtyBoard


@pytest.fixture
def profile(tmp_path):
    return tmp_path / "profile"


@pytest.fixture
def board(tmp_path):
    """A simulated board at ten times real time."""
    with PtyBoard(tmp_path / "board", speed=10).plug() as plugged:
        yield plugged


@pytest.fixture
def driver(profile, monkeypatch):
    driver = Driver(profile)
    monkeypatch.setattr(time, "time", lambda: driver.now)
    return driver


@pytest.fixture(autouse=True)
def _shared_bytecode(monkeypatch, tmp_path_factory):
    """Share a bytecode cache, because compilation would otherwise dominate each daemon's startup time."""
    if sys.dont_write_bytecode:
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
