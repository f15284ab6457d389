# mypy: disable-error-code="import-not-found, import-untyped"
"""The installed `teasense replay --teach` process against a peer script, on simulated recordings.

`python -m tools.bench.replay DIRECTORY` only writes the recordings, for profiling.
"""

import json
import os
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from teasense.core.clock import Clock
from teasense.formats.capture import CaptureWriter
from teasense_board.framing import HELLO, PROTOCOL_VERSION, REPLY, SAMPLES, SEQUENCE_MASK
from tools.frame_encoding import encode_frame

from .harness import TEASENSE_EXECUTABLE, RateComparison

DURATIONS_S = {"minutes": 600, "hour": 3600, "ten hours": 36_000, "day": 86_400}
START_S = 1_700_000_000
CHANNEL_NAMES = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z", "light", "mic")
CONTEXT_COUNT, VISIT_S, LABEL_S, RATE_HZ, FRAME_ROW_COUNT, HELLO_INTERVAL_S = 6, 60, 10, 100, 10, 5
SCALE, OFFSET = 0.001, -32.768
PEER_SCRIPT = Path(__file__).parent / "scripts" / "replay_peer.py"
# A child inherits its parent's peak memory, so a small intermediate process runs and measures it.
_MEASUREMENT_SCRIPT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))"""


def run_benchmarks() -> Iterator[RateComparison]:
    if sys.platform == "win32":
        return
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        labels_path = write_labels(directory)
        for duration_name, title, repeat_count in ("minutes", "10 min", 3), ("day", "a day", 1):
            sample_count = DURATIONS_S[duration_name] * RATE_HZ * len(CHANNEL_NAMES)
            capture_path, csv_path = write_recordings(directory, duration_name)
            profile_options = ["--profile", directory / f"{duration_name}.profile"]
            for format_name, path, readers in (
                ("capture", capture_path, ["capture"]),
                ("CSV", csv_path, ["polars", "loadtxt"]),
            ):
                peer_rates = {}
                for reader in readers:
                    peer_command = [sys.executable, PEER_SCRIPT, reader, path, labels_path]
                    peer_cpu_s, _ = measure_process(peer_command, repeat_count)
                    peer_rates[f"script ({reader})"] = sample_count / peer_cpu_s
                for options in ([], profile_options) if path == capture_path else ([],):
                    command = [TEASENSE_EXECUTABLE, "replay", path, "--teach", labels_path, *options]
                    cpu_s, peak_mb = measure_process(command, 1 if options else 3)
                    name = f"replay {title}, {format_name}" + ", --profile" * bool(options)
                    yield RateComparison(
                        name, "samples", sample_count / cpu_s, peer_rates, f"{cpu_s:.2f} s, {peak_mb:.0f} MB"
                    )


def measure_process(command: list[Any], repeat_count: int) -> tuple[float, ...]:
    """Return the CPU seconds and peak megabytes of the fastest run."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # Cache bytecode, as an installation does.
    wrapped_command = [sys.executable, "-c", _MEASUREMENT_SCRIPT, *command]
    reports = (subprocess.check_output(wrapped_command, env=environment) for _ in range(repeat_count))
    return min(tuple(map(float, report.split())) for report in reports)


def write_labels(directory: Path) -> Path:
    starts = (START_S + index * VISIT_S + LABEL_S for index in range(CONTEXT_COUNT))
    rows = [f"{start},{start + LABEL_S},context {index}\n" for index, start in enumerate(starts)]
    (path := directory / "labels.csv").write_text("".join(["start,end,context\n", *rows]))
    return path


def write_capture(directory: Path, duration_name: str) -> Path:
    with CaptureWriter(path := directory / f"{duration_name}.capture", Clock.from_host()) as writer:
        for data, arrival in _generate_reads(DURATIONS_S[duration_name]):
            writer.write_received(data, arrival)
    return path


def write_recordings(directory: Path, duration_name: str) -> tuple[Path, Path]:
    """Write the same readings as a capture and as CSV, and return both paths."""
    capture_path, csv_path = write_capture(directory, duration_name), directory / f"{duration_name}.csv"
    with csv_path.open("wb") as file:
        for index, samples in enumerate(_generate_visits(DURATIONS_S[duration_name])):
            times = START_S + index * VISIT_S + np.arange(len(samples)) / RATE_HZ
            rows = pl.DataFrame(np.column_stack([times, samples * SCALE + OFFSET]), ["time", *CHANNEL_NAMES])
            rows.write_csv(file, include_header=not index, float_precision=3)
    return capture_path, csv_path


def _generate_visits(duration_s: int) -> Iterator[Any]:
    """Yield each visit's raw samples. Levels, frequency and noise vary by context and by visit."""
    random = np.random.default_rng(0)
    levels, amplitudes, phases = random.random((3, CONTEXT_COUNT, len(CHANNEL_NAMES)))
    times = np.arange(VISIT_S * RATE_HZ)[:, None] / RATE_HZ
    for index in range(duration_s // VISIT_S):
        context = index % CONTEXT_COUNT
        oscillation = np.sin(2 * np.pi * (context / 2 * random.uniform(0.95, 1.05) * times + phases[context]))
        motion = amplitudes[context] / 4 * (oscillation + random.standard_normal(oscillation.shape))
        values = levels[context] + random.normal(0, 0.02, len(CHANNEL_NAMES)) + motion
        yield np.rint((values - OFFSET) / SCALE).astype("<u2")


def _generate_reads(duration_s: int) -> Iterator[tuple[bytes, float]]:
    """Yield (data, arrival time) as `run --record` receives them: samples, replies and hellos, with jitter.

    The firmware simulator would take minutes to generate a day.
    """
    channels = [{"name": name, "unit": "", "scale": SCALE, "offset": OFFSET} for name in CHANNEL_NAMES]
    hello = json.dumps({"protocol": PROTOCOL_VERSION, "tick_hz": RATE_HZ, "channels": channels}).encode()
    payload_prefix = struct.pack("<3H", zlib.crc32(hello) & 0xFFFF, 0, FRAME_ROW_COUNT)
    random, sequences, tick = np.random.default_rng(1), count(), 0

    def encode_next_frame(kind: int, payload: bytes) -> bytes:
        return encode_frame(kind, next(sequences) & SEQUENCE_MASK, tick, payload)

    for samples in _generate_visits(duration_s):
        for rows in samples.reshape(-1, FRAME_ROW_COUNT, len(CHANNEL_NAMES)):
            send_time = START_S + tick / RATE_HZ + random.uniform(0, 0.001)
            if tick % (HELLO_INTERVAL_S * RATE_HZ) == 0:
                yield encode_next_frame(HELLO, hello), send_time
            if tick % RATE_HZ == 0:
                yield encode_next_frame(REPLY, b"ok stream"), send_time
            send_time += (FRAME_ROW_COUNT - 1) / RATE_HZ
            yield encode_next_frame(SAMPLES, payload_prefix + rows.tobytes()), send_time
            tick += FRAME_ROW_COUNT


if __name__ == "__main__":
    write_labels(Path(sys.argv[1]))
    for duration_name in DURATIONS_S:
        write_recordings(Path(sys.argv[1]), duration_name)
