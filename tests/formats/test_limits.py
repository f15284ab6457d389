"""A file that exceeds a limit is rejected with a specific error, within memory and CPU time limits."""

import gzip
import os
import re
import resource

import pytest

from simulation import run_teasense

MEMORY_LIMIT_BYTES = 400 << 20  # About 3 times the usage on valid input.
CPU_LIMIT_S = 10  # About 10 times the usage on valid input.
RECORDING = "time,a\n" + "".join(f"{i / 10},{i % 7}\n" for i in range(50))
LABELS = "start,end,context\n"
INSPECT, TEACH, CONFIG = ["inspect"], ["replay", "r.csv", "--teach"], ["cues", "r.csv", "--config"]


def compress_repeated(prefix, line, megabytes):
    return (
        gzip.compress(prefix.encode()) + gzip.compress(line.encode() * ((1 << 20) // len(line))) * megabytes
    )


def repeat_with_index(line, count):
    return "".join(line.format(i, i + 1) for i in range(count))


CASES = {
    "oversized line": (INSPECT, lambda: compress_repeated(RECORDING, "1", 2000), "a line has at most"),
    "oversized rows": (
        INSPECT,
        lambda: compress_repeated(RECORDING, "5.0,1.00000\n", 2000),
        "unpacks to over",
    ),
    "oversized blank lines": (INSPECT, lambda: compress_repeated(RECORDING, "\n", 2000), "unpacks to over"),
    "oversized log": (
        INSPECT,
        lambda: compress_repeated("", "2024-03-19 12:00:00 M1 ON\n", 2000),
        "unpacks to over",
    ),
    "channels": (
        INSPECT,
        lambda: repeat_with_index("{}00" + ",1.5" * 1000 + "\n", 300),
        "at most 500 channels",
    ),
    "columns": (
        INSPECT,
        lambda: repeat_with_index("{}.5" + ",1" * 30_000 + "\n", 50),
        "at most 500 channels",
    ),
    "rate": (
        INSPECT,
        lambda: "time (us),a\n" + repeat_with_index("{},0.5\n", 1000),
        "faster than 100,000 Hz",
    ),
    "sensors": (
        INSPECT,
        lambda: repeat_with_index("2024-03-19 12:00:00 M{} ON\n", 200_000),
        "500 binary sensors",
    ),
    "contexts": (
        TEACH,
        lambda: LABELS + repeat_with_index("{0},{1},c{0}\n", 200_000),
        "line 258: .* 256 contexts",
    ),
    "labels": (TEACH, lambda: LABELS + "1,2,a\n" * 3_000_000, "at most 1,000,000 labels"),
    "map": (CONFIG, lambda: '[maps.a]\ncues = "*"\nside = 100000\n', "from 2 to 100"),
    "maps": (CONFIG, lambda: repeat_with_index('[maps.m{}]\ncues = "*"\nside = 100\n', 64), "40,000 units"),
    "oversized settings": (CONFIG, lambda: compress_repeated("", "# more\n", 2000), "at most 3,000 lines"),
    "long list": (
        CONFIG,
        lambda: "[cues]\nuse = [\n" + repeat_with_index('"acc[{}]_mean",\n', 2900) + "1]",
        "line 2903",
    ),
}


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_S, CPU_LIMIT_S))


@pytest.mark.parametrize("case", CASES)
def test_file_over_a_limit_is_rejected_with_bounded_resources(tmp_path, case):
    command, build_content, message = CASES[case]
    content = build_content()
    (tmp_path / "r.csv").write_text(RECORDING)
    (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each thread reserves memory.
    result = run_teasense(
        *command, "file", expected_status=1, cwd=tmp_path, preexec_fn=set_resource_limits, env=environment
    )
    assert re.search(message, result.stderr), result.stderr
