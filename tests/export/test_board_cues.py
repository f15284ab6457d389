"""The board's cues equal the host's to within one quantisation step."""

from array import array

import numpy as np
import pytest
from tools.onboard.playback import compute_host_windows, create_hello, iterate_board_windows
from tools.onboard.simulated import HELLO, NAMES, clip_samples, simulate_activity, simulate_extremes

from teasense import TeasenseError
from teasense.protocol.board_cues import BoardCues, create_firmware_cues
from teasense_board import fixed_point
from teasense_board.framing import TICK_MASK

pytestmark = pytest.mark.usefixtures("overflow_checks")


def create_signed_hello(tick_hz=100, *dividers, names=NAMES):
    """Return a hello whose readings are exact in float32, which excludes rounding on the host."""
    return create_hello(names, tick_hz, [1] * len(names), [-32768] * len(names), *dividers)


def assert_cues_match_host(hello, samples, ticks=None):
    board, host = BoardCues(hello), compute_host_windows(hello, samples, ticks)
    assert board.layout == host.layout
    seconds = [
        (list(cues.values), cues.tick / hello.tick_hz, cues.after_gap)
        for cues in iterate_board_windows(create_firmware_cues(hello), hello, samples, ticks)
    ]
    vectors, times, gaps = zip(*seconds, strict=True)
    assert list(times) == host.times.tolist()
    assert list(gaps) == np.isinf(host.elapsed_s).tolist()
    roots = np.array([cue.root for cue in board.layout.cues])
    board_values, host_values = (
        np.where(roots > 1, np.abs(values) ** (1 / roots), values)
        for values in (board.decode(vectors), host.values)
    )
    errors = np.abs(board_values - host_values) / board.steps
    mismatches = np.argwhere((errors > 1) | (np.isnan(board_values) != np.isnan(host_values)))
    assert not [
        (row, board.layout.cues[column].name, errors[row, column]) for row, column in mismatches.tolist()
    ]


def test_overflow_check_detects_overflow():
    with pytest.raises(AssertionError, match="32 bits"):
        fixed_point.correlate(array("i", [1 << 16] * 4), 0, 0, 4, 1)


def test_log2_exp2_have_four_digit_precision():
    numbers = np.unique(np.geomspace(1, 2**29 - 2**16, 2000).astype(int))
    logs = np.array([fixed_point.log2(number) for number in numbers.tolist()])
    assert np.abs(logs / fixed_point.OCTAVE - np.log2(numbers)).max() < 2e-4
    assert [fixed_point.exp2(log) for log in logs.tolist()] == pytest.approx(numbers, rel=2e-4, abs=0.5)


@pytest.mark.parametrize(("tick_hz", "seconds"), [(100, 100), (50, 30), (33, 20), (10, 20), (1000, 6)])
def test_extreme_signals_match_host(tick_hz, seconds):
    assert_cues_match_host(
        create_signed_hello(tick_hz), np.vstack([simulate_extremes(seed, tick_hz) for seed in range(seconds)])
    )


@pytest.mark.parametrize("tick_hz", [100, 2048])
def test_pulse_waveforms_match_host(tick_hz):
    ticks = np.arange(tick_hz)[:, None]
    waves = [ticks == 0, ticks != 7, ticks % 2, ticks < tick_hz // 3]
    samples = np.vstack([clip_samples(wave * np.array([1, 700, 65534])) for wave in waves])
    assert_cues_match_host(create_signed_hello(tick_hz, names=["a", "b", "light"]), samples)


def test_per_axis_scales_match_host():
    scales = np.array([1, -1.25, 0.75, -2, 2, 8, -0.5, 3]) / 1024
    assert_cues_match_host(create_hello(NAMES, 100, scales, -scales * 30000), simulate_activity(1, 5))


def test_mixed_rates_match_host():
    samples = simulate_activity(2, 24)
    samples[500:1900, 7] = 0xFFFF
    assert_cues_match_host(create_signed_hello(100, 1, 1, 1, 3, 3, 3, 20, 200), samples)


def test_missing_samples_match_host():
    samples = simulate_activity(3, 6)
    samples[np.random.default_rng(0).random(samples.shape) < 0.1] = 0xFFFF
    samples[100:200, 0] = samples[200:300, 4] = samples[400:500] = 0xFFFF
    assert_cues_match_host(HELLO, samples)


def test_missed_ticks_match_host():
    ticks = np.r_[0:130, 137:195, 203:330, 590:777, 1000:1200]
    assert_cues_match_host(HELLO, simulate_activity(4, 12)[ticks], ticks)


def test_one_hertz_cues_equal_readings():
    hello = create_signed_hello(1, names=["temperature", "pressure"])
    seconds = iterate_board_windows(create_firmware_cues(hello), hello, clip_samples(np.array([[0, 65534]])))
    assert BoardCues(hello).decode([list(cues.values) for cues in seconds]).tolist() == [[-32768, 32766]]


def test_tick_wraparound_does_not_change_cues():
    samples = simulate_activity(1, 4)
    first_tick = TICK_MASK // 100 * 100 - 100
    cues, seconds = create_firmware_cues(HELLO), []
    for offset in range(0, 400, 10):
        cues.add_frame(
            bytearray(samples[offset : offset + 10].tobytes()), 0, (first_tick + offset) & TICK_MASK, 0, 10
        )
        while cues.busy:
            if cues.run_step():
                seconds.append((list(cues.values), cues.after_gap))
    unwrapped = iterate_board_windows(create_firmware_cues(HELLO), HELLO, samples)
    assert seconds == [(list(cues.values), cues.after_gap) for cues in unwrapped]


@pytest.mark.parametrize(
    "names",
    [
        "aX aY aZ gX gY gZ lux mic",
        "gyro_z accel_y gyro_x light accel_x gyro_y accel_z mic",
        "left_acc.x left_acc.y left_acc.z mag_x mag_y mag_z a b",
    ],
)
def test_body_detection_matches_host(names):
    assert_cues_match_host(create_signed_hello(names=names.split()), simulate_activity(5, 2))


def test_body_unknown_to_board_loses_only_body_cues():
    hello = create_signed_hello(names=["acc_x", "acc_y", "acc_z", "rot_x", "rot_y", "rot_z"])
    names = {cue.name for cue in BoardCues(hello).layout.cues}
    assert {"acc.energy", "rot_x.variance"} <= names
    assert "rot.upright_energy" not in names  # The board would measure it along the rotation's own mean.


def test_excessive_sample_rate_is_rejected():
    with pytest.raises(TeasenseError, match="too fast"):
        BoardCues(create_signed_hello(2000))
