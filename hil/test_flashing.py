"""`teasense flash`, through the real mpremote."""

import time

import pytest
import serial

from commands import run_teasense
from pico import filesystem
from teasense.core.errors import TeasenseError
from teasense.device import install, repl
from teasense.protocol.link import STREAM_COMMAND, Link

USER_MAIN = (
    b"import machine, time\ndog = machine.WDT(timeout=1500)\nwhile True: dog.feed(); time.sleep_ms(100)"
)
MODULE = "teasense_board/board.mpy"


@pytest.fixture
def small_firmware(monkeypatch):
    """Minimal files that keep copy tests short. They send no hello."""
    files = {MODULE: b"new", "teasense_board/main.py": b"pass", "main.py": b"pass"}
    monkeypatch.setattr(install, "compile_firmware", lambda _: files)
    monkeypatch.setattr(install, "_wait_for_hello", lambda _: None)
    return files


def start_board(pico, files):
    pico.start(files)
    pico.sleep(0.5)
    pico.set_speed(1)
    return pico.port


def test_board_streams_after_repeated_flash(any_pico, tmp_path):
    assert "runs on" in run_teasense("flash", any_pico.port, "--profile", tmp_path)
    assert "up to date" in run_teasense("flash", any_pico.port, "--profile", tmp_path)
    any_pico.write(b"\nstop\n")
    any_pico.read_until(b"ok stop\r\n")
    link, row_count = Link(), 0
    for _ in range(3):
        any_pico.write(STREAM_COMMAND)
        row_count += sum(len(block.times) for block in link.receive(any_pico.read(1), any_pico.time_s))
    assert row_count >= 2 * link.hello.tick_hz
    assert not link.skipped.counts
    assert any_pico.execute("print(6 * 7)") == "42\n"  # Ctrl-C opens the REPL.
    any_pico.write(b"import machine; machine.reset()\x04")


def test_only_firmware_files_are_replaced(pico, firmware, tmp_path):
    user_files = {
        "main.py.backup1": b"first",
        "teasense/notes": b"model",
        "app.py": b"",
        "lib/other.py": b"1",
    }
    stale_files = {
        "teasense_board/board.py": b"1/0",
        "teasense_board/gone/old.mpy": b"",
        "teasense_board.new/x": b"",
    }
    port = start_board(
        pico, user_files | stale_files | {"main.py": USER_MAIN, "wiring.txt": b"adc old pin=26"}
    )
    (tmp_path / "mine.txt").write_text("adc lumière pin=27\n", "utf-16")
    output = run_teasense("flash", port, "--config", tmp_path / "mine.txt", "--profile", tmp_path)
    assert "with the channels lumière." in output
    assert "main.py.backup2" in output
    assert pico.read_files() == firmware | user_files | {
        "main.py.backup2": USER_MAIN,
        "wiring.txt": "adc lumière pin=27\n".encode(),
        "wiring.txt.backup1": b"adc old pin=26",
    }


@pytest.mark.parametrize(("main", "backups"), [(b"# 0.0", {}), (b"# mine", {"main.py.backup1": b"# mine"})])
def test_previous_main_is_backed_up_only_if_edited(pico, small_firmware, main, backups):
    install.install_firmware(
        start_board(pico, {"main.py": main, "teasense_board/main.py": b"# 0.0", "wiring.txt": b"w"})
    )
    assert pico.read_files() == small_firmware | backups | {"wiring.txt": b"w"}


def test_package_with_user_file_is_backed_up(pico, small_firmware):
    install.install_firmware(start_board(pico, {"teasense_board/driver.py": b"# mine"}))
    assert pico.read_files() == small_firmware | {"teasense_board.backup1/driver.py": b"# mine"}


def test_startup_error_is_reported(pico, firmware, tmp_path):
    port = start_board(pico, firmware | {"wiring.txt": "adc light pin=3"})
    assert "does not start: wiring.txt, line 1" in run_teasense(
        "flash", port, "--profile", tmp_path, expected_status=1
    )


def test_unresponsive_chip_is_reported(pico, firmware, tmp_path):
    port = start_board(pico, firmware | {"wiring.txt": "bmp280"})
    assert "The board reports" in run_teasense("flash", port, "--profile", tmp_path)


def test_corrupt_copy_is_not_installed(pico, small_firmware, monkeypatch):
    write = repl.Repl.write
    monkeypatch.setattr(repl.Repl, "write", lambda self, path, data: write(self, path, data[::-1]))
    before = {"main.py": b"# mine", MODULE: b"old"}
    with pytest.raises(TeasenseError, match="damaged"):
        install.install_firmware(start_board(pico, before))
    assert pico.read_files() == before


def test_full_flash_is_left_unchanged(pico, small_firmware):
    small_firmware[MODULE] = bytes(8 * filesystem.BLOCK_SIZE)
    before = {"main.py": b"# mine", "log": bytes(filesystem.SIZE - 9 * filesystem.BLOCK_SIZE)}
    with pytest.raises(TeasenseError, match="flash is full"):
        install.install_firmware(start_board(pico, before))
    assert pico.read_files() == before


@pytest.mark.parametrize("remaining_operations", [2, 5, 12])
def test_reflash_after_power_loss_preserves_files(pico, small_firmware, monkeypatch, remaining_operations):
    before = {"main.py": b"# mine", MODULE: b"old", "teasense/notes": b"model"}
    install.install_firmware(start_board(pico, before))
    expected_files, operation_count = pico.read_files(), pico.state.flash_operations
    port = start_board(pico, before)
    pico.cut_power_at(operation_count - remaining_operations)
    read = serial.Serial.read

    def read_while_powered(connection, size):
        """Fail on power loss like a real port. The pty persists, so mpremote would time out."""
        while connection.in_waiting < size:
            if not pico.state.is_powered:
                raise OSError("unplugged")
            time.sleep(0.002)
        return read(connection, size)

    with monkeypatch.context() as patch:
        patch.setattr(serial.Serial, "read", read_while_powered)
        with pytest.raises(TeasenseError, match="stopped answering"):
            install.install_firmware(port)
    pico.power_cycle()
    install.install_firmware(port)
    assert pico.read_files() == expected_files


def test_uncompiled_sources_run(pico):
    pico.start(install.read_sources())
    pico.write(b"status\n")
    pico.read_until(b"ok status", timeout_s=30)


@pytest.mark.parametrize(
    "main",
    [
        b"while True: print('reading', 12345)",
        b"import sys\nwhile True: sys.stdout.buffer.write(bytes(range(256)) + b'raw REPL; CTRL-B to exit')",
        b"for _ in range(5):\n try:\n  while True: print('reading')\n except KeyboardInterrupt: pass",
    ],
    ids=["text", "binary", "catches Ctrl-C"],
)
def test_flash_interrupts_main_that_prints_continuously(pico, small_firmware, main):
    install.install_firmware(start_board(pico, {"main.py": main}))
    assert pico.read_files() == small_firmware | {"main.py.backup1": main}


def test_control_bytes_in_a_file_are_copied(pico, small_firmware):
    small_firmware[MODULE] = bytes(range(256)) + b"\x03" * 4000 + b"\x04\x01\r\n"
    install.install_firmware(start_board(pico, {}))
    assert pico.read_files() == small_firmware


def test_pico_w_with_plain_build_names_the_right_one(pico, small_firmware, caplog):
    pico.play_signals({"adc3": 2000, "pico_w": 1})
    with pytest.raises(TeasenseError, match="download/RPI_PICO_W/"):
        install.install_firmware(start_board(pico, {}), is_new_micropython=True)
    assert not pico.read_files()
    install.install_firmware(start_board(pico, {}))
    assert "RPI_PICO_W" in caplog.text
    assert pico.read_files() == small_firmware


def test_plain_pico_is_not_taken_for_a_pico_w(pico, small_firmware):
    pico.play_signals({"adc3": 2000})
    install.install_firmware(start_board(pico, {}), is_new_micropython=True)
    assert pico.read_files() == small_firmware
