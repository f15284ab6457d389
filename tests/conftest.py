import os
import time
from pathlib import Path

import pytest
from hypothesis import settings

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Timestamps with no offset are in the host's zone. Tests that need another zone set it themselves.
os.environ["TZ"] = "UTC"
time.tzset()


@pytest.fixture
def host_zone(monkeypatch):
    """A function that sets the time zone of this process and its children."""

    def set_host_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield set_host_zone
    monkeypatch.undo()
    time.tzset()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real recordings are not in ../shared/data")
    return SHARED_DATA


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has everything that the tests need, so a skip there hides a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[-1]}"
    return report
