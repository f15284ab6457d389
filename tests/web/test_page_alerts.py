from playwright.sync_api import expect
from tests.support.daemon_rig import DaemonProcess

from alert_simulation import BATH, ROOMS, SOFA, format_lines, get_time, simulate_activations, write_home

ROOM = "Bath <img src=x onerror=alert(1)>"


def test_page_shows_an_alert_as_text_until_it_clears(page, tmp_path):
    stay = [(get_time(12, 10) + 300 * index, BATH) for index in range(1, 24)]
    rooms = ROOMS | {"binary_sensor.bath": ROOM}
    log_path, rooms_path = write_home(tmp_path, simulate_activations(12, 10) + stay, rooms)
    with DaemonProcess(tmp_path / "profile", log_path, "--rooms", rooms_path) as daemon:
        page.goto(daemon.wait_for_status(lambda status: status["alerts"])["url"])
        expect(page.locator("#alerts")).to_contain_text(f"Still in {ROOM} after 1 h 15 min", timeout=30_000)
        with log_path.open("a") as file:
            file.write(format_lines([(get_time(12, 12), SOFA)]))
        expect(page.locator("#alerts")).to_be_empty(timeout=30_000)
