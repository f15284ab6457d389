"""Standalone recognition, labels and pushes, on the emulated Pico. `pytest -s` prints the figures."""

import numpy as np
import pytest

from heap import APP, read_heap_and_contexts
from standalone import (
    RATE_HZ,
    SCENES,
    iterate_power_losses,
    play_scene,
    query_contexts,
    send_command,
    simulate_readings,
)
from streaming import EIGHT_CHANNELS, StreamClient
from teasense import Readings, Recogniser
from teasense.device.push import build_profile_model, encode_model_commands
from teasense.protocol.cue_frames import parse_label
from teasense.protocol.hello import parse_hello
from teasense.protocol.link import CUES_COMMAND, STREAM_COMMAND, Link

# Of the whole heap. The target is 48 KB, but most is code. The margin is for a freed module, which the
# collector keeps if some number happens to look like a pointer to it.
MAX_HEAP_STANDALONE = 63 * 1024
MAX_HEAP_STREAMING = 42 * 1024
MAX_HEAP_BOTH = 72 * 1024
MODEL_PATH = "teasense/model.bin"


def build_model_data(hello, scenes, profile_directory):
    with Recogniser(profile_directory) as recogniser:
        for scene_index, scene in enumerate(scenes):
            times = 30 * scene_index + np.arange(30 * RATE_HZ) / RATE_HZ
            recogniser.feed(
                Readings.of(hello.channels, times, simulate_readings(scene, 30), 30 * scene_index + 30)
            )
            recogniser.label(scene, times[0], times[-1])
    return build_profile_model(hello, profile_directory)[0].data


@pytest.fixture
def hello(pico, firmware):
    pico.attach("mpu6050", 0x68)
    pico.start(firmware | {"wiring.txt": EIGHT_CHANNELS})
    return parse_hello(send_command(pico, "hello").encode())


@pytest.fixture
def files(firmware, hello, tmp_path):
    """The board's files, with a five-context model close to the maximum size of a push."""
    return firmware | {
        "wiring.txt": EIGHT_CHANNELS,
        MODEL_PATH: build_model_data(hello, SCENES, tmp_path / "all"),
    }


def test_standalone_recognition_meets_resource_budgets(pico, files):
    play_scene(pico, "walking")
    pico.start(files | {"app.py": APP})
    pico.sleep(4)
    before = pico.state
    pico.sleep(3)
    play_scene(pico, "cycling")
    pico.sleep(9)
    load = pico.state.compute_load_since(before)
    heap_bytes, recognised = read_heap_and_contexts(pico)
    print(
        f"standalone: {load:.2%} of the CPU, {heap_bytes[0]:,} bytes of heap, "
        f"a model of {len(files[MODEL_PATH]):,}"
    )
    assert (recognised[0], recognised[-1]) == ("walking", "cycling")
    assert set(heap_bytes) == {heap_bytes[0]}
    assert heap_bytes[0] <= MAX_HEAP_STANDALONE
    assert load <= 0.12
    pico.start(files)  # Without the app, whose collection takes longer than a tick.
    pico.sleep(12)
    assert " 0 ticks missed, context cycling" in send_command(pico, "status")


def test_console_load_causes_one_short_gap(pico, files):
    play_scene(pico, "cycling")
    pico.start(files)
    pico.sleep(5)
    send_command(pico, "help")
    missed_ticks = []
    for _ in range(2):
        pico.sleep(1.5)
        status = send_command(pico, "status")
        assert "context cycling" in status
        missed_ticks.append(int(status.split(" ticks missed")[0].split()[-1]))
    print(f"the first command costs {missed_ticks[0]} ticks")
    assert missed_ticks[0] == missed_ticks[1] <= 6


def test_cue_load_during_stream_is_counted_as_gap(pico, firmware):
    client = StreamClient(pico, firmware)
    client.read_channels(1)
    pico.write(CUES_COMMAND)
    client.read_channels(1)
    assert client.count_gaps() == 1


@pytest.mark.parametrize(
    ("command", "with_model"), [(STREAM_COMMAND, 0), (STREAM_COMMAND, 1), (CUES_COMMAND, 1)]
)
def test_streaming_meets_resource_budgets(pico, files, command, with_model):
    play_scene(pico, "running")
    pico.start(
        {name: data for name, data in files.items() if with_model or name != MODEL_PATH} | {"app.py": APP}
    )
    link, row_count = Link(), 0
    for second in range(10):
        if second == 4:
            before = pico.state
        pico.write(command)
        row_count += sum(map(len, link.receive(pico.read(1), pico.time_s)))
    load = pico.state.compute_load_since(before)
    heap_bytes, recognised = read_heap_and_contexts(pico)
    print(
        f"{command.strip().decode()}, model {with_model}: {load:.2%} of the CPU, "
        f"{heap_bytes[-1]:,} bytes of heap"
    )
    assert row_count >= 8 * (1 if command == CUES_COMMAND else RATE_HZ)
    assert not link.skipped.counts
    assert recognised[-1:] == ["running"] * with_model
    assert len(set(heap_bytes[-4:])) == 1
    assert heap_bytes[-1] <= (MAX_HEAP_BOTH if with_model else MAX_HEAP_STREAMING)


@pytest.mark.timeout(900)
def test_push_is_atomic_under_power_loss(pico, files, hello, tmp_path):
    # The time grows with the square of the size: each flash operation repeats the push up to that point.
    old = build_model_data(hello, SCENES[:2], tmp_path / "two")
    new = build_profile_model(hello, tmp_path / "all", 5000)[0].data
    pico.start(files | {MODEL_PATH: old})
    pico.sleep(5)
    assert send_command(pico, "label kept").startswith("ok")
    (label,) = [(name, data) for name, data in pico.read_files().items() if "/label-" in name]
    outcomes = []
    for stored_files in iterate_power_losses(pico, pico.read_image(), 0, encode_model_commands(new)):
        assert label in stored_files.items()
        outcomes.append([old, new].index(stored_files[MODEL_PATH]))
        names = ", ".join(SCENES if outcomes[-1] else SCENES[:2])
        assert query_contexts(pico) == f"ok contexts: unknown, {names}, kept"
    assert outcomes == sorted(outcomes)
    assert (outcomes[0], outcomes[-1]) == (0, 1)


@pytest.mark.timeout(900)
def test_label_is_atomic_under_power_loss(pico, files):
    play_scene(pico, "driving")
    pico.start(files)
    outcomes = []
    for stored_files in iterate_power_losses(pico, pico.read_image(), 4, ["label on the bus"]):
        assert stored_files[MODEL_PATH] == files[MODEL_PATH]
        labels = [parse_label(data) for name, data in stored_files.items() if "/label-" in name]
        assert [(name, len(rows)) for name, rows in labels] in ([], [("on the bus", 3)])
        assert query_contexts(pico).endswith("on the bus") == bool(labels)
        outcomes.append(len(labels))
    assert outcomes == sorted(outcomes)
    assert (outcomes[0], outcomes[-1]) == (0, 1)


def test_model_with_byte_3_is_pushed_unchanged(pico, firmware, hello, tmp_path):
    model = build_model_data(hello, SCENES[:2], tmp_path)
    assert b"\x03" in model
    for line in encode_model_commands(model):
        pico.write(line.encode() + b"\n")
        pico.read_until(f"ok {line.split()[0]}\r\n".encode())
    assert pico.read_files()[MODEL_PATH] == model
