from itertools import pairwise

import numpy as np
import pytest

from teasense.protocol.link import Link
from wire_examples import SpecBoard, concatenate_readings, receive_individually

START = 1.8e9


def build_reads(arrivals, board=None):
    """Return reads of 10-tick frames at 100 Hz. `arrivals` are in seconds after START."""
    board = board or SpecBoard((1,))
    reads = [(board.build_hello(), START + arrivals[0])]
    return reads + [(board.build_samples(), START + arrival) for arrival in arrivals]


def build_arrivals(seconds):
    return np.arange(10 * seconds) / 10 + 0.09


def decode_times(reads):
    return concatenate_readings(Link().receive_reads(reads))[0] - START


@pytest.mark.parametrize("drift", [0, 1e-4, -1e-4, 5e-3, -5e-3])
def test_times_track_the_host_clock_despite_drift(drift):
    jitter = np.random.default_rng(0).exponential(0.01, 6000)
    times = decode_times(build_reads(build_arrivals(600) * (1 + drift) + jitter))
    assert np.abs(times - np.arange(60_000) / 100 * (1 + drift))[100:].max() < 0.02
    assert 0.0093 < np.diff(times).min() <= np.diff(times).max() < 0.0101


@pytest.mark.parametrize("stall_s", [1, 8])
def test_burst_after_a_stall_keeps_its_sample_times(stall_s):
    arrivals = build_arrivals(30)
    arrivals[50 : 50 + 10 * stall_s] = 5 + stall_s + np.arange(10 * stall_s) * 1e-4
    assert np.abs(decode_times(build_reads(arrivals)) - np.arange(3000) / 100).max() < 0.01 * stall_s


def test_backlog_in_the_first_read_is_backdated():
    data = b"".join(data for data, _ in build_reads(build_arrivals(5)))
    np.testing.assert_allclose(decode_times([(data, START + 4.99)]), np.arange(500) / 100, atol=1e-6)


def test_tick_wraparound_leaves_no_gap():
    times = decode_times(build_reads(build_arrivals(3), SpecBoard((1,), tick=2**30 - 105)))
    np.testing.assert_allclose(times, np.arange(300) / 100, atol=1e-6)


@pytest.mark.parametrize("tick", [0, 2**29 + 5000, 2**30 - 20_000])
def test_reset_leaves_a_gap_of_its_duration(tick):
    times = decode_times(
        build_reads(build_arrivals(2), SpecBoard((1,), tick=tick)) + build_reads(build_arrivals(2) + 3.5)
    )
    np.testing.assert_allclose(times, np.r_[0:200, 350:550] / 100, atol=1e-6)


def test_forward_clock_step_becomes_one_gap():
    arrivals = build_arrivals(20)
    arrivals[50:] += 3600
    times = decode_times(build_reads(arrivals))
    assert (np.diff(times) > 0.011).sum() == 1
    assert np.diff(times).min() > 0
    np.testing.assert_allclose(times[900:], np.arange(900, 2000) / 100 + 3600, atol=1e-6)


def test_backward_clock_step_starts_a_new_block():
    arrivals = build_arrivals(10)
    arrivals[50:] -= 3600
    before, after = Link().receive_reads(build_reads(arrivals))
    assert (before.until, after.times[0]) == (START + 5, START + 5 - 3600)


@pytest.mark.parametrize("step_s", [-1.5, 0.5])
def test_small_clock_step_is_slewed(step_s):
    arrivals = build_arrivals(90)
    arrivals[50:] += step_s
    times = decode_times(build_reads(arrivals))
    assert 0.0093 < np.diff(times).min() <= np.diff(times).max() < 0.0101
    assert times[-1] == pytest.approx(89.99 + step_s, abs=1e-3)


def test_block_never_starts_before_the_previous_until():
    jitter = np.random.default_rng(1).exponential(0.03, 100)
    reads = build_reads(np.sort(build_arrivals(10) + jitter)) + build_reads(build_arrivals(1) + 9.9)
    blocks = receive_individually(Link(), reads)
    assert all(later.times[0] >= earlier.until for earlier, later in pairwise(blocks))
