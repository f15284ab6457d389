import json
import os
import time
from itertools import pairwise

import pytest
from tests.support.daemon_rig import TIMEOUT_S, AcceleratedDaemonProcess, PtyBoard

from home_simulation import format_log_lines, simulate_home, write_rooms
from teasense.sinks import async_writer


@pytest.fixture(autouse=True)
def _buffered_output(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


def test_json_output_streams_until_the_pipe_closes(tmp_path):
    with (
        PtyBoard(tmp_path / "b", 10).plug() as board,
        AcceleratedDaemonProcess(tmp_path / "p", board.path, "--json") as daemon,
    ):
        lines = [json.loads(daemon.process.stdout.readline()) for _ in range(5)]
        daemon.call("label", name='"; rm x')
        while lines[-1]["context"] != '"; rm x':
            lines.append(json.loads(daemon.process.stdout.readline()))
        daemon.process.stdout.close()
        assert daemon.process.wait(TIMEOUT_S) == 0
        assert "Error" not in daemon.process.stderr.read()
        assert not (tmp_path / "p/daemon.json").exists()
    assert list(lines[0]) == ["time", "context", "confidence", "novelty", "changed", "backlog"]
    assert [line["changed"] for line in lines] == [True, *[False] * (len(lines) - 2), True]
    assert not any(line["backlog"] for line in lines)


def test_slow_reader_receives_the_whole_backlog(tmp_path):
    events = format_log_lines(simulate_home(3)[0])
    (log := tmp_path / "home.txt").write_text("".join(events))
    options = "--json", "--rooms", write_rooms(tmp_path / "rooms.csv")
    prelude = "from teasense.sinks import async_writer as w; w.MAX_QUEUED_LINES, w.BLOCKING_LINES = 100, 50"
    times, last_event_time = [], "T".join(events[-1].split()[:2])
    with AcceleratedDaemonProcess(tmp_path / "p", log, *options, prelude=prelude) as daemon:
        while not times or times[-1] < last_event_time:
            line = json.loads(daemon.process.stdout.readline())
            assert line["backlog"] or line["time"] >= last_event_time
            times.append(line["time"])
            time.sleep(0.0001)
        assert "dropped" not in daemon.stop()[1]
    assert len(times) > 4000
    assert all(earlier <= later for earlier, later in pairwise(times))


def test_stalled_reader_blocks_the_writer_only_once(monkeypatch):
    monkeypatch.setattr(async_writer, "STALL_TIMEOUT_S", 0.05)
    read_fd, write_fd = os.pipe()
    with open(read_fd) as reader, open(write_fd, "w") as stream:
        output = async_writer.AsyncWriter(stream)
        for index in range(20_000):
            output.write(f"{index:99}\n", wait=True)
        received = [int(reader.readline()) for _ in range(20_000 - output.dropped_count)]
        output.close()
    assert async_writer.MAX_QUEUED_LINES <= len(received) < 20_000
    assert received[: async_writer.MAX_QUEUED_LINES] == list(range(async_writer.MAX_QUEUED_LINES))
