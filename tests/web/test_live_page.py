"""The live page in Chromium, on a real daemon with a simulated board or home."""

import json
import re
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from tests.support.daemon_rig import SCENE_S, AcceleratedDaemonProcess, DaemonProcess, PtyBoard, wait_until

from home_simulation import format_log_lines, simulate_home, write_rooms
from teasense.daemon.address import HOST, read_address

INJECTION_NAMES = ["<script>alert(1)</script>", '"; rm x', "a/#", "<img src=x onerror=alert(1)>", "__proto__"]
SHORT_TTL_PRELUDE = "from teasense.api import page_handlers; page_handlers.MIN_SNAPSHOT_TTL_S /= 10"


@pytest.fixture
def board(tmp_path):
    with PtyBoard(tmp_path / "board", speed=10).plug() as pty_board:
        yield pty_board


@pytest.fixture
def daemon(tmp_path, board):
    with AcceleratedDaemonProcess(tmp_path / "profile", board.path, prelude=SHORT_TTL_PRELUDE) as process:
        process.wait_for_readings(4 * SCENE_S)
        yield process


@pytest.fixture
def live_page(page, daemon):
    page.goto(daemon.call("status")["url"])
    expect(page.locator("#health")).to_contain_text("Connected")
    expect(page.get_by_role("img", name="Timeline of decisions")).to_be_visible()
    return page


def type_name(page, name):
    expect(page.get_by_role("dialog").get_by_label("Name")).to_be_focused()
    page.keyboard.type(name)
    page.keyboard.press("Enter")


def locate_contexts(page):
    return page.get_by_role("region", name="Contexts").locator(".context strong")


def get_labelled_seconds(daemon):
    return {context["name"]: context["seconds"] for context in daemon.call("contexts")}


def test_labelling_workflow_survives_a_daemon_restart(live_page, daemon, board):
    expect(live_page.locator("#context")).to_have_text("unknown")
    expect(live_page.get_by_role("img", name=re.compile("^Signal "))).to_have_count(8)
    signal = live_page.get_by_role("img", name="Signal light").locator("path")
    expect(signal).not_to_have_attribute("d", signal.get_attribute("d"))
    expect(live_page.locator(".maps .winner").first).to_be_attached()

    live_page.locator(".maps .badge").last.click()
    type_name(live_page, "reading")
    expect(live_page.locator("#context")).to_have_text("reading")
    expect(live_page.locator("#confidence")).to_contain_text("% sure")
    live_page.get_by_role("button", name=re.compile("^Name Cluster")).first.click()
    type_name(live_page, "writing")
    expect(live_page.get_by_role("img", name=re.compile("^Transitions: .*reading"))).to_be_visible()

    live_page.get_by_role("button", name="Undo").click()
    expect(locate_contexts(live_page)).to_have_text(["reading"])
    live_page.get_by_role("button", name="Undo").click()
    expect(live_page.get_by_role("status")).to_contain_text("Undone: named")
    expect(locate_contexts(live_page)).to_have_count(0)
    assert get_labelled_seconds(daemon) == {}

    token = read_address(daemon.profile).token
    daemon.process.kill()
    expect(live_page.locator("#health")).to_contain_text("The daemon does not answer")
    with AcceleratedDaemonProcess(daemon.profile, board.path) as restarted:
        restarted.wait_for_readings(SCENE_S)
        assert read_address(daemon.profile).token != token
        expect(live_page.locator("#health")).to_contain_text("Connected")
        live_page.get_by_role("button", name="Name the present").click()
        type_name(live_page, "back again")
        expect(locate_contexts(live_page)).to_have_text(["back again"])


def test_dragged_span_is_labelled_after_correcting_its_name(live_page, daemon, board):
    board.unplug()  # Stops the timeline from scrolling.
    expect(live_page.locator("#health .alarm")).to_contain_text("Waiting")
    live_page.wait_for_function("() => document.querySelector('#timeline .chart').getTimeAt")
    box = live_page.locator("#timeline").bounding_box()
    right, middle = box["x"] + box["width"] - 16, box["y"] + 30
    live_page.mouse.move(right - 40, middle)
    live_page.mouse.down()
    live_page.mouse.move(right - 10, middle, steps=3)
    live_page.mouse.up()
    type_name(live_page, "=sum")
    expect(live_page.get_by_role("dialog").get_by_role("alert")).to_contain_text("spreadsheets")
    live_page.keyboard.press("Control+A")
    type_name(live_page, "dragged")
    expect(locate_contexts(live_page)).to_have_text(["dragged"])
    assert get_labelled_seconds(daemon)["dragged"] == pytest.approx(
        600 * 30 / (box["width"] - 58 - 16), abs=0.5
    )


def test_every_action_is_keyboard_accessible(live_page, daemon):
    def focus_by_tab(name):
        for _ in range(100):
            live_page.keyboard.press("Tab")
            if re.match(
                name,
                live_page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText"),
            ):
                return
        raise AssertionError(f"{name} is not focused after 100 Tab presses")

    def press_button(name):
        expect(live_page.get_by_role("dialog")).to_have_count(0)
        expect(live_page.get_by_role("button", name=re.compile(f"^{name}")).first).to_be_visible()
        focus_by_tab(name)
        live_page.keyboard.press("Enter")

    press_button("Name Cluster")
    type_name(live_page, "one")
    expect(locate_contexts(live_page)).to_have_text(["one"])
    focus_by_tab("Timeline")
    for key in ("ArrowLeft", "Shift+ArrowLeft", "Shift+ArrowLeft", "Enter"):
        live_page.keyboard.press(key)
    type_name(live_page, "two")
    expect(locate_contexts(live_page)).to_have_text(["one", "two"])
    assert get_labelled_seconds(daemon)["two"] == pytest.approx(10)
    press_button("Rename two")
    type_name(live_page, "three")
    expect(locate_contexts(live_page)).to_have_text(["one", "three"])
    press_button("Merge three")
    type_name(live_page, "one")
    expect(locate_contexts(live_page)).to_have_text(["one"])
    press_button("Ask me")
    expect(live_page.get_by_role("dialog")).to_contain_text("What was this? 1 of")
    type_name(live_page, "asked")
    expect(live_page.get_by_role("dialog")).to_contain_text("What was this? 2 of")
    live_page.keyboard.press("Escape")
    expect(locate_contexts(live_page).last).to_have_text("asked")
    press_button("Forget asked")
    wait_until(lambda: "asked" not in get_labelled_seconds(daemon))
    press_button("Undo")
    wait_until(lambda: "asked" in get_labelled_seconds(daemon))


def test_home_page_escapes_names_in_a_mobile_viewport(page, tmp_path):
    log, sensor = tmp_path / "home.txt", "<img/src=x/onerror=alert(1)>"
    log.write_text("".join(format_log_lines(simulate_home(days=2)[0])).replace("\tbed\t", f"\t{sensor}\t"))
    with DaemonProcess(tmp_path / "profile", log, "--rooms", write_rooms(tmp_path / "rooms.csv")) as daemon:
        url = daemon.wait_for_status(lambda status: (status["time"] or "") > "2024-01-02T22")["url"]
        for name, hour in zip(INJECTION_NAMES, (3, 7, 8, 12, 18), strict=True):
            daemon.call("label", name=name, start=f"2024-01-01T{hour:02}:00", end=f"2024-01-01T{hour:02}:59")
        page.set_viewport_size({"width": 360, "height": 740})
        page.goto(url)
        expect(locate_contexts(page)).to_have_text(INJECTION_NAMES)
        expect(page.get_by_role("heading", name="Events")).to_be_visible()
        expect(page.get_by_role("img", name=f"Events of {sensor}")).to_be_visible()
        expect(page.get_by_role("button", name="Day", exact=True)).to_have_attribute("aria-pressed", "true")
        expect(page.get_by_label("Cue across")).to_contain_text(sensor)
        assert page.locator("main script, main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("fragment", ["", "#wrong"])
def test_page_shows_no_data_without_the_token(page, daemon, fragment):
    daemon.call("label", name="napping")
    page.goto(daemon.call("status")["url"].partition("#")[0] + fragment)
    expect(page.locator("#health")).to_contain_text("lacks the right key")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("status")).to_contain_text("lacks the right key")
    assert "napping" not in page.content()
    assert list(get_labelled_seconds(daemon)) == ["napping"]


def test_cross_origin_access_is_blocked_despite_the_token(page, daemon, tmp_path):
    daemon.call("label", name="napping")
    address, url = read_address(daemon.profile), daemon.call("status")["url"]
    (site_directory := tmp_path / "site").mkdir()
    (site_directory / "index.html").write_text(f'<iframe src="{url}"></iframe>')
    with HTTPServer((HOST, 0), partial(SimpleHTTPRequestHandler, directory=site_directory)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://{HOST}:{server.server_port}/")
        server.shutdown()
    fetch_script = """([origin, token]) => Promise.all(["cors", "no-cors"].map((mode) =>
        fetch(`${origin}/api/undo`, { method: "POST", mode, headers: { Authorization: `Bearer ${token}` } })
            .then((response) => response.text(), () => "")))"""
    assert page.evaluate(fetch_script, [address.origin, address.token]) == ["", ""]
    assert page.frames[1].locator("#context").count() == 0
    assert list(get_labelled_seconds(daemon)) == ["napping"]


def test_token_lifecycle_across_a_port_change(tmp_path):
    def run_daemon():
        with DaemonProcess(tmp_path, "virtual") as daemon:
            url = daemon.wait_for_status(lambda status: status["connected"])["url"]
            return urlsplit(url), daemon.stop()[1]

    first, stderr = run_daemon()
    assert first.fragment not in stderr
    assert json.loads((tmp_path / "page.json").read_text())["token"] == first.fragment
    assert (tmp_path / "page.json").stat().st_mode & 0o077 == 0
    with socket.create_server((HOST, first.port)):
        second, stderr = run_daemon()
    assert second.port != first.port
    assert second.fragment != first.fragment
    assert second.fragment not in stderr


def test_answer_message_is_not_covered_by_the_next_dialog(live_page):
    live_page.get_by_role("button", name="Ask me").click()
    type_name(live_page, "reading")
    expect(live_page.get_by_role("dialog")).to_contain_text("2 of")
    expect(live_page.locator("#message")).to_contain_text("Named")
    message_box, dialog_box = (
        live_page.locator("#message").bounding_box(),
        live_page.get_by_role("dialog").bounding_box(),
    )
    assert message_box["y"] + message_box["height"] < dialog_box["y"]
