"""The firmware. It runs on MicroPython, and under CPython as the virtual board."""

import sys

label_request: list[object] = [None]  # The name that the main loop is to label.


def add_label(name: str) -> None:
    """Label the last 5 s, after the current frame of samples. Safe in an interrupt handler of app.py."""
    label_request[0] = name


def unload_modules(*modules: str) -> None:
    """Free the heap that these modules' code uses. No instance of their classes may remain."""
    if sys.implementation.name == "micropython":  # On CPython the host shares the modules.
        for name in modules:
            if sys.modules.pop("teasense_board." + name, None):
                del globals()[name]
