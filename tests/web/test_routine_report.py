import os
from dataclasses import replace

import numpy as np
import pytest

from home_simulation import START_TIME, simulate_event_log
from teasense import Channel, Clock, EventLog
from teasense.homes.discovery import discover
from teasense.homes.report.figures import compute_routine_figures
from teasense.web.routine_report import write_report

FIRST_DAY = int(START_TIME // 86_400)
ROOMS = {"bed": "Bedroom", "pir": "Bathroom", "stove": "Kitchen", "tv": "Lounge", "front door": "Hall"}
# (start hour, sensor, minutes)
VISITS = (
    *((3, "pir", 2), (3.05, "bed", 1), (7, "bed", 3), (7.1, "pir", 10), (7.5, "stove", 20), (8, "tv", 115)),
    *((10, "front door", 1), (12, "front door", 1), (12.1, "stove", 20), (12.5, "tv", 628), (23, "bed", 2)),
)


def simulate_log(day_count=21):
    events = [
        (START_TIME + 3600 * (24 * day + hour) + 30 * index, list(ROOMS).index(sensor), index % 2 == 0)
        for day in range(day_count)
        for hour, sensor, minutes in VISITS
        for index in range(2 * minutes)
    ]
    times, sensors, on = map(np.array, zip(*events, strict=True))
    channels = tuple(Channel(name, binary=True, room=room) for name, room in ROOMS.items())
    return EventLog(Clock(dated=True), channels, times, sensors.astype(np.int32), on)


LOG = simulate_log()
HOURS = (LOG.times - START_TIME) / 3600


def drop_events(mask):
    return replace(LOG, times=LOG.times[~mask], sensors=LOG.sensors[~mask], on=LOG.on[~mask])


def compute_figures(log):
    return compute_routine_figures(discover(log))


def open_report(page, directory, log):
    write_report(discover(log), path := directory / "home.html")
    page.goto(path.as_uri())
    return path


def get_row_text(page, day):
    return page.locator(f'[data-day="{FIRST_DAY + day}"]').inner_text()


def test_regular_home_has_every_night_and_outing_and_no_alert():
    figures = compute_figures(LOG)
    nights = [night for night in figures["nights"] if not night["partial"]]
    assert [(night["times_up"], night["bathroom_visits"]) for night in nights] == [(1, 1)] * 20
    assert [night["sleep_s"] for night in nights] == pytest.approx([8 * 3600] * 20, abs=600)
    assert figures["outings"]["duration_s"] == pytest.approx([7200] * 21, abs=120)
    assert (figures["faults"], figures["alerts"]) == ([], [])


@pytest.mark.parametrize("day_count", [1, 5])
def test_absence_through_the_exit_is_one_outing(day_count):
    figures = compute_figures(drop_events((HOURS > 250.5) & (251.5 + 24 * day_count > HOURS)))
    assert max(figures["outings"]["duration_s"]) == pytest.approx(86_400 * day_count + 7200, abs=120)
    assert (figures["days"], figures["faults"]) == (list(range(FIRST_DAY, FIRST_DAY + 21)), [])


@pytest.mark.parametrize("duration_h", [24, 120])
def test_silence_that_starts_indoors_is_a_gap_with_one_alert(duration_h):
    figures = compute_figures(drop_events((HOURS > 247.2) & (247.2 + duration_h > HOURS)))
    assert [fault["kind"] for fault in figures["faults"]] == ["gap"]
    assert [alert["kind"] for alert in figures["alerts"]] == ["silence"]
    assert max(figures["outings"]["duration_s"]) < 7500
    assert figures["earlier_weeks"]["sleep_s"] == pytest.approx(8 * 3600, abs=600)


def test_dead_sensor_is_an_active_alert():
    (alert,) = compute_figures(drop_events((LOG.sensors == 2) & (HOURS > 24 * 14)))["alerts"]
    assert (alert["kind"], alert["sensor"], alert["end"]) == ("sensor_quiet", "stove", None)


def test_night_across_a_clock_change_has_wall_times_and_true_duration():
    clock = Clock(True, "stated", ((0.0, 0), (START_TIME + 10 * 86_400 + 3600, 3600)))
    figures = compute_figures(replace(LOG, clock=clock, times=clock.from_wall(LOG.times)))
    (night,) = (night for night in figures["nights"] if night["day"] == FIRST_DAY + 9)
    assert [night["end"] - night["start"], night["duration_s"]] == pytest.approx([28_800, 25_200], abs=300)


def test_page_lists_each_day_with_its_times(page, tmp_path):
    open_report(page, tmp_path, drop_events((HOURS > 250.5) & (HOURS < 323.5)))
    assert page.locator("[data-day]").count() == 21
    assert "10:00 to 12:0" in get_row_text(page, 3)
    assert "23:00 to 07:0" in get_row_text(page, 3)
    assert "Away all day" in get_row_text(page, 11)
    assert "not a medical or emergency device" in page.locator(".notice").inner_text()


def test_page_names_what_changed_this_week(page, tmp_path):
    open_report(page, tmp_path, drop_events((LOG.sensors == 4) & (HOURS > 24 * 14)))
    assert "1.0 fewer" in page.locator("#weeks tr", has_text="Outings a day").first.inner_text()
    assert "similar" in page.locator("#weeks tr", has_text="Sleep a night").first.inner_text()


def test_page_fits_a_phone_and_prints_collapsed_days(page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    open_report(page, tmp_path, simulate_log(40))
    page.pdf()
    assert page.locator("[data-day]:visible").count() == 40
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("event_count", [1, 300])
def test_page_renders_a_minimal_log(page, tmp_path, is_dated, event_count):
    log = replace(LOG, clock=Clock(is_dated), times=LOG.times - START_TIME * (not is_dated))
    open_report(page, tmp_path, log.slice_events(0, event_count))
    text = page.locator("main").inner_text()
    assert "How to read this" in text
    assert not any(word in text for word in ("undefined", "NaN", "null", "false"))


def test_report_page_renders_with_escaped_names(page, tmp_path):
    channels = (replace(LOG.channels[0], name="</script><b>", room="<!--<b>"), *LOG.channels[1:])
    path = open_report(page, tmp_path, replace(LOG, channels=channels))
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600
    assert "<td>&lt;/script&gt;&lt;b&gt;</td>" in page.content()
    assert page.locator("main b").count() == 0


def test_policy_blocks_script_without_nonce(page, tmp_path):
    path = open_report(page, tmp_path, simulate_event_log(3)[0])
    script = '<script type="module" src="data:text/javascript,document.title=`changed`"></script>'
    path.write_text(path.read_text().replace("</body>", f"{script}</body>"))
    page.goto(path.as_uri())
    assert page.locator("main article").count() > 0
    assert page.title() == "Daily routine"
