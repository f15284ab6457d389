"""Stalls, backlogs, clock errors and restarts of one source among several."""

import numpy as np
import pytest
from simulated_sources import RATE_HZ, START_S, Board, Home, get_steps

from teasense import TeasenseError
from teasense.core.clock import DAY_S
from teasense.daemon.source_state import LATE_ROWS
from teasense.sources.base import Gap


def test_stalled_board_does_not_interrupt_another(driver):
    with driver.start_daemon(Board("first"), second := Board("second")):
        for second.is_stalled in False, True, False:
            driver.run_for(20)
            assert ("second::acc_x" in driver.get_status()["dead_channels"]) == second.is_stalled
        assert (get_steps(driver.decisions), len(driver.decisions)) == ({1}, 60)
        assert len(driver.recogniser.profile.recordings.list_recordings()) == 1


def test_failed_source_does_not_stop_another(driver):
    def poll_with_error(due):
        raise TeasenseError("the token was refused")

    home = Home()
    home.poll = poll_with_error
    with driver.start_daemon(Board(), home):
        assert len(driver.run_for(5)) == 5
        assert driver.get_status()["source_fault"] == "home: the token was refused"


def test_home_decides_while_the_board_is_absent(driver):
    with driver.start_daemon(board := Board(), Home()):
        driver.run_for(10)
        board.is_stalled = True
        assert len(driver.run_for(60)) > 10
        board.is_stalled = False
        assert get_steps(driver.run_for(10)[-8:]) == {1}
        assert min(get_steps(driver.decisions)) >= 0


@pytest.mark.parametrize("clock_error_s", [-3600, 300])
def test_phone_is_shifted_to_the_host_clock(driver, clock_error_s):
    phone = Board("phone", "phone")
    phone.clock_error_s = clock_error_s
    with driver.start_daemon(Board(), phone):
        assert abs(driver.run_for(20)[-1].time - driver.now) <= 1
        status = driver.get_status()
        assert (status["dead_channels"], status["skipped"].get(LATE_ROWS, 0) <= RATE_HZ) == ([], True)


def test_backlog_precedes_the_board_and_can_be_labelled(driver):
    with driver.start_daemon(Board(), Home(backlog_s=DAY_S)):
        times = np.array([decision.time for decision in driver.run_for(40)])
        assert times[0] < START_S - DAY_S + 3600
        assert (np.diff(times) >= 0).all()
        assert np.isin(START_S + np.arange(30, 41), times).all()
        assert driver.get_status()["samples"] > 40 * 3 * RATE_HZ
        driver.recogniser.label("yesterday", START_S - 7200, START_S - 3600)
        assert driver.recogniser.contexts == ["yesterday"]


def test_home_keeps_its_state_through_a_restart(driver):
    with driver.start_daemon(Board(), home := Home()):
        home.room = 3
        driver.run_for(30)
    home.rate_hz = 0
    with driver.start_daemon(Board(), home):
        assert driver.run_for(70)[0].time > START_S + 25
        profile = driver.recogniser.profile
        windows = next(profile.cues.read_backwards(profile.recordings.latest.id))
    assert windows.values[-1, [cue.name for cue in windows.layout.cues].index("room 3.here")] == 1


def create_taught_home(driver):
    home = Home()
    home.channels = home.channels[:20]
    with driver.start_daemon(home):
        driver.teach_context("cooking")
    return home


def test_outage_of_the_deciding_home_is_not_decided_beside_a_board(driver):
    home = create_taught_home(driver)
    with driver.start_daemon(Board(), home):
        driver.run_for(10)
        home.is_stalled, stop_time = True, driver.now
        driver.run_for(200)
        assert not driver.snapshots[-1].is_connected
        home.is_stalled, home.end_time, poll_events = False, driver.now, home.poll
        home.poll = lambda due: [Gap(), *poll_events(due)]
        decisions = driver.run_for(1)
        home.poll = poll_events
        decisions += driver.run_for(10)
        assert decisions[0].time >= stop_time + 200
        assert driver.snapshots[-1].is_connected


def test_backlog_after_a_reconnection_triggers_no_action_beside_a_board(driver):
    home = create_taught_home(driver)
    with driver.start_daemon(board := Board(), home):
        driver.run_for(10)
        driver.now = board.end_time = driver.now + 4 * 3600
        home.has_backlog = True
        driver.snapshots.clear()
        driver.run_for(8)
        actionable = [s.decision.time for s in driver.snapshots if not (s.is_backlog or s.is_superseded)]
        assert min(actionable) > driver.now - 90
