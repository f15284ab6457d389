"""The behaviour that all live sources share, and a daemon with two of them."""

import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from tests.support.daemon_rig import ACCELERATED_TIMING, PtyBoard, wait_until
from tests.support.mosquitto import Mosquitto

from home_simulation import START_TIME, write_rooms
from teasense import Channel, Readings, Recogniser
from teasense.daemon.loop import Daemon
from teasense.daemon.source_state import SourceState, open_sources
from teasense.sources.arguments import SourceIdentity
from teasense.sources.base import Checkpoint, Gap, SourceServices
from teasense.sources.board import LiveBoard
from teasense.sources.registry import SourceOptions, get_source_type
from teasense.transport.mqtt.broker import Broker
from teasense.transport.serial_port import PortBusyError, SerialPort


def create_source(url, services, **options):
    return get_source_type(str(url)).create(SourceOptions(str(url), **options), services)


def append_event(path, second, sensor="sofa"):
    with path.open("a") as file:
        file.write(f"2024-01-01 00:00:{second:02} {sensor} ON\n")
    return path


def create_log(path, services, name=""):
    return create_source(path, services, rooms=write_rooms(path.with_suffix(".csv")), name=name)


@pytest.fixture
def services():
    return SourceServices(ACCELERATED_TIMING)


@pytest.fixture(params=["board", "log", "mqtt"])
def source(request, services, tmp_path):
    """An unopened source that has readings to deliver. The test holds the lock."""
    if request.param == "board":
        source = create_source(request.getfixturevalue("board").path, services)
    elif request.param == "log":
        source = create_log(append_event(tmp_path / "log", 1), services)
    else:
        mosquitto = Mosquitto(tmp_path / "mosquitto").start()
        mosquitto.listen("none").publish("zigbee2mqtt/hall", '{"occupancy": true}', retain=True)
        source = create_source(mosquitto.url, services, broker=Broker.from_url(mosquitto.url))
    with services.lock, closing(source):
        yield source
    if request.param == "mqtt":
        mosquitto.stop()


def wait_for_readings(source):
    return wait_until(lambda: [event for event in source.poll(-math.inf) if isinstance(event, Readings)])


def test_first_run_starts_a_recording(source):
    assert source.open(Checkpoint()) == [Gap()]


def test_source_is_connected_once_it_delivers(source):
    source.open(Checkpoint())
    assert wait_for_readings(source)[0].channels
    status = source.get_status()
    assert (status.is_connected, status.error, status.reconnection_count) == (True, None, 0)
    assert status.location


def test_checkpoint_is_json_under_declared_keys(source):
    source.open(Checkpoint())
    wait_for_readings(source)
    assert json.loads(json.dumps(source.get_checkpoint(START_TIME))).keys() <= set(source.checkpoint_keys)


def test_poll_releases_the_lock(source, services):
    def acquire_lock():
        with services.lock:
            return True

    source.open(Checkpoint())
    with ThreadPoolExecutor() as executor:
        future = executor.submit(acquire_lock)
        wait_until(lambda: (source.poll(-math.inf), future.done())[1])
    assert future.result()


def test_close_needs_no_open(source):
    assert source.close() == []


def test_closed_source_has_no_readings(source):
    source.open(Checkpoint())
    wait_for_readings(source)
    source.close()
    assert source.drain() + source.close() == []


@contextmanager
def run_sources(profile, sources, services):
    """Yield a daemon that runs on another thread, and that thread's future."""
    stop = threading.Event()
    with Recogniser(profile) as recogniser, ThreadPoolExecutor() as executor:
        kinds = ["board" if isinstance(source, LiveBoard) else "home" for source in sources]
        identities = [SourceIdentity(s.name, s.name, s.name, k) for s, k in zip(sources, kinds, strict=True)]
        states = open_sources(sources, identities, recogniser)
        with closing(Daemon(recogniser, states, services)) as daemon:
            future = executor.submit(daemon.run, stop)
            try:
                yield daemon, future
            finally:
                stop.set()
                future.exception()


def wait_for_samples(daemon, sample_count):
    wait_until(lambda: daemon.call("status")["samples"] >= sample_count)
    return daemon.call("status")


def test_version_1_log_position_resumes(profile, services, tmp_path):
    path = append_event(append_event(tmp_path / "log", 1), 2)
    source = create_log(path, services)
    first_time = source.clock.parse("2024-01-01T00:00:01")
    with Recogniser(profile) as recogniser, services.lock, closing(source):
        recogniser.begin(source.clock)
        recogniser.feed(Readings.of([Channel("sofa", binary=True)], [first_time + 30], [1]))
        recogniser.profile.database.set_metadata("place_in_log", [recogniser.latest_time, first_time, 1])
        assert SourceState(source, recogniser).initial_events == []
        assert wait_for_readings(source)[0].times.tolist() == [first_time + 1]


def test_two_sources_resume_from_their_own_checkpoints(profile, services, tmp_path):
    paths = [append_event(tmp_path / name, 1) for name in ("first", "second")]
    with run_sources(profile, [create_log(path, services, path.name) for path in paths], services) as (
        daemon,
        _,
    ):
        wait_for_samples(daemon, 2)
        append_event(paths[0], 3)
        status = wait_for_samples(daemon, 3)
    assert [source["source"] for source in status["sources"].values()] == list(map(str, paths))
    append_event(paths[1], 2)
    with run_sources(profile, [create_log(path, services, path.name) for path in paths], services) as (
        daemon,
        _,
    ):
        assert wait_for_samples(daemon, 4)["samples"] == 4


def test_blocked_source_does_not_delay_another(profile, services, board, tmp_path, monkeypatch):
    is_blocked, unblock = threading.Event(), threading.Event()

    def read_blocking(port):
        is_blocked.set()
        unblock.wait()
        return b""

    monkeypatch.setattr(SerialPort, "read", read_blocking)
    path = append_event(tmp_path / "log", 1)
    sources = [create_source(board.path, services), create_log(path, services, "log")]
    with run_sources(profile, sources, services) as (daemon, _):
        try:
            wait_until(is_blocked.is_set)
            append_event(path, 2)
            statuses = wait_for_samples(daemon, 2)["sources"]
        finally:
            unblock.set()
    assert [status["connected"] for status in statuses.values()] == [False, True]


def test_refused_source_does_not_stop_another(profile, services, board, tmp_path):
    with Recogniser(profile) as recogniser:
        recogniser.feed(Readings.of([Channel("acc_x", 50, "g")], [0, 0.02], [1, 2]))
    path = append_event(tmp_path / "log", 1)
    sources = [create_source(board.path, services, name="board"), create_log(path, services, "log")]
    with run_sources(profile, sources, services) as (daemon, _):
        assert "board: the channel 'acc_x' is in V" in wait_until(
            lambda: daemon.call("status")["source_fault"]
        )
        append_event(path, 2)
        assert wait_for_samples(daemon, 4)["sources"]["log"]["connected"]


def test_lease_closes_only_the_requested_port(profile, services, board, tmp_path):
    with PtyBoard(tmp_path / "second", speed=10).plug() as second:
        sources = [create_source(port.path, services, name=port.path.name) for port in (board, second)]
        with run_sources(profile, sources, services):
            assert services.lease.lend("test", str(second.path))["lent"]
            SerialPort(str(second.path)).close()
            with pytest.raises(PortBusyError):
                SerialPort(str(board.path))
