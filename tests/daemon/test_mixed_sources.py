"""Recognition from several simulated sources in one daemon."""

import shutil
from copy import deepcopy

import pytest
from simulated_sources import Board, Home, get_steps, teach_board

from teasense import Channel
from teasense.cues.sensors import find_bodies


def test_label_covers_both_boards(driver):
    left, right = Board("left"), Board("right")
    cases = {"left": (0.5, 0.02), "right": (0.02, 0.5), "both": (0.5, 0.5)}
    with driver.start_daemon(left, right):
        for name, (left.amplitude, right.amplitude) in cases.items():
            driver.teach_context(name)
        for name, (left.amplitude, right.amplitude) in cases.items():
            assert driver.recognise_context() == {name}
        assert get_steps(driver.decisions) == {1}


def test_channel_names_do_not_depend_on_source_order(driver):
    for names, expected in (["a", "b"], ["", "b"]), (["b", "a"], ["b", ""]), (["b", "c"], ["b", ""]):
        with driver.start_daemon(*map(Board, names)):
            driver.run_for(2)
            assert [source["prefix"] for source in driver.get_status()["sources"].values()] == expected
    with driver.start_daemon(Board("b")):
        driver.run_for(2)
        assert list(driver.get_status()["rates_hz"]) == ["b::acc_x", "b::acc_y", "b::acc_z"]


def test_gyroscope_is_paired_within_its_source():
    channels = [Channel(f"{sensor}_{axis}", 50) for sensor in ("acc", "x::gyro", "x::acc") for axis in "xyz"]
    assert [[s.name for s in body.sensors] for body in find_bodies(channels)] == [
        ["acc"],
        ["x::acc", "x::gyro"],
    ]


@pytest.mark.parametrize("create_source", [lambda: Board("phone", "phone"), Home], ids=["phone", "home"])
def test_added_source_costs_no_label(driver, create_source):
    with driver.start_daemon(board := Board()):
        teach_board(driver, board)
    with driver.start_daemon(create_source(), board):
        for name, board.amplitude in ("still", 0.02), ("shaken", 0.5):
            assert driver.recognise_context() == {name}


def test_added_board_costs_no_label_of_a_home(driver, tmp_path):
    home = Home()
    home.channels = home.channels[:60]
    with driver.start_daemon(home):
        for name, home.room in ("cooking", 1), ("reading", 2):
            driver.run_for(120)
            driver.daemon.call("label", {"name": name, "last_s": 100})
    shutil.copytree(driver.profile, tmp_path / "copy")
    start_time, alone = driver.now, deepcopy(home)
    with driver.start_daemon(Board(), home):
        for home.room in 1, 2:
            driver.run_for(200)
        mixed = driver.decisions.copy()
        driver.teach_context("with the board")
        assert get_steps(driver.run_for(10)[2:]) == {1}
    driver.profile, driver.now = tmp_path / "copy", start_time
    with driver.start_daemon(alone):
        for alone.room in 1, 2:
            driver.run_for(200)
    assert [decision[:2] for decision in mixed] == [
        decision[:2] for decision in driver.decisions[: len(mixed)]
    ]
    assert mixed[-1].context == "reading"


def test_home_separates_contexts_that_the_board_cannot(driver):
    board, home = Board(), Home()
    cases = {"cooking": (0.5, 1), "cleaning": (0.5, 2), "reading": (0.02, 2)}
    with driver.start_daemon(board, home):
        for name, (board.amplitude, home.room) in cases.items():
            driver.teach_context(name)
        for name, (board.amplitude, home.room) in cases.items():
            assert driver.recognise_context() == {name}


def test_home_does_not_outvote_the_board(driver):
    board, home = Board(), Home()
    with driver.start_daemon(board, home):
        for name, board.amplitude, home.room in ("still", 0.02, 1), ("shaken", 0.1, 2):
            driver.teach_context(name)
        for name, board.amplitude, home.room in ("still", 0.02, 2), ("shaken", 0.1, 1), ("still", 0.02, 7):
            driver.run_for(60)
            assert driver.recognise_context() == {name}


def test_home_past_the_channel_limit_does_not_stop_another(driver, caplog):
    with driver.start_daemon(Home("first"), Home("second")):
        assert driver.run_for(30)
    assert "the sources together may have 500 channels, not 600" in caplog.text
