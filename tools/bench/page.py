"""The live page in Chromium, on a daemon with a 30-day profile. Linux only; it takes five minutes."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright
from tests.support.daemon_rig import DaemonProcess, PtyBoard, get_cpu_s, get_resident_mb

from .daemon.aged_profile import create_aged_profile
from .harness import Measurement

MEASUREMENT_S = 240  # Long enough to include one reclustering of a day's windows.


def run_benchmarks() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        create_aged_profile(profile := Path(directory, "profile"), day_count=30)
        with PtyBoard(Path(directory, "board")).plug() as board, DaemonProcess(profile, board.path) as daemon:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            url, start_time = daemon.wait_for_readings(2)["url"], time.monotonic()
            page.goto(url)
            page.locator("#timeline svg").wait_for()
            timeline_delay_s = time.monotonic() - start_time
            page.locator(".maps figure").first.wait_for()
            maps_delay_s = time.monotonic() - start_time
            yield Measurement("page, load", f"timeline {timeline_delay_s:.2f} s, maps {maps_delay_s:.2f} s")

            start_time = time.monotonic()
            page.get_by_role("button", name="Month").click()
            page.wait_for_function(
                "() => /\\d+ [A-Z]/.test(document.querySelector('#timeline text').textContent)"
            )
            page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")
            yield Measurement(
                "page, a month's timeline", f"{time.monotonic() - start_time:.2f} s from the click"
            )

            page.get_by_role("button", name="10 min").click()
            start_cpu_s = get_cpu_s(pid := daemon.process.pid)
            page.wait_for_timeout(1000 * MEASUREMENT_S)
            cpu_fraction, peak_mb = (
                (get_cpu_s(pid) - start_cpu_s) / MEASUREMENT_S,
                get_resident_mb(pid, "VmHWM"),
            )
            yield Measurement("page, daemon load", f"{cpu_fraction:.2%} of a core, {peak_mb:.0f} MB peak")
