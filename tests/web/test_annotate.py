"""`teasense annotate` and the history viewer in Chromium, on simulated recordings."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from tests.support.daemon_rig import TIMEOUT_S, wait_until

from home_simulation import format_log_lines, simulate_home, write_rooms
from phone_examples import simulate_sensors, write_export
from simulation import run_teasense, simulate_readings, write_csv
from teasense import Recogniser
from teasense.daemon.client import connect
from teasense.formats.label_file import read_spans

DURATION_S = 120
HEADER = "start,end,context\n"


@pytest.fixture
def recording(tmp_path):
    return write_csv(tmp_path / "day.csv", simulate_readings([("desk", 30), ("walk", 30)] * 2))


@contextmanager
def open_annotator(page, *arguments, profile=None, stop_signal=signal.SIGINT, **options):
    command = [
        sys.executable,
        "-m",
        "teasense",
        "annotate",
        *arguments,
        *["--profile", profile] * bool(profile),
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            line = next(line for line in process.stderr if "page" in line)
            if profile:
                assert "http" not in line  # The profile's key stays out of logs.
                with connect(profile) as call:
                    line = call("status", {})["url"]
            page.goto(line.split()[-1])
            expect(page.locator(".history-lane").first).to_be_visible()
            yield process
        finally:
            process.send_signal(stop_signal)
            process.output, errors = process.communicate(timeout=TIMEOUT_S)
    assert "Traceback" not in errors


def get_point(page, fraction):
    """Return the client coordinates at `fraction` of the first lane's width."""
    page.locator("#timeline").scroll_into_view_if_needed()
    box = wait_until(lambda: page.locator(".history-lane figure").first.bounding_box())
    return box["x"] + fraction * box["width"], box["y"] + box["height"] / 2


def drag_between(page, start_fraction, end_fraction):
    page.mouse.move(*get_point(page, start_fraction))
    page.mouse.down()
    page.mouse.move(*get_point(page, end_fraction), steps=2)
    page.mouse.up()


def label_span(page, start_s, end_s, name):
    drag_between(page, start_s / DURATION_S, end_s / DURATION_S)
    page.get_by_role("dialog").get_by_label("Name").fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)


def read_labels(path):
    return [(round(span.start), round(span.end), span.context) for span in read_spans(path, None)]


def get_decision_at(page, fraction):
    script = """([x]) => document.elementFromPoint(x,
        document.querySelector(".decisions").getBoundingClientRect().top + 30)
        .querySelector("title")?.textContent"""
    return page.evaluate(script, get_point(page, fraction))


def expect_span(page, text):
    expect(page.locator("#visible-span")).to_have_text(text)


def test_dragged_labels_decide_the_whole_recording_and_survive_a_kill(page, recording, tmp_path):
    environment = os.environ | {"TEASENSE_PROFILE": str(tmp_path / "default"), "TMPDIR": str(tmp_path)}
    with open_annotator(page, recording, stop_signal=signal.SIGKILL, env=environment):
        expect(page.get_by_role("img", name=re.compile("^Signal "))).to_have_count(4)
        assert not (label_path := tmp_path / "day.csv.labels.csv").exists()
        label_span(page, 65, 80, "desk")
        label_span(page, 95, 110, "walk")
        wait_until(lambda: [get_decision_at(page, f) for f in (0.1, 0.4)] == ["desk", "walk"])
        expect(page.locator(".history .span-marks .label")).to_have_count(2)
        expect(page.get_by_role("group", name="Legend")).to_contain_text("deskwalk")
    assert read_labels(label_path) == [(65, 80, "desk"), (95, 110, "walk")]
    assert ",walk," in run_teasense("replay", recording, "--teach", label_path).stdout.splitlines()[-1]
    assert not (tmp_path / "default").exists()


def test_correction_leaves_a_file_that_replay_teaches(page, recording, tmp_path):
    (path := tmp_path / "labels.csv").write_text(HEADER + "5,25,desk\n39.8,55,desk\n500,510,later\n")
    with open_annotator(page, recording, "--labels", path) as process:
        page.get_by_role("button", name="Undo").click(force=True)  # It must not remove a loaded label.
        label_span(page, 39.9, 58, "walk")
    assert process.returncode == 0
    assert read_labels(path) == [(5, 25, "desk"), (40, 58, "walk"), (500, 510, "later")]
    run_teasense("replay", recording, "--teach", path)


def test_forget_and_undo_reach_the_label_file(page, recording, tmp_path):
    (path := tmp_path / "labels.csv").write_text(HEADER + "5,25,desk\n35,55,walk\n")
    with open_annotator(page, recording, "--labels", path):
        page.get_by_role("button", name="Forget walk").click()
        wait_until(lambda: read_labels(path) == [(5, 25, "desk")])
        expect(undo_button := page.get_by_role("button", name="Undo")).to_be_enabled()
        undo_button.press("Enter")
        wait_until(lambda: len(read_labels(path)) == 2)


def test_profile_gets_the_labels_and_one_copy_of_the_recording(page, recording, tmp_path):
    for start_s, name in (5, "desk"), (35, "walk"):
        with open_annotator(page, recording, profile=tmp_path / "profile"):
            label_span(page, start_s, start_s + 15, name)
    with Recogniser(tmp_path / "profile") as recogniser:
        assert recogniser.contexts == ["desk", "walk"]
        [stored] = recogniser.profile.recordings.list_recordings()
        assert [run.context for run in recogniser.profile.timeline.iterate_runs(stored.id, 100, 110)] == [
            "walk"
        ]
    assert not list(tmp_path.glob("*.labels.csv"))


def test_labels_that_cannot_be_saved_are_reported_and_printed(page, recording, tmp_path):
    (directory := tmp_path / "removable").mkdir()
    with open_annotator(page, recording, "--labels", directory / "labels.csv") as process:
        directory.rmdir()
        label_span(page, 5, 20, "desk")
        expect(page.locator("#health")).to_contain_text("the labels are not saved")
    assert process.returncode == 1
    assert re.fullmatch(HEADER + r"[\d.]+,[\d.]+,desk\n", process.output)


def test_concurrent_edit_of_the_label_file_is_kept(page, recording, tmp_path):
    with open_annotator(page, recording, "--labels", path := tmp_path / "labels.csv"):
        path.write_text(HEADER + "35,50,walk\n")
        label_span(page, 5, 20, "desk")
    assert [read_labels(backup) for backup in tmp_path.glob("*.bak")] == [[(35, 50, "walk")]]


def test_files_with_other_data_are_not_overwritten(recording, tmp_path):
    assert "lose data" in run_teasense("annotate", recording, "--labels", recording, expected_status=1).stderr
    (tmp_path / "day.csv.labels.csv").write_text(HEADER + "5,20,desk\n")
    (other := tmp_path / "other.csv").write_text(HEADER + "35,50,walk\n")
    assert "earlier run" in run_teasense("annotate", recording, "--teach", other, expected_status=1).stderr


def test_wheel_drag_keyboard_and_touch_zoom_and_pan(page, recording):
    with open_annotator(page, recording):
        expect_span(page, "0 s to 120 s")
        page.mouse.move(*get_point(page, 0.5))
        page.mouse.wheel(0, -240)
        expect_span(page, "30 s to 90 s")
        page.get_by_role("button", name="Pan").click()
        drag_between(page, 0.25, 0.5)
        expect_span(page, "15 s to 75 s")
        page.keyboard.press(".")
        expect_span(page, "30 s to 90 s")
        page.keyboard.press("+")
        expect_span(page, "45 s to 75 s")

        page.get_by_role("button", name="Pan").click()
        session = page.context.new_cdp_session(page)
        for kind, fractions in (
            ("touchStart", [0.4]),
            ("touchStart", [0.4, 0.6]),
            ("touchMove", [0.2, 0.8]),
            ("touchEnd", []),
        ):
            points = [dict(zip("xy", get_point(page, fraction), strict=True)) for fraction in fractions]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        expect_span(page, re.compile(r"^(55|54\.9|55\.1) s to (65|64\.9|65\.1) s$"))
        expect(page.get_by_role("dialog")).to_have_count(0)


def test_viewer_exchanges_events_with_the_page(page, recording, tmp_path):
    (path := tmp_path / "labels.csv").write_text(HEADER + "30,50,walk\n")
    with open_annotator(page, recording, "--labels", path):
        page.evaluate(
            """() => {
            window.details = [];
            for (const type of ["teasense:moment", "teasense:label"]) {
                addEventListener(type, (event) => {
                    details.push(event.detail);
                    event.stopPropagation();
                }, true);
            }
            const detail = { recording: 1, start: 30, end: 50 };
            document.dispatchEvent(new CustomEvent("teasense:show-span", { detail }));
        }"""
        )
        expect_span(page, "10 s to 70 s")
        x, y = get_point(page, 0.5)
        page.mouse.click(x, y)
        page.mouse.click(x, page.locator(".decisions").bounding_box()["y"] + 97)
        moment, label = page.evaluate("details")
    assert (moment["time"], label) == (pytest.approx(40, abs=0.2), {"id": 1})


def test_home_log_is_labelled_with_dates(page, tmp_path):
    (log := tmp_path / "home.txt").write_text("".join(format_log_lines(simulate_home(days=2)[0])))
    options = "--rooms", write_rooms(tmp_path / "rooms.csv")
    with open_annotator(page, log, *options):
        expect(page.get_by_role("img", name="Events of bed", exact=True)).to_be_visible()
        label_span(page, 10, 30, "at home")
    assert (path := tmp_path / "home.txt.labels.csv").read_text().startswith(HEADER + "2024-01-01T")
    assert ",at home," in run_teasense("replay", log, "--teach", path, *options).stdout


def test_phone_export_fits_a_phone_and_zooms_to_a_second(page, tmp_path):
    write_export(tmp_path / "export", simulate_sensors(duration_s=20))
    page.set_viewport_size({"width": 360, "height": 740})
    with open_annotator(page, tmp_path / "export"):
        for _ in range(5):
            page.get_by_role("button", name="Zoom in").click()
        expect(page.locator(".decisions")).to_contain_text(re.compile(r"\d\d:\d\d:\d\d\.\d"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
