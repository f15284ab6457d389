"""A model at the limit of the search's cost, on an emulated Pico that streams. `pytest -s` shows its load."""

import numpy as np
import pytest

from standalone import play_readings
from teasense import Readings, Recogniser
from teasense.device.push import build_profile_model
from teasense.export.builder import compute_search_limit
from teasense.protocol.hello import parse_hello
from teasense.protocol.link import STREAM_COMMAND, Link
from teasense_board.recogniser import READ_COST

WIRING = "mpu6050 rate={0}\nadc light pin=26 rate={0}\nadc co pin=27 rate={0}"


def simulate_readings(seed, seconds, rate_hz):
    """Noise, in which prototypes are about equally far, so that few comparisons end early."""
    noise = np.random.default_rng(seed).normal(0, 0.05, (seconds * rate_hz, 8))
    return noise * [1, 1, 1, 90, 90, 90, 1, 1] + [0, 0, 1, 0, 0, 0, 1, 1]


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("context_count", "label_s", "rate_hz"), [(19, 10, 100), (7, 40, 100), (19, 10, 25)])
def test_the_largest_model_takes_at_most_12_percent_of_the_cpu(
    pico, firmware, tmp_path, context_count, label_s, rate_hz
):
    files = firmware | {"wiring.txt": WIRING.format(rate_hz)}
    pico.attach("mpu6050", 0x68)
    pico.start(files)
    pico.write(b"hello\n")
    hello = parse_hello(pico.read_until(b"\r\n").strip())
    assert hello.tick_hz == rate_hz
    with Recogniser(tmp_path) as recogniser:
        for index in range(context_count):
            times = label_s * index + np.arange(label_s * rate_hz) / rate_hz
            recogniser.feed(
                Readings.of(
                    hello.channels, times, simulate_readings(index, label_s, rate_hz), label_s * (index + 1)
                )
            )
            recogniser.label(f"context {index}", times[0], times[-1])
    model, _ = build_profile_model(hello, tmp_path)
    assert model.prototype_count * (model.cue_count + READ_COST) > 0.7 * compute_search_limit(
        hello, context_count + 1
    )

    play_readings(pico, simulate_readings(context_count, 10, rate_hz), rate_hz)
    pico.start(files | {"teasense/model.bin": model.data})
    pico.sleep(3)
    link, states, row_counts = Link(), [], []
    for _ in range(7):
        states.append(pico.state)
        pico.write(STREAM_COMMAND)
        row_counts.append(sum(map(len, link.receive(pico.read(1), pico.time_s))))
    load = pico.state.compute_load_since(states[3])
    print(f"{load:.2%} of the CPU, {model.prototype_count} prototypes of {model.cue_count} cues")
    assert sum(row_counts[3:]) >= 3.8 * rate_hz
    assert not link.skipped.counts
    assert 0.08 < load <= 0.12
