"""A home's alerts in a daemon with simulated sources."""

import pytest
from simulated_sources import Board, Home

from teasense import Channel
from teasense.core.settings import Settings
from teasense.sources.base import SensorStatus


def test_alert_is_raised_beside_a_board(driver):
    home = Home(backlog_s=7200)
    poll_events = home.poll
    home.poll = lambda due: [*poll_events(due), *[SensorStatus("M1", is_battery_low=True)] * home.has_backlog]
    with driver.start_daemon(Board(), home):
        driver.run_for(10)
        assert ["M1" in alert["message"] for alert in driver.get_status()["alerts"]] == [True]


def test_status_of_a_renamed_sensor_has_its_new_name(driver):
    home = Home()
    poll_events = home.poll
    home.poll = lambda due: [*poll_events(due), SensorStatus("M1", is_available=False)]
    with driver.start_daemon(home):
        driver.recogniser.configure(Settings(renames=(("M1", "kettle"),)))
        driver.run_for(3)
        assert [alert["message"] for alert in driver.get_status()["alerts"]] == ["Sensor kettle is offline"]


def test_alerts_are_invalid_while_only_the_board_is_connected(driver):
    with driver.start_daemon(Board(), home := Home()):
        for home.is_stalled in False, True, False:
            driver.run_for(10)
            snapshot = driver.snapshots[-1]
            assert (snapshot.is_connected, snapshot.has_valid_alerts) == (True, not home.is_stalled)


def test_outage_of_numeric_sensors_is_no_silence(driver):
    home = Home()
    home.channels, home.rate_hz = (Channel("sensor.kettle_power", unit="W", room="Kitchen"),), 0
    with driver.start_daemon(home):
        driver.run_for(3)
        home.is_stalled = True
        driver.run_for(1)
        driver.daemon.alerts.save()
        assert driver.recogniser.profile.database.get_metadata("alerts")["is_in_outage"]


@pytest.mark.parametrize("is_other_stalled", [False, True])
def test_silence_is_counted_while_any_home_is_connected(driver, is_other_stalled):
    first, second = Home("first"), Home("second")
    first.channels = second.channels = Home.channels[:20]
    with driver.start_daemon(first, second):
        driver.run_for(10)
        first.is_stalled, first.rate_hz, second.is_stalled, second.rate_hz = True, 0, is_other_stalled, 0
        for _ in range(17 * 6):
            driver.now += 600
            driver.run_for(1)
        assert driver.snapshots[-1].has_valid_alerts != is_other_stalled
        second.is_stalled = False
        driver.run_for(5)
        kinds = [alert["kind"] for alert in driver.get_status()["alerts"]]
        assert kinds == ([] if is_other_stalled else ["silence"])
