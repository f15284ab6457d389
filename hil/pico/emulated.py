"""The real MicroPython for the Pico, on an emulated RP2040 behind a pty."""

import json
import os
import select
import socket
import subprocess
import tempfile
import time
import tty
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pico import filesystem
from pico.build import build_emulator
from pico.connection import Pico

PACKAGE_DIRECTORY = Path(__file__).parent
CLOCK_HZ = 125_000_000
POLL_INTERVAL_S = 0.002  # Host time: a few time slices of the emulator.


@dataclass(frozen=True)
class EmulatorState:
    """Emulator state. The counters persist across resets and power loss."""

    time_s: float
    busy_cycles: int
    flash_operations: int
    boot_count: int
    is_powered: bool
    is_advancing: bool

    def compute_load_since(self, earlier: EmulatorState) -> float:
        """Return the fraction of the time since `earlier` in which the CPU was not asleep."""
        return (self.busy_cycles - earlier.busy_cycles) / CLOCK_HZ / (self.time_s - earlier.time_s)


class EmulatedPico(Pico):
    """Initially powered off, with empty flash and speed 0: only `sleep` and the reads advance time."""

    def __init__(self) -> None:
        build_directory = build_emulator()
        # The host's end stays open here too, so that other programs can open and close the port.
        board_end, self._host_end = os.openpty()
        tty.setraw(self._host_end)
        super().__init__(os.ttyname(self._host_end))
        self._control, child_control = socket.socketpair()
        self._replies = self._control.makefile("rb")
        descriptors = (board_end, child_control.detach())
        for descriptor in descriptors:
            os.set_blocking(descriptor, False)
        command = ["node", str(PACKAGE_DIRECTORY / "main.mjs"), str(build_directory), *map(str, descriptors)]
        self._process = subprocess.Popen(command, pass_fds=descriptors, stdin=subprocess.DEVNULL)
        for descriptor in descriptors:
            os.close(descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_port()
        self._process.kill()
        self._process.wait()
        self._replies.close()
        self._control.close()
        os.close(self._host_end)

    @property
    def state(self) -> EmulatorState:
        return EmulatorState(**self._send_request("getState"))

    @property
    def time_s(self) -> float:
        return self.state.time_s

    def set_speed(self, speed: float | None) -> None:
        """Run continuously at up to `speed` times real time: 1 for other programs, None for no limit."""
        self._send_request("setSpeed", speed)

    def set_fast_path(self, is_enabled: bool) -> None:
        """Enable or disable fast_path.mjs from the next boot on. Disabled, rp2040js runs everything."""
        self._send_request("setFastPath", is_enabled)

    def sleep(self, duration_s: float) -> None:
        self._send_request("advanceTime", duration_s)
        while self.state.is_advancing:
            time.sleep(POLL_INTERVAL_S)

    def power_on(self, uptime_s: float = 0) -> None:
        """Power on with the timer at `uptime_s`, so that tests can reach the tick wraparound."""
        self._send_request("powerOn", uptime_s)

    def power_off(self) -> None:
        self._send_request("powerOff")

    def power_cycle(self) -> None:
        self.power_off()
        self.close_port()
        self.power_on()

    def cut_power_at(self, flash_operation: int) -> None:
        """Cut the power halfway through the nth erase or program from now (1-based; 0 disables)."""
        self._send_request("cutPower", flash_operation)

    def read_image(self) -> bytes:
        """Return the file system partition of the flash."""
        with tempfile.NamedTemporaryFile() as file:
            self._send_request("saveFlash", file.name, filesystem.OFFSET)
            return file.read()

    def read_files(self) -> dict[str, bytes]:
        return filesystem.extract_files(self.read_image())

    def start(self, contents: Mapping[str, bytes | str] | bytes, uptime_s: float = 0) -> None:
        """Cold-boot with `contents`: files by path, or an image from `read_image`."""
        self.power_off()
        self.close_port()
        with tempfile.NamedTemporaryFile() as file:
            file.write(contents if isinstance(contents, bytes) else filesystem.build_image(contents))
            file.flush()
            self._send_request("loadFlash", file.name, filesystem.OFFSET)
        self.power_on(uptime_s)

    def play_signals(
        self, signals: Mapping[str, ArrayLike], rate_hz: float = 1, repeat: bool = False
    ) -> None:
        """Start `signals`: `adc0` to `adc4` in 12-bit counts, `gpio0` and up, or a chip's signals."""
        signal_lists = {name: np.atleast_1d(values).tolist() for name, values in signals.items()}
        self._send_request("play", signal_lists, rate_hz, repeat)

    def attach(self, model: str | Path, address: int, bus: int = 0, **options: object) -> None:
        """Connect the chip model chips/`model`.mjs, or the module at a path, to an I2C bus."""
        path = model if isinstance(model, Path) else PACKAGE_DIRECTORY / "chips" / f"{model}.mjs"
        self._send_request("attach", bus, address, str(path), options)

    def detach(self, address: int, bus: int = 0) -> None:
        self._send_request("detach", bus, address)

    def write(self, data: bytes) -> None:
        connection = self._get_serial()
        while data:
            try:
                data = data[os.write(connection.fileno(), data) :]
            except BlockingIOError:  # The pty is full, and drains only while board time advances.
                self._buffer += self._receive(0.01)

    def _receive(self, duration_s: float) -> bytes:
        connection = self._get_serial()
        data = bytearray()
        self._send_request("advanceTime", duration_s)
        is_advancing = True
        while is_advancing:
            is_advancing = self.state.is_advancing
            while select.select([connection], [], [], POLL_INTERVAL_S)[0]:
                data += connection.read(1 << 16)
                if is_advancing:
                    break
        return bytes(data)

    def _send_request(self, operation: str, *parameters: object) -> Any:
        self._control.sendall(json.dumps([operation, *parameters]).encode() + b"\n")
        reply = self._replies.readline()
        if not reply:
            raise RuntimeError("the emulator has exited: see stderr for the error")
        return json.loads(reply)
