"""Labelling, checking and correcting in Chromium, on a real daemon whose board has sent a fixed history."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect
from tests.support.daemon_rig import DaemonProcess, PtyBoard

from simulation import simulate_readings, teach_contexts
from teasense import Recogniser

LONG_NAME = "WWW walking to the far end of the office with a cup of coffee"
VISITS = [("bed", 60), ("desk", 20), ("walk", 20), ("run", 20), ("desk", 20), ("bed", 30)]


@pytest.fixture(scope="module")
def shared_daemon(tmp_path_factory):
    """Taught desk, walk and run up to 45 s. VISITS follow, and the board is unplugged."""
    directory = tmp_path_factory.mktemp("teaching")
    with Recogniser(directory / "profile") as recogniser:
        teach_contexts(recogniser)
        recogniser.feed(simulate_readings(VISITS, seed=3, start=45))
    with DaemonProcess(directory / "profile", PtyBoard(directory / "board").path) as process:
        process.wait_for_status(lambda status: status["url"])
        yield process


@pytest.fixture
def daemon(shared_daemon):
    initial_step = shared_daemon.call("live")["undo"]
    yield shared_daemon
    while shared_daemon.call("live")["undo"] != initial_step:
        shared_daemon.call("undo")


@pytest.fixture
def live_page(page, daemon):
    page.goto(daemon.call("status")["url"])
    expect(page.get_by_role("button", name=re.compile("^Name Cluster"))).to_be_visible()
    expect(page.get_by_role("img", name="Timeline of decisions")).to_be_visible()
    return page


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def locate_contexts(page):
    return page.locator(".context strong")


def get_position(page, time):
    """Return the client coordinates of `time` in the timeline's lane of decisions."""
    box = page.locator("#timeline").bounding_box()
    left, right = box["x"] + 200, box["x"] + 400
    start, end = page.evaluate(
        "(xs) => xs.map(document.querySelector('#timeline .chart').getTimeAt)", [left, right]
    )
    return left + (time - start) / (end - start) * (right - left), box["y"] + 25


def drag_span(page, start, end):
    page.mouse.move(*get_position(page, start))
    page.mouse.down()
    page.mouse.move(*get_position(page, end), steps=3)
    page.mouse.up()


def format_page_duration(seconds):
    return f"{seconds:.0f} s" if seconds < 60 else f"{seconds / 60:.0f} min"


def submit_name(page, name):
    page.get_by_role("dialog").get_by_label("Name").fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_every_cluster_number_opens_the_listed_cluster(live_page, daemon):
    [cluster] = (view for view in daemon.call("clusters") if view["context"] == "unknown")
    badges = live_page.locator(".maps .badge").all()
    assert badges
    for badge in badges:
        expect(badge.locator("text")).to_have_text(str(cluster["id"]))
        badge.click()
        expect(live_page.get_by_role("dialog", name=f"Name cluster {cluster['id']}")).to_contain_text("dark")
        live_page.keyboard.press("Escape")
        expect(live_page.get_by_role("dialog")).to_have_count(0)
    live_page.get_by_role("button", name=re.compile("^Name desk")).first.click()
    expect(live_page.get_by_role("dialog")).to_contain_text("overrides your labels of desk (10 s)")


def test_double_clicks_act_once(live_page):
    get_button(live_page, "Forget desk").dblclick(delay=150)
    expect(live_page.locator("#steps")).to_have_text("Undo: forgot 'desk'")
    expect(locate_contexts(live_page)).to_have_text(["walk", "run"])
    get_button(live_page, "Undo").dblclick(delay=150)
    expect(locate_contexts(live_page)).to_have_text(["desk", "walk", "run"])
    expect(live_page.locator("#steps span")).to_have_text(["Undo: named 10 s 'run'", "Redo: forgot 'desk'"])
    get_button(live_page, "Redo").click()
    expect(locate_contexts(live_page)).to_have_text(["walk", "run"])
    get_button(live_page, "Ask me").dblclick()
    expect(live_page.get_by_role("dialog").get_by_label("Name")).to_be_focused()
    get_button(live_page, "Skip").dblclick(delay=150)
    expect(live_page.locator("dialog")).to_contain_text("What was this? 2 of")


def test_dialogs_label_exactly_what_they_state(live_page, daemon):
    question = daemon.call("questions")[0]
    get_button(live_page, "Ask me").click()
    answer_s = sum(end - start for start, end in question["spans"])
    assert answer_s > 7
    expect(live_page.get_by_role("dialog")).to_contain_text(f"This labels {format_page_duration(answer_s)}")
    get_button(live_page, "Skip").click()
    expect(live_page.get_by_role("dialog")).to_contain_text("2 of")
    live_page.keyboard.press("Escape")
    expect(live_page.get_by_role("dialog")).to_have_count(0)
    drag_span(live_page, question["start_s"] - 1, question["end_s"] + 1)
    expect(live_page.get_by_role("dialog")).to_contain_text("This labels 7 s")
    submit_name(live_page, "bed")
    assert daemon.call("contexts")[-1]["seconds"] == pytest.approx(7, abs=0.5)


def test_empty_stretch_has_a_plain_message(live_page):
    drag_span(live_page, -200, -100)
    expect(live_page.get_by_role("status")).to_have_text(
        "This stretch has no readings, so there is nothing to name."
    )


def test_context_shows_its_score_and_its_labels_are_edited_singly(live_page, daemon):
    row = live_page.locator(".context", has_text="walk")
    expect(row).to_contain_text("Taught 10 s in 1 label · recall 100%")
    expect(row).to_contain_text("Next: teach 10 s more of walk.")
    get_button(live_page, "Labels of walk").click()
    get_button(live_page, "Edit label 2").click()
    live_page.get_by_label("To", exact=True).fill("23")
    submit_name(live_page, "walk")
    expect(row).to_contain_text("Taught 6 s")
    live_page.get_by_role("button", name="Show label").click()
    expect(live_page.locator("#visible-span")).to_have_text("11 s to 29 s")
    live_page.get_by_role("button", name="Delete label").click()
    expect(locate_contexts(live_page)).to_have_text(["desk", "run"])
    assert [label["id"] for label in daemon.call("labels")] == [1, 3]


def test_click_on_a_moment_explains_it(live_page):
    live_page.mouse.click(*get_position(live_page, 80))
    dialog = live_page.get_by_role("dialog", name=re.compile("^Why unknown"))
    expect(dialog).to_contain_text("light.brightness")
    expect(dialog).to_contain_text("Novelty")
    expect(dialog).not_to_contain_text("sure")
    dialog.get_by_role("button", name=re.compile("^Name cluster")).click()
    submit_name(live_page, "bed")
    live_page.mouse.click(*get_position(live_page, 80))
    expect(live_page.get_by_role("dialog")).to_contain_text("Recognised as bed")
    expect(live_page.get_by_role("dialog")).to_contain_text("At the time, the decision was unknown.")


def test_focus_and_colours_survive_rename_and_forget(live_page):
    swatch = live_page.locator(".context", has_text="run").locator(".swatch")
    style = swatch.get_attribute("style")
    get_button(live_page, "Rename walk").click()
    submit_name(live_page, "stroll")
    expect(get_button(live_page, "Rename stroll")).to_be_focused()
    get_button(live_page, "Forget stroll").click()
    expect(live_page.get_by_role("region", name="Contexts")).to_be_focused()
    expect(swatch).to_have_attribute("style", style)


def test_long_name_moves_nothing_on_a_phone(live_page, daemon):
    live_page.set_viewport_size({"width": 360, "height": 740})
    expect(live_page.locator("#context")).to_have_text("unknown")
    top = live_page.locator(".panels").bounding_box()["y"]
    daemon.call("rename", old="desk", new=LONG_NAME)
    daemon.call("label", name=LONG_NAME, start=200, end=210)
    live_page.route("**/api/live", lambda route: replace_status(route, context=LONG_NAME))
    expect(live_page.locator("#context")).to_have_text(LONG_NAME)
    assert live_page.locator(".panels").bounding_box()["y"] == top
    assert live_page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(live_page.locator(".graph")).to_contain_text(LONG_NAME)
    graph, *names = live_page.evaluate(
        "[...document.querySelectorAll('.graph, .graph span')].map((node) => node.getBoundingClientRect())"
    )
    assert all(graph["left"] <= name["left"] and name["right"] <= graph["right"] for name in names)
    assert all(upper["bottom"] <= lower["top"] for upper, lower in pairwise(names))


def test_unknown_has_no_confidence(live_page):
    live_page.route("**/api/live", lambda route: replace_status(route, connected=True, confidence=1.0))
    expect(live_page.locator("#confidence")).to_have_text("This matches nothing that you have taught.")


def test_introduction_stays_hidden_until_requested(live_page):
    introduction = live_page.get_by_role("region", name="Introduction")
    expect(introduction).to_contain_text("Name a cluster")
    get_button(live_page, "Hide").click()
    live_page.reload()
    expect(locate_contexts(live_page)).to_have_count(3)
    expect(introduction).to_be_hidden()
    get_button(live_page, "Help").click()
    expect(introduction).to_be_visible()


def replace_status(route, **fields):
    body = route.fetch().json()
    body["result"]["status"] |= fields
    route.fulfill(json=body)
