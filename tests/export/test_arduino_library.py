"""The exported library decides as a frozen recogniser does: compiled for this host, and on an emulator."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tools import cortex_m
from tools.quality.tasks import load_task

from simulation import CHANNEL_NAMES, RATE_HZ, replace_readings, simulate_readings, teach_contexts
from teasense import Channel, Readings, Recogniser, Span
from teasense.core.settings import MapSettings, Settings
from teasense.export.arduino import export_library

ROOT = Path(__file__).resolve().parents[2]
WARNINGS = "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wvla", "-Werror"
VISITS = [("run", 12), ("bed", 12), ("desk", 12), ("walk", 12)]  # `bed` is never taught.
# Reads float32 rows. Prints each decision's sample index and context. It is C++, to test the header too.
DRIVER_SOURCE = r"""
#include <stdio.h>
#include "teasense_model.h"
int main() {
    static teasense_state state;
    float values[TEASENSE_CHANNEL_COUNT];
    teasense_init(&state);
    for (int index = 0; fread(values, sizeof values, 1, stdin); index++)
        if (teasense_push_sample(&state, values)) printf("%d %s\n", index, teasense_get_context(&state));
}
"""


def require_programs(*names):
    if missing := [name for name in names if not shutil.which(name)]:
        pytest.skip(f"not installed: {', '.join(missing)}")


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return result.stdout.decode()


def run_on_host(directory, values):
    """Export `directory`'s profile, and return the sample indices and contexts of the library's decisions."""
    require_programs("cc", "c++")
    export_library(directory / "profile", directory / "library")
    (directory / "driver.cpp").write_text(DRIVER_SOURCE, encoding="utf-8")
    flags = *WARNINGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Ilibrary/src"
    run_command("cc", "-std=c99", *flags, "-c", "library/src/teasense_model.c", cwd=directory)
    run_command("c++", *flags, "driver.cpp", "teasense_model.o", "-o", "driver", cwd=directory)
    output = run_command(directory / "driver", input=values.tobytes(), env={"ASAN_OPTIONS": "detect_leaks=0"})
    indices, contexts = zip(*(line.split(" ", 1) for line in output.splitlines()), strict=True)
    return list(map(int, indices)), list(contexts)


def replay_frozen(directory, readings):
    with Recogniser(shutil.copytree(directory / "profile", directory / "copy"), frozen=True) as recogniser:
        recogniser.begin()
        return list(recogniser.feed(readings).contexts)


def assert_library_matches_host(directory, readings):
    _, contexts = run_on_host(directory, readings.values)
    assert contexts == replay_frozen(directory, readings)
    return contexts


def teach_profile(directory, settings=None):
    with Recogniser(directory / "profile", settings=settings) as recogniser:
        teach_contexts(recogniser)


def teach_resampled_profile(directory, resample, visit_s):
    names = "desk", "walk", "bed"
    with Recogniser(directory / "profile") as recogniser:
        recogniser.feed(resample(simulate_readings([(name, visit_s) for name in names])))
        recogniser.teach([Span(i * visit_s + 1, (i + 1) * visit_s - 1, name) for i, name in enumerate(names)])


def test_library_decides_each_second_and_rejects_untaught_context(tmp_path):
    teach_profile(tmp_path)
    readings = simulate_readings(VISITS, seed=1)
    indices, contexts = run_on_host(tmp_path, readings.values)
    assert indices == list(range(RATE_HZ - 1, len(readings), RATE_HZ))
    assert contexts == replay_frozen(tmp_path, readings)
    assert contexts[6::12] == ["run", "unknown", "desk", "walk"]


def test_library_matches_host_with_dead_stuck_and_invalid_channels(tmp_path):
    names = (*CHANNEL_NAMES[:3], "noise")
    with Recogniser(tmp_path / "profile") as recogniser:
        teach_contexts(recogniser, names=names)
    readings = simulate_readings([("walk", 60), ("desk", 20)], seed=1, names=names)
    values = readings.values.copy()
    for start_s, end_s, columns, value in [
        (3, 8, 3, np.nan),
        (10, 15, slice(0, 3), np.nan),
        (20, 24, slice(None), np.nan),
        (30, 40, slice(0, 3), 0.5),
        (45, 46, 1, np.inf),
        (48, 49, 0, 1e30),
        (65, 75, slice(None), 1.0),
    ]:
        values[start_s * RATE_HZ : end_s * RATE_HZ, columns] = value
    values[50 * RATE_HZ : 55 * RATE_HZ : 7, 2] = np.nan
    contexts = assert_library_matches_host(tmp_path, replace_readings(readings, values=values))
    assert (contexts[6], contexts[13], contexts[35]) == ("walk", "unknown", "unknown")


@pytest.mark.parametrize(
    ("row_step", "light_step", "visit_s"),
    [(4, 1, 15), (1, 100, 15), (100, 1, 60)],
    ids=["12.5 Hz", "mixed", "slow"],
)
def test_library_matches_host_at_other_rates(tmp_path, row_step, light_step, visit_s):
    def resample(readings):
        values = readings.values[::row_step].copy()
        values[np.arange(len(values)) % light_step > 0, 3] = np.nan
        rates_hz = RATE_HZ / row_step / np.array([1, 1, 1, light_step])
        channels = map(Channel, CHANNEL_NAMES, rates_hz, strict=True)
        return Readings.of(channels, readings.times[::row_step], values, readings.until)

    teach_resampled_profile(tmp_path, resample, visit_s)
    readings = resample(simulate_readings([("bed", 30), ("walk", 30), ("desk", 30)], seed=1))
    readings.values[len(readings) * 4 // 9 : len(readings) * 5 // 9] = np.nan
    assert {"bed", "walk", "desk", "unknown"} == set(assert_library_matches_host(tmp_path, readings))


def test_library_matches_host_when_older_labels_lack_a_channel(tmp_path):
    with Recogniser(tmp_path / "profile") as recogniser:
        teach_contexts(recogniser, ("desk", "walk"), names=CHANNEL_NAMES[:3])
        teach_contexts(recogniser, ("run", "desk"))
    contexts = assert_library_matches_host(tmp_path, simulate_readings(VISITS, seed=1))
    assert {"run", "desk", "walk"} <= set(contexts)


def test_library_follows_settings_for_cues_maps_and_novelty(tmp_path):
    maps = MapSettings("fast", ("*.variance",), 10, 0.0), MapSettings("slow", ("acc_*",), 10, 4.0)
    teach_profile(tmp_path, Settings(cues=("*.mean", "*.variance"), maps=maps, novelty_threshold=3.0))
    assert {"run", "walk"} <= set(assert_library_matches_host(tmp_path, simulate_readings(VISITS, seed=1)))


def test_names_stay_text_in_generated_source(tmp_path):
    context_name, channel_name = 'é1 "); */ ??/ %s $x \\', '*/ #error "$y" \\'
    names = (*CHANNEL_NAMES[:3], channel_name)
    with Recogniser(tmp_path / "profile") as recogniser:
        teach_contexts(recogniser, names=names)
        recogniser.rename("walk", context_name)
    assert context_name in assert_library_matches_host(tmp_path, simulate_readings(VISITS, 1, names=names))


@pytest.mark.parametrize("task_name", ["waist/01", "arm/01", "fan/01", "nose/kitchen"])
def test_emulated_cortex_m_agrees_with_frozen_replay(shared_data, tmp_path, task_name):
    require_programs(*cortex_m.PROGRAMS)
    task = load_task(shared_data / task_name)
    with Recogniser(tmp_path / "profile") as recogniser:
        recogniser.feed(task.teach)
        recogniser.teach(task.labels)
    export_library(tmp_path / "profile", tmp_path / "library")
    result = cortex_m.run_on_emulator(tmp_path / "library/src", task.test.values)
    assert np.mean(np.array(result.contexts) == replay_frozen(tmp_path, task.test)) >= 0.995


def test_largest_six_context_model_fits_cortex_m_budgets(tmp_path):
    """Labels of 40 s give the most prototypes, in 8 bits. Unlabelled visits add novelty prototypes."""
    require_programs(*cortex_m.PROGRAMS)
    channels = [Channel(f"{sensor}_{axis}", RATE_HZ) for sensor in ("acc", "gyro") for axis in "xyz"]
    times, rng = np.arange(12 * 42 * RATE_HZ) / RATE_HZ, np.random.default_rng(0)
    visits = (times // 42).astype(int)
    signals = np.sin(
        rng.uniform(5, 25, (12, 1))[visits] * times[:, None] + rng.uniform(0, 6, (12, 6))[visits]
    )
    signals = signals * rng.uniform(0, 1, (12, 6))[visits] + rng.normal(size=(12, 6))[visits]
    teach, test = (Readings.of(channels, times, rng.normal(signals, 0.05), 12 * 42) for _ in range(2))
    with Recogniser(tmp_path / "profile") as recogniser:
        recogniser.feed(teach)
        recogniser.teach([Span(84 * index + 1, 84 * index + 41, f"context {index}") for index in range(6)])
        recogniser.scan_for_novelty()
    learner = export_library(tmp_path / "profile", tmp_path / "library").learner
    assert learner.get_novelty_prototypes() is not None
    result = cortex_m.run_on_emulator(tmp_path / "library/src", test.values, ("-std=c11", *WARNINGS))
    assert np.mean(np.array(result.contexts) == replay_frozen(tmp_path, test)) >= 0.995
    assert result.ram_bytes <= 12_000
    assert result.flash_bytes <= 64_000
    assert 10_000 < result.instructions_per_decision <= 0.01 * 64e6


@pytest.mark.parametrize("sketch_name", ["example", "streaming"])
def test_sketch_builds_for_arduino_mega(tmp_path, sketch_name):
    require_programs("arduino-builder", "avr-gcc")
    teach_profile(tmp_path)
    export_library(tmp_path / "profile", tmp_path / "libraries/TeasenseModel")
    sketch = tmp_path / "libraries/TeasenseModel/examples/Recognise/Recognise.ino"
    if sketch_name == "streaming":
        source = re.search(r"```cpp\n(.*?)```", (ROOT / "docs/arduino.md").read_text("utf-8"), re.DOTALL)[1]
        sketch.write_text(source, encoding="utf-8")
    (tmp_path / "build").mkdir()
    output = run_command(
        *("arduino-builder", "-compile", "-fqbn", "arduino:avr:mega:cpu=atmega2560"),
        *("-hardware", "/usr/share/arduino/hardware", "-hardware", "/usr/share/arduino-builder"),
        *("-tools", "/usr/bin", "-libraries", tmp_path / "libraries", "-build-path", tmp_path / "build"),
        # Debian's core uses DECIMAL_DIG, which its avr-g++ does not define.
        *("-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__", sketch),
    )
    assert "Sketch uses" in output
