"""Imported only by CPython: shims that make viper code plain Python, and the interface types."""

from array import array
from typing import Protocol, TypeAlias, TypeVar

Function = TypeVar("Function")

ptr8: TypeAlias = bytearray
ptr16: TypeAlias = "array[int]"
ptr32: TypeAlias = "array[int]"


def const(number: int) -> int:
    return number


class micropython:
    @staticmethod
    def viper(function: Function) -> Function:
        return function


class Clock(Protocol):
    """Implemented by MicroPython's `time` module."""

    def ticks_us(self) -> int: ...


class Stream(Protocol):
    """The board's end of the serial line."""

    def read_byte(self) -> int:
        """Return the next byte from the host, or -1 immediately if there is none."""

    def write(self, data: bytes | bytearray | memoryview, /) -> object: ...


class Receiver(Protocol):
    """What the main loop needs from `HostLink`."""

    def receive(self, byte: int, /) -> None: ...

    def check_timers(self) -> None: ...


class Bus(Protocol):
    """An I2C bus. Transfers take a chip's address and a register, and raise OSError without an answer."""

    @property
    def pin_names(self) -> str: ...

    def read_into(self, address: int, register: int, data: bytearray, /) -> None: ...

    def write(self, address: int, register: int, data: bytes, /) -> None: ...

    def clear(self) -> None: ...
