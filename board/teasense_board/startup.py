"""Builds the board from its wiring and the user's app.py, and runs it until Ctrl-C.

There is no watchdog: once started it cannot be stopped, and would reset the board while it is being flashed.
"""

import gc
import os
import sys
import time

from teasense_board import unload_modules
from teasense_board.usb import Usb

if sys.implementation.name != "micropython":
    from collections.abc import Callable

    from teasense_board.board import Board
    from teasense_board.cpython import Receiver, const
    from teasense_board.sensors import Sensor

DATA_DIRECTORY = "teasense"  # For the model and the labels.
_POWER_UP_MS = const(100)  # An MPU-6050 may take this long to answer, and less to settle once woken.
_RECOVERY_MS = const(100)  # An error that recurs immediately leaves the processor mostly idle.


def run() -> None:
    usb = Usb()
    try:
        board = _build_board(usb)
    except Exception as error:  # A partial wiring would teach the host the wrong channels.
        from teasense_board.errors import repeat_error

        repeat_error(usb, error)
        return
    unload_modules("wiring", "sensor_factory", "plan")
    step, sleep_ms = board.step, time.sleep_ms
    gc.collect()
    while True:
        try:
            while True:
                sleep_ms((step() + 999) // 1000)  # Rounded up to milliseconds, because `sleep_us` spins.
        except Exception as error:
            board.report_error(_format_exception(error))
            sleep_ms(_RECOVERY_MS)


def _build_board(usb: Usb) -> "Board":
    from teasense_board.board import Board
    from teasense_board.sensor_factory import create_sensors
    from teasense_board.wiring import load_wiring

    board: Board | None = None
    sensors: list[Sensor] = []

    def report_status(message: str) -> None:
        """`status` shows only the last error, so each report repeats the sensors' current errors."""
        errors = [message] + [sensor.last_error for sensor in sensors if sensor.last_error != message]
        if board and any(errors):
            board.report_error("; ".join(filter(None, errors)))

    time.sleep_ms(_POWER_UP_MS)
    sensors += create_sensors(load_wiring(), report_status)
    time.sleep_ms(_POWER_UP_MS)

    on_context = on_unknown = None
    uses_labels, app_error = False, ""
    if "app.py" in os.listdir():
        try:
            app = __import__("app")
            on_unknown = getattr(app, "on_unknown", None)
            uses_labels = bool(on_unknown) or hasattr(app, "add_label") or hasattr(app, "teasense_board")
            on_context = getattr(app, "on_context", None) if uses_labels else app.on_context
        except (Exception, SystemExit) as error:
            app_error = "app.py failed: " + _format_exception(error)
    # The stubs give `ticks_us` an opaque return type. On the board it is an int.
    board = Board(sensors, time, usb, _create_link, on_context, DATA_DIRECTORY)  # type: ignore[arg-type]
    board.start_app_task = _start_app_task  # For an app.py that imports `add_label` later.
    if uses_labels:
        _start_app_task(board, on_unknown)
    report_status("; ".join(filter(None, (app_error, board.last_error))))
    return board


def _start_app_task(board: "Board", on_unknown: "Callable[[int], object] | None" = None) -> None:
    from teasense_board.app_task import AppTask

    AppTask(board, on_unknown)


def _create_link(board: "Board") -> "Receiver":
    from teasense_board.link import HostLink

    return HostLink(board)


def _format_exception(error: BaseException) -> str:
    from teasense_board.errors import format_exception

    return format_exception(error)
