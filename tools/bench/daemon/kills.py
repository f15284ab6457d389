"""Kills daemons at random times, and verifies the profile: `python -m tools.bench.daemon.kills`."""

import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import click
from tests.support.daemon_rig import DEFAULT_TIMING, DaemonProcess, PtyBoard

from teasense.core.errors import TeasenseError
from teasense.daemon.address import read_address
from teasense.formats.capture import CaptureFile
from teasense.recognition.recogniser import Recogniser
from teasense.storage import NoProfileError, Profile

MAX_LOST_S = 60.0
CONTEXT_COUNT = 8


@dataclass
class KillResults:
    acknowledged_labels: list[tuple[str, str]] = field(default_factory=list)  # (context name, end time)
    lost_s: list[float] = field(default_factory=list)  # Seconds of adaptation lost at each kill.


def kill_repeatedly(
    directory: Path, kill_count: int, lifetime_range_s: tuple[float, float], save_interval_s: float, seed: int
) -> KillResults:
    """Start and kill `kill_count` daemons on one profile. Raise AssertionError at the first data loss."""
    rng, results, profile = random.Random(seed), KillResults(), directory / "profile"
    with PtyBoard(directory / "board").plug() as board:
        for index in range(kill_count):
            capture_path, start_time = directory / f"capture{index}", time.time()
            with DaemonProcess(
                profile,
                board.path,
                "--record",
                capture_path,
                save_interval_s=save_interval_s,
                save_delay_s=min(save_interval_s, DEFAULT_TIMING.save_delay_s),
            ) as daemon:
                label_thread = threading.Thread(
                    target=_send_labels, args=(daemon, results, random.Random(rng.random()))
                )
                previous_label_count = len(results.acknowledged_labels)
                label_thread.start()
                # Every second lifetime starts at the first label, so that slow machines get labels too.
                while (
                    index % 2
                    and len(results.acknowledged_labels) == previous_label_count
                    and label_thread.is_alive()
                ):
                    time.sleep(0.01)
                time.sleep(rng.uniform(*lifetime_range_s))
                assert daemon.process.poll() is None, daemon.process.communicate()[1]
                daemon.process.kill()
                kill_time = time.time()
                label_thread.join()
            if capture_path.exists():
                list(CaptureFile(capture_path))
            results.lost_s.append(kill_time - max(start_time, _verify_profile(profile, results)))
            assert results.lost_s[-1] <= MAX_LOST_S
    return results


def _send_labels(daemon: DaemonProcess, results: KillResults, rng: random.Random) -> None:
    stale_address = read_address(daemon.profile)
    while daemon.process.poll() is None:
        time.sleep(rng.uniform(0, 0.2))
        if read_address(daemon.profile) != stale_address:
            name = f"context {rng.randrange(CONTEXT_COUNT)}"
            with suppress(TeasenseError):
                results.acknowledged_labels.append((name, daemon.call("label", name=name)["spans"][0]["end"]))


def _verify_profile(profile_directory: Path, results: KillResults) -> float:
    """Assert that the profile is intact, and return the stored model's latest time (0 if there is none)."""
    try:
        profile = Profile(profile_directory, write=False)
    except NoProfileError:
        assert not results.acknowledged_labels
        return 0.0
    with profile:
        assert profile.database.fetch_value("PRAGMA integrity_check") == "ok"
        recogniser, labels = Recogniser(profile), profile.label_store.list_labels()
        ends = recogniser.clock.format([label.span.end for label in labels])
        stored_labels = [(label.span.context, end[:19]) for label, end in zip(labels, ends, strict=True)]
        assert not Counter((name, end[:19]) for name, end in results.acknowledged_labels) - Counter(
            stored_labels
        )
        # Only the last label's context must exist, since a label may override earlier ones.
        assert not stored_labels or stored_labels[-1][0] in recogniser.contexts
        assert all(profile.label_store.load_excerpts(label) for label in labels[-20:])
        model = profile.load_model()
        return float(model["intake"]["now"]) if model else 0.0


@click.command()
@click.option(
    "--kills", "kill_count", default=200, help="Number of daemons that save often, to be killed during saves."
)
@click.option(
    "--long",
    "long_run_count",
    default=4,
    help="Number of daemons that run for 35 to 100 s with default timing.",
)
@click.option("--jobs", "job_count", default=4, help="Number of profiles tested in parallel.")
def main(kill_count: int, long_run_count: int, job_count: int) -> None:
    job_arguments = [(len(range(job, kill_count, job_count)), (0.0, 2.0), 0.05) for job in range(job_count)]
    job_arguments += [(1, (35.0, 100.0), DEFAULT_TIMING.save_interval_s)] * long_run_count
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(len(job_arguments)) as pool:
        futures = [
            pool.submit(kill_repeatedly, Path(tempfile.mkdtemp(dir=root)), *arguments, seed)
            for seed, arguments in enumerate(job_arguments)
        ]
        all_results = [future.result() for future in futures]
    lost_s = [seconds for results in all_results for seconds in results.lost_s]
    label_count = sum(len(results.acknowledged_labels) for results in all_results)
    click.echo(
        f"{len(lost_s)} kills: all {label_count} acknowledged labels kept, at most {max(lost_s):.0f} s lost"
    )


if __name__ == "__main__":
    main()
