"""`teasense annotate` in Chromium, on ten simulated hours of 8 channels at 100 Hz. Linux only."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright
from tests.support.daemon_rig import get_cpu_s, get_resident_mb

from .harness import TEASENSE_EXECUTABLE, Measurement
from .replay import write_labels, write_recordings

PAN_FRAME_COUNT = 240
_PAN_SCRIPT = """async (frameCount) => {
  const element = document.getElementById("timeline"), times = [];
  for (let frame = 0; frame <= frameCount; frame++) {
    element.dispatchEvent(new WheelEvent("wheel", { deltaX: 12, clientX: 600, cancelable: true }));
    times.push(await new Promise(requestAnimationFrame));
  }
  return times;
}"""


def run_benchmarks() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        labels_path = write_labels(Path(directory))
        for path in write_recordings(Path(directory), "ten hours"):
            yield from measure_recording(browser.new_page(), path, labels_path)


def measure_recording(page: Page, path: Path, labels_path: Path) -> Iterator[Measurement]:
    name, start_time = f"annotate 10 h, {path.suffix[1:]}", time.monotonic()
    command = [str(TEASENSE_EXECUTABLE), "annotate", str(path), "--labels", str(labels_path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line.split()[-1] for line in process.stderr or () if "http://" in line)
            loading_cpu_s = get_cpu_s(process.pid)
            page.goto(url)
            page.locator(".history-lane").first.wait_for()
            delay_s, cpu_s = time.monotonic() - start_time, get_cpu_s(process.pid)
            text = f"signals after {delay_s:.1f} s and {cpu_s:.1f} s of CPU ({loading_cpu_s:.1f} s to read)"
            yield Measurement(f"{name}, open", f"{text}, {get_resident_mb(process.pid, 'VmHWM'):.0f} MB")

            page.locator(".maps figure").first.wait_for()
            page.get_by_role("button", name="Hour").click()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            intervals_ms = np.diff(page.evaluate(_PAN_SCRIPT, PAN_FRAME_COUNT))
            median_ms, tail_ms = np.quantile(intervals_ms, [0.5, 0.95])
            metrics = {row["name"]: row["value"] for row in session.send("Performance.getMetrics")["metrics"]}
            text = f"{1000 * metrics['TaskDuration'] / PAN_FRAME_COUNT:.1f} ms of main-thread CPU a frame"
            yield Measurement(f"{name}, pan", f"{text}; interval {median_ms:.0f} ms, 95% {tail_ms:.0f} ms")
        finally:
            page.close()
            process.terminate()
