"""What `teasense flash` does before it reaches MicroPython. hil/test_flashing.py has the rest.

A directory simulates the drive of a Pico in BOOTSEL mode, which the emulator does not have.
"""

import os
import struct
import subprocess
from types import SimpleNamespace

import pytest

from teasense.core.errors import TeasenseError
from teasense.device import repl, uf2
from teasense.device.firmware import compile_firmware, read_sources
from teasense.device.wiring_file import read_wiring

RP2040, ABSOLUTE, RP2350, ESP32 = 0xE48BFF56, 0xE48BFF57, 0xE48BFF59, 0x1C5F21B0


def create_uf2_image(family=RP2040, program=bytes(250) + b"MicroPython" + bytes(507), block_count=3):
    return b"".join(
        b"UF2\nWQ]\x9e"
        + struct.pack("<6I", 0x2000, 0x10000000 + start, 256, start // 256, block_count, family)
        + program[start : start + 256].ljust(476, b"\0")
        + b"0o\xb1\n"
        for start in range(0, len(program), 256)
    )


def create_drive(directory, board_id="RPI-RP2"):
    directory.mkdir(exist_ok=True)
    (directory / "INFO_UF2.TXT").write_text(
        f"UF2 Bootloader v3.0\nModel: Raspberry Pi\nBoard-ID: {board_id}\n"
    )
    return directory


@pytest.fixture
def install_uf2(tmp_path, monkeypatch):
    """Mock the drives as the directories in `tmp_path`. A second Pico port appears once a UF2 is copied."""

    def list_mock_ports():
        urls = ["loop://?logging=error"] + ["loop://"] * any(tmp_path.glob("*/firmware.uf2"))
        return [SimpleNamespace(device=url, vid=0x2E8A) for url in urls]

    def list_mock_partitions():
        return [SimpleNamespace(mountpoint=path) for path in tmp_path.iterdir() if path.is_dir()]

    monkeypatch.setattr(uf2.list_ports, "comports", list_mock_ports)
    monkeypatch.setattr(uf2.psutil, "disk_partitions", list_mock_partitions)

    def install(data):
        (tmp_path / "input.uf2").write_bytes(data)
        return uf2.install_micropython(tmp_path / "input.uf2", None, None)

    return install


@pytest.mark.parametrize(
    ("board_id", "data"),
    [
        ("RPI-RP2", create_uf2_image()),
        ("RP2350", create_uf2_image(ABSOLUTE, bytes(256), block_count=2) + create_uf2_image(RP2350)),
    ],
    ids=["pico", "pico 2"],
)
def test_uf2_is_installed_on_the_pico_drive(install_uf2, tmp_path, board_id, data):
    create_drive(tmp_path / "other", "SAMD21G18A-Feather-v0")
    drive = create_drive(tmp_path / "pico", board_id)
    assert install_uf2(data) == "loop://"
    assert list(tmp_path.glob("*/*.uf2")) == [drive / "firmware.uf2"]
    assert (drive / "firmware.uf2").read_bytes() == data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a UF2"),
        (b"<html>", "not a UF2"),
        (create_uf2_image()[:-1], "cut short"),
        (create_uf2_image()[:-512], "cut short"),
        (create_uf2_image()[:-4] + bytes(4), "damaged"),
        (create_uf2_image(ESP32), "another kind of board"),
        (create_uf2_image(RP2350), "for the RP2350, but the board has an RP2040"),
        (create_uf2_image(program=bytes(768)), "another program"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_uf2_is_not_copied(install_uf2, tmp_path, data, message):
    create_drive(tmp_path / "pico")
    with pytest.raises(TeasenseError, match=f"input.uf2: .*{message}"):
        install_uf2(data)
    assert not list(tmp_path.glob("*/*.uf2"))


def test_missing_or_ambiguous_drive_is_rejected(install_uf2, tmp_path):
    with pytest.raises(TeasenseError, match="hold its BOOTSEL"):
        install_uf2(create_uf2_image())
    with pytest.raises(TeasenseError, match="not the drive"):
        uf2.install_micropython(tmp_path / "input.uf2", tmp_path, None)
    create_drive(tmp_path / "one"), create_drive(tmp_path / "two")
    with pytest.raises(TeasenseError, match="several"):
        install_uf2(create_uf2_image())


def test_firmware_is_compiled_only_for_a_compatible_abi():
    files = compile_firmware(0x1306)
    assert {name for name in files if name.endswith(".py")} == {"main.py", "teasense_board/main.py"}
    assert len(files) == len(read_sources())
    assert not any("cpython" in name for name in files)
    older, newer, risc_v, unreported = 0x1206, 0x1007, 0x2F06, 0
    assert [compile_firmware(abi) for abi in (older, newer, risc_v, unreported)] == [None] * 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_wiring_file_is_converted_to_utf8(tmp_path, encoding):
    (tmp_path / "wiring.txt").write_bytes("# Küche\r\nadc tür pin=26".encode(encoding))
    assert read_wiring(tmp_path / "wiring.txt") == "# Küche\nadc tür pin=26\n".encode()


@pytest.mark.parametrize(
    ("text", "message"),
    [("\nadc light pin=3", "wiring.txt, line 2: GP3"), ("", "no part"), ("#\n" * 5000, "at most")],
    ids=["pin", "empty", "long"],
)
def test_invalid_wiring_file_is_rejected(tmp_path, text, message):
    (tmp_path / "wiring.txt").write_text(text)
    with pytest.raises(TeasenseError, match=message):
        read_wiring(tmp_path / "wiring.txt")


def test_port_without_micropython_is_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(repl, "ENTER_TIMEOUT_S", 0.05)
    with pytest.raises(TeasenseError, match="--uf2"), repl.open_repl("loop://"):
        pass
    with pytest.raises(TeasenseError, match="absent: cannot open"), repl.open_repl(str(tmp_path / "absent")):
        pass
    assert not capsys.readouterr().out


def test_device_that_never_stops_printing_times_out(monkeypatch):
    monkeypatch.setattr(repl, "ENTER_TIMEOUT_S", 0.05)
    monkeypatch.setattr(repl, "INTERRUPT_INTERVAL_S", 0)
    controller, device = os.openpty()
    sketch = subprocess.Popen(["yes", "1.0,2.0"], stdout=controller)
    try:
        with (
            pytest.raises(TeasenseError, match="MicroPython does not answer"),
            repl.open_repl(os.ttyname(device)),
        ):
            pass
    finally:
        sketch.kill()
        sketch.wait()
        os.close(controller)
        os.close(device)
