"""Puts MicroPython and the firmware on a Pico."""
