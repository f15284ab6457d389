"""The viewer in the live page, on a real daemon with a simulated board."""

import re

from playwright.sync_api import expect
from tests.support.daemon_rig import SCENE_S, AcceleratedDaemonProcess, PtyBoard


def test_phone_shows_labels_on_the_history_with_stable_colours(page, tmp_path):
    with (
        PtyBoard(tmp_path / "board", speed=10).plug() as board,
        AcceleratedDaemonProcess(tmp_path / "profile", board.path) as daemon,
    ):
        url = daemon.wait_for_readings(3 * SCENE_S)["url"]
        board.unplug()
        end = daemon.call("present")[1]
        daemon.call("label", name="first", start=end - 18, end=end - 12)
        daemon.call("label", name="second", start=end - 9, end=end - 3)
        page.set_viewport_size({"width": 360, "height": 740})
        page.goto(url)
        expect(page.locator(".lane-plot").first.locator(".label")).to_have_count(2)

        page.get_by_role("button", name="Signals").click()
        page.get_by_role("button", name="1 min", exact=True).click()
        page.get_by_role("button", name="Zoom in").click()
        expect(page.locator("#visible-span")).to_have_text("The last 30 s")
        expect(page.locator("#timeline").get_by_role("img", name=re.compile("^Signal "))).to_have_count(8)
        expect(page.locator(".history .label")).to_have_count(2)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        legend = page.get_by_role("group", name="Legend")
        swatch = legend.locator(".key", has_text="second").locator(".swatch")
        style = swatch.get_attribute("style")
        daemon.call("forget", name="first")
        expect(legend).not_to_contain_text("first")
        assert swatch.get_attribute("style") == style
