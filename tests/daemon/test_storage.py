import resource

import pytest
from decision_output import parse_decisions, replay_decisions
from tests.support.daemon_rig import AcceleratedDaemonProcess, wait_until
from tools.bench.daemon.kills import kill_repeatedly

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.formats.capture import CaptureFile
from teasense.sources import recorder
from teasense.storage import Profile


def set_file_size_limit(pid, size):
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_acknowledged_labels_survive_sigkill(tmp_path):
    results = kill_repeatedly(tmp_path, 4, (0.2, 1.0), 0.05, seed=0)
    assert results.acknowledged_labels


def test_daemon_recovers_from_a_full_disk(profile, board, tmp_path):
    capture, timing = tmp_path / "capture", {"save_interval_s": 0.1, "save_delay_s": 0.1}
    with AcceleratedDaemonProcess(profile, board.path, "--record", capture, "--json", **timing) as daemon:
        daemon.wait_for_readings(4)
        daemon.call("label", name="before")
        # within the next record
        set_file_size_limit(daemon.process.pid, size := capture.stat().st_size + 100)
        daemon.wait_for_status(lambda status: "cannot use the profile" in str(status["storage_fault"]))
        with pytest.raises(TeasenseError, match="cannot use the profile"):
            daemon.call("label", name="refused")
        wait_until(lambda: capture.stat().st_size == size)
        assert daemon.wait_for_readings(5)["contexts"] == ["before"]
        assert capture.stat().st_size == size
        set_file_size_limit(daemon.process.pid, resource.RLIM_INFINITY)
        daemon.call("label", name="after", last_s=4)
        daemon.wait_for_status(lambda status: status["storage_fault"] is None)
        output, stderr = daemon.stop()
    assert stderr.count("Recognition continues") == 2
    assert stderr.count(" again.") >= 2
    live_decisions = parse_decisions(output)
    assert replay_decisions(capture, None) == live_decisions
    with Profile(profile, write=False) as opened:
        assert opened.get_status()["contexts"] == ["before", "after"]
        assert sum(run.end - run.start for run in opened.timeline.iterate_runs(1)) == len(live_decisions)


def test_capture_backlog_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_BACKLOG_BYTES", 10_000)
    with recorder.BufferedCaptureWriter(tmp_path / "capture", Clock()) as capture:
        set_file_size_limit(0, 1000)
        try:
            for second in range(0, 300, 3):
                capture.write_received(bytes(500), second)
        finally:
            set_file_size_limit(0, resource.RLIM_INFINITY)
        assert "File too large" in capture.error
    assert capture.error is None
    assert capture.lost_bytes > 39_000
    assert 10_000 < capture.path.stat().st_size < 12_000
    source = CaptureFile(capture.path)
    list(source)
    assert not [cause for cause in source.skipped.counts if "capture" in cause]


def test_copied_profile_permissions_are_restored(profile):
    Profile(profile).close()
    (profile / "profile.sqlite").chmod(0o644)
    with Profile(profile):
        assert {path.stat().st_mode & 0o777 for path in profile.iterdir()} == {0o600}
