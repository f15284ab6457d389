"""Captures of the emulated board, replayed through a pty into the real daemon. No emulator is needed."""

import os
import select
import tty

import numpy as np
import pytest
from tests.support.daemon_rig import TIMEOUT_S

from board_time import VirtualTimeDaemon
from record_replays import POWER_CUT_S, REPLAY_DIRECTORY, SCENE_S, SCENE_SEQUENCE
from teasense.core.readings import Readings
from teasense.core.source import SkippedInput
from teasense.formats import capture
from teasense.formats.capture_records import RecordReader
from teasense.protocol.link import LOST_FRAMES

LABELLED_SCENE_COUNT = 3  # The first scenes, each labelled shortly before its end.
SETTLING_S = 4
BOOT_S = 6  # The board had sources to compile.


def iterate_reads(path):
    with capture.CaptureFile(path)._open_file() as file:
        reader = RecordReader(file, SkippedInput())
        while records := reader.read(capture.BATCH_SIZE):
            reads = records[records.kinds == capture.READS]
            for description, data in zip(reads.get_descriptions(), reads.get_data(), strict=True):
                for arrival_s, size in capture._READ_ENTRY.iter_unpack(description):
                    yield bytes(data[:size]), arrival_s
                    data = data[size:]


@pytest.fixture
def pty():
    board_end, host_end = os.openpty()
    tty.setraw(host_end)
    yield board_end, os.ttyname(host_end)
    os.close(board_end)
    os.close(host_end)


@pytest.mark.parametrize("name", ["clean", "damaged"])
def test_daemon_makes_expected_decisions(name, pty, tmp_path):
    board_end, port = pty
    recorded = capture.CaptureFile(REPLAY_DIRECTORY / f"{name}.capture")
    sample_count = sum(np.isfinite(block.values).sum() for block in recorded if isinstance(block, Readings))
    pending_labels = [
        ((index + 1) * SCENE_S - 1, scene)
        for index, scene in enumerate(SCENE_SEQUENCE[:LABELLED_SCENE_COUNT])
    ]
    with VirtualTimeDaemon(tmp_path / "profile", port) as daemon:
        daemon.wait_for_status(lambda _: True)
        assert select.select([board_end], [], [], TIMEOUT_S)[0]  # The daemon requested the stream.
        for data, arrival_s in iterate_reads(recorded.path):
            daemon.set_time(arrival_s)
            os.write(board_end, data)
            daemon.wait_until_drained()
            if select.select([board_end], [], [], 0)[0]:
                os.read(board_end, 4096)
            if pending_labels and arrival_s >= pending_labels[0][0]:
                daemon.call("label", name=pending_labels.pop(0)[1], last_s=8)
        daemon.set_time(arrival_s + 10)  # Flushes the daemon's buffered input.
        status = daemon.wait_for_status(lambda status: status["samples"] >= sample_count)
        decisions = dict(daemon.collect_decisions())

    assert status["samples"] == sample_count
    assert status["damaged_frames"] == recorded.skipped.counts[LOST_FRAMES]
    assert status["damaged_frames"] > 20 if name == "damaged" else not any(status["skipped"].values())
    assert {decisions[second] for second in decisions if second < SCENE_S - 2} == {"unknown"}
    downtime = range(POWER_CUT_S, POWER_CUT_S + BOOT_S) if name == "damaged" else ()
    expected = {
        second: SCENE_SEQUENCE[second // SCENE_S]
        for second in range(LABELLED_SCENE_COUNT * SCENE_S, len(SCENE_SEQUENCE) * SCENE_S)
        if second % SCENE_S >= SETTLING_S and second not in downtime
    }
    assert {second: decisions.get(second) for second in expected} == expected
