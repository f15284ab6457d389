"""The board's cues and recogniser on the emulated Pico. `pytest -s` shows their CPU and heap usage."""

import json
from pathlib import Path

import numpy as np
import pytest
from tools.onboard.playback import decide_on_board, decide_on_host, iterate_board_windows, load_case
from tools.onboard.simulated import HELLO, create_frozen_learner, simulate_activity, simulate_extremes

from teasense.export import build_model
from teasense.protocol.board_cues import BoardCues, create_firmware_cues
from teasense_board.fixed_point import RATIO_ONE, RATIO_ZERO

WAIST = Path(__file__).resolve().parents[2] / "shared" / "data" / "waist"

pytestmark = pytest.mark.timeout(400)  # Busy code is emulated at an eighth of its speed, or less.


def start_player(pico, firmware, hello, samples, model=b""):
    channels = [[channel.name for channel in hello.channels], hello.scales, hello.offsets, hello.tick_hz]
    files = {name: data for name, data in firmware.items() if name.startswith("teasense_board/")}
    files |= {path.name: path.read_bytes() for path in Path(__file__).with_name("maths").glob("*.py")}
    files |= {"channels": json.dumps(channels), "samples": samples.astype("<u2").tobytes(), "model": model}
    pico.start(files)


def run_player(pico, call):
    return [json.loads(line) for line in pico.execute(f"import player; player.{call}", 120).splitlines()]


def test_pico_cues_match_cpython(pico, firmware):
    samples = np.vstack([simulate_extremes(seed) for seed in range(20)])
    samples[310:330, 1] = samples[500:600, 4] = samples[700:800, 0] = 0xFFFF
    start_player(pico, firmware, HELLO, samples)
    _, *seconds = run_player(pico, "play_fixed_point(False)")
    expected = [
        list(cues.values) for cues in iterate_board_windows(create_firmware_cues(HELLO), HELLO, samples)
    ]
    assert [second[0] for second in seconds] == expected
    assert [second[4] for second in seconds] == [0] * 20


def test_eight_channel_recognition_meets_resource_budgets(pico, firmware):
    learner = create_frozen_learner()
    model = build_model(learner, HELLO)
    samples = np.vstack(
        [simulate_activity(activity_index, 2, seed=1) for activity_index in (1, 2, 3, 4, 5, 6, 9)]
    )
    start_player(pico, firmware, HELLO, samples, model.data)
    (code, heap), *seconds = run_player(pico, "play_fixed_point(True)")
    _, states, total_us, max_step_us, allocated = zip(*seconds, strict=True)
    assert [learner.names[state] for state in states] == decide_on_board(model.data, HELLO, samples)
    assert set(states) == set(range(7))

    board = BoardCues(HELLO)
    units = [(1 / RATIO_ONE, -RATIO_ZERO / RATIO_ONE)] * board.size
    for slot, step, origin in zip(board.slots, board.steps.tolist(), board.origins.tolist(), strict=True):
        units[slot] = step, origin
    float_states, float_us = zip(*run_player(pico, f"play_floats({units}, 6)"), strict=True)
    assert float_states == states[:6]
    speedup = sum(float_us) / sum(total_us[:6])
    print(f"{np.mean(total_us) / 1e4:.2f}% CPU, {speedup:.1f} times less than floats, ", end="")
    print(f"longest step {max(max_step_us)} us, heap {heap} B with code {code} B, model {len(model.data)} B")
    assert max(total_us) < 35_000
    assert max(max_step_us) < 5_000
    assert not any(allocated)
    assert speedup >= 10


def test_pico_matches_host_on_real_recording(pico, firmware):
    if not WAIST.is_dir():
        pytest.skip("the real recordings are not in ../shared/data")
    subject = load_case(WAIST / "01")
    model = build_model(subject.learner, subject.hello, windows=[subject.teach_windows])
    samples = subject.samples[: 180 * 50]
    start_player(pico, firmware, subject.hello, samples, model.data)
    contexts = [subject.learner.names[second[1]] for second in run_player(pico, "play_fixed_point(True)")[1:]]
    assert contexts == decide_on_board(model.data, subject.hello, samples)
    agreement = np.mean(np.array(contexts) == decide_on_host(subject)[:180])
    print(f"{agreement:.1%} of {len(contexts)} decisions agree")
    assert agreement >= 0.98
