import subprocess
import sys

import numpy as np
import pytest

from teasense import Channel, Readings
from teasense.core.clock import Clock
from teasense.storage import Profile, ProfileBusyError, database
from teasense.storage.bulk_import import begin_bulk_transaction

ROW_COUNT = 1_000_000  # More than SQLite's cache holds, so that pages reach the file before the commit.
CRASH_SCRIPT = f"""import os, runpy, sys
names = runpy.run_path({__file__!r})
with names["Profile"](sys.argv[1]) as profile, names["begin_bulk_transaction"](profile):
    names["save_recording"](profile)
    os._exit(0)"""


def save_recording(profile):
    times = np.arange(ROW_COUNT) / 100
    readings = Readings.of([Channel("light", 100)], times, np.sin(times))
    recording = profile.recordings.begin_recording(Clock(), 0.0)
    for rows in slice(10), slice(10, 20), slice(20, -10), slice(-10, None):
        profile.readings.append(recording.id, readings[rows])
    profile.save({}, {})
    return readings


def count_recordings(directory):
    with Profile(directory, write=False) as profile:
        assert profile.database.fetch_value("PRAGMA integrity_check") == "ok"
        return len(profile.recordings.list_recordings())


def test_first_import_stores_every_row_and_restores_the_write_ahead_log(tmp_path):
    with Profile(tmp_path) as profile, begin_bulk_transaction(profile):
        expected = save_recording(profile)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lock.sqlite", "profile.sqlite"]
    with Profile(tmp_path, write=False) as profile:
        assert profile.database.fetch_value("PRAGMA journal_mode") == "wal"
        blocks = list(profile.readings.read_range(1, 0, np.inf))
    assert np.array_equal(np.concatenate([block.values for block in blocks]), expected.values)


@pytest.mark.parametrize("earlier_count", [0, 1])
def test_crash_during_import_leaves_the_profile_unchanged(tmp_path, earlier_count):
    with Profile(tmp_path) as profile:
        for _ in range(earlier_count):
            save_recording(profile)
    subprocess.run([sys.executable, "-c", CRASH_SCRIPT, tmp_path], check=True)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) > 5 * ROW_COUNT
    assert count_recordings(tmp_path) == earlier_count
    with Profile(tmp_path) as profile:
        assert profile.database.fetch_value("PRAGMA journal_mode") == "wal"


def test_earlier_recordings_are_readable_during_an_import(tmp_path):
    with Profile(tmp_path) as profile:
        save_recording(profile)
        with begin_bulk_transaction(profile):
            save_recording(profile)
            assert count_recordings(tmp_path) == 1


def test_first_import_succeeds_beside_an_open_reader(tmp_path):
    with Profile(tmp_path) as profile, Profile(tmp_path, write=False), begin_bulk_transaction(profile):
        save_recording(profile)
    assert count_recordings(tmp_path) == 1


def test_reader_during_first_import_is_told_that_the_profile_is_busy(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_S", 0.01)
    with Profile(tmp_path) as profile, begin_bulk_transaction(profile):
        save_recording(profile)
        with pytest.raises(ProfileBusyError, match="another teasense"):
            count_recordings(tmp_path)
