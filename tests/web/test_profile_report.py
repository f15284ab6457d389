import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from simulation import run_teasense, simulate_readings, teach_contexts
from teasense import Recogniser

INJECTION_NAME = "</script><b>walk"


@pytest.fixture
def profile(tmp_path):
    with Recogniser(tmp_path / "profile") as recogniser:
        teach_contexts(recogniser)
        recogniser.rename("walk", INJECTION_NAME)
        recogniser.begin()
        recogniser.feed(simulate_readings([("desk", 120), ("walk", 60), ("run", 30)], seed=3))
    return tmp_path / "profile"


def test_report_is_a_self_contained_page_with_every_view(profile, page, tmp_path):
    run_teasense("report", path := tmp_path / "report.html", "--profile", profile)
    assert path.stat().st_mode & 0o077 == 0
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    for view in ("Timeline of", "Contexts by day", "Map ", "Signal acc_x", r"\S+ against ", "Transitions: "):
        expect(page.get_by_role("img", name=re.compile(f"^{view}")).first).to_be_visible()
    header_row, _, latest_row = page.locator(".wide-table tr").all()[:3]
    durations = dict(
        zip(
            header_row.locator("th").all_inner_texts(),
            latest_row.locator("td").all_inner_texts(),
            strict=True,
        )
    )
    assert (durations["Day"], durations["desk"], durations[INJECTION_NAME]) == ("#2, day 1", "2 min", "1 min")
    expect(page.get_by_text("in 2 undated recordings.")).to_be_visible()
    assert page.locator("main b").count() == 0
    assert requests == [path.as_uri()]


def test_report_defaults_to_stdout(profile):
    assert run_teasense("report", "--profile", profile).stdout.startswith("<!doctype html>")


def test_report_is_written_as_json(profile, tmp_path):
    run_teasense("report", path := tmp_path / "figures.json", "--profile", profile)
    assert dict(json.loads(path.read_text())["days"][-1]["seconds"])["run"] == pytest.approx(30, abs=2)


def test_report_rejects_other_file_extensions(profile):
    assert (
        "must end in"
        in run_teasense("report", profile / "profile.sqlite", "--profile", profile, expected_status=1).stderr
    )


@pytest.mark.parametrize("is_purged", [False, True])
def test_empty_or_purged_profile_has_a_report(page, tmp_path, is_purged):
    with Recogniser(tmp_path) as recogniser:
        if is_purged:
            teach_contexts(recogniser)
            recogniser.purge(timeline=True)
    run_teasense("report", path := tmp_path / "report.html", "--profile", tmp_path)
    page.goto(path.as_uri())
    expect(page.get_by_text("No readings are in the history.")).to_be_visible()


def test_demo_page_shows_unlabelled_clusters(page):
    command = [sys.executable, "-m", "teasense", "demo", "--web"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as demo:
        try:
            page.goto(next(line.split()[-1] for line in demo.stderr if "http://" in line))
            expect(page.locator("#context")).to_have_text("dark office")
            expect(page.get_by_role("button", name=re.compile("^Name Cluster"))).to_have_count(2)
        finally:
            demo.terminate()
    assert demo.returncode == 0


def open_report(page, directory):
    """Return the text of the table's first row by context, and the JSON figures."""
    for suffix in ("html", "json"):
        run_teasense("report", directory / f"report.{suffix}", "--profile", directory)
    page.goto((directory / "report.html").as_uri())
    cells = [
        page.locator(".wide-table tr").nth(row).locator("th, td").all_inner_texts()[1:] for row in (0, 1)
    ]
    return dict(zip(*cells, strict=True)), json.loads((directory / "report.json").read_text())


def test_totals_follow_later_labels_and_agree_with_the_clusters(page, tmp_path):
    with Recogniser(tmp_path) as recogniser:
        recogniser.feed(simulate_readings([("desk", 25), ("walk", 20)] * 2))
        recogniser.label("desk", 2, 12)
        recogniser.label("walk", 28, 38)
    table, figures = open_report(page, tmp_path)
    totals = dict(figures["days"][0]["seconds"])
    assert (table["desk"], table["walk"]) == (f"{totals['desk']:.0f} s", f"{totals['walk']:.0f} s")
    clusters = {cluster["context"]: cluster["seconds"] for cluster in figures["terrain"]["clusters"]}
    assert clusters == pytest.approx({"desk": 50, "walk": 40}, abs=2)
    assert all(seconds <= totals[name] for name, seconds in clusters.items())
    assert {name: totals[name] for name in clusters} == pytest.approx(clusters, abs=3)


def test_totals_count_a_correction_and_no_forgotten_context(page, tmp_path):
    with Recogniser(tmp_path) as recogniser:
        teach_contexts(recogniser)
        recogniser.feed(simulate_readings([("desk", 20), ("run", 20)], seed=1, start=45))
        recogniser.label("reading", 50, 62)
        recogniser.forget("run")
        recogniser.purge()  # Nothing can be decided again, so only the labels revise the totals.
    table, figures = open_report(page, tmp_path)
    assert table["reading"] == "12 s"
    assert '"run"' not in json.dumps(figures)
    assert sum(dict(figures["days"][0]["seconds"]).values()) == pytest.approx(85, abs=1)


def test_short_recording_fills_the_timeline(page, tmp_path):
    with Recogniser(tmp_path) as recogniser:
        recogniser.feed(simulate_readings([("desk", 700)]))
    open_report(page, tmp_path)
    expect(page.get_by_role("button", name="All")).to_have_attribute("aria-pressed", "true")
    chart = page.get_by_role("img", name="Timeline of decisions")
    decided = chart.locator("> path", has_text="unknown").bounding_box()
    assert decided["width"] > 0.98 * chart.locator(".lane-track").bounding_box()["width"]
