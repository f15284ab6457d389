"""Ctrl-C and mpremote reach the REPL in every state of the board."""

import subprocess
import sys

import pytest

from teasense.protocol.link import STREAM_COMMAND, Link


def send_partial_line(pico):
    pico.write(b"sta")  # Half a line.


def start_stream(pico):
    pico.write(STREAM_COMMAND)
    pico.read(1)


def fill_buffers(pico):
    """Request output without reading it, until the host's and the board's buffers are full."""
    for _ in range(12):
        pico.write(STREAM_COMMAND + 20 * b"hello\n")
        pico.sleep(0.5)


def flood_input(pico):
    pico.write(STREAM_COMMAND + bytes(range(4, 256)) * 8)
    pico.read(0.5)


@pytest.fixture
def board(pico, firmware):
    pico.start(firmware)
    pico.write(b"stop\n")
    pico.read_until(b"ok stop\r\n")
    return pico


@pytest.mark.parametrize("prepare_board", [send_partial_line, start_stream, fill_buffers, flood_input])
def test_single_ctrl_c_opens_repl(board, prepare_board):
    prepare_board(board)
    board.write(b"\x03")
    board.read_until(b"\n>>> ")


@pytest.mark.parametrize("prepare_board", [start_stream, fill_buffers, flood_input])
def test_mpremote_connects(board, prepare_board):
    prepare_board(board)
    board.close_port()
    board.set_speed(1)
    command = [sys.executable, "-m", "mpremote", "connect", board.port, "ls"]
    assert "teasense_board/" in subprocess.run(command, capture_output=True, text=True, timeout=100).stdout


def test_ctrl_c_interrupts_every_boot_stage(pico, firmware):
    pico.start(firmware)
    image = pico.read_image()
    for delay_s in (0.05, 0.15, 0.3, 0.45, 0.6):
        pico.start(image)
        pico.read(delay_s)
        pico.write(b"\x03")
        pico.read_until(b"\n>>> ", timeout_s=2)


def test_stream_recovers_after_buffer_overflow(board):
    fill_buffers(board)
    link = Link()
    link.receive(board.read(1), board.time_s)
    skipped_counts, row_count = dict(link.skipped.counts), 0
    for _ in range(3):
        board.write(STREAM_COMMAND)
        row_count += sum(len(block.times) for block in link.receive(board.read(1), board.time_s))
    assert any(skipped_counts.values())  # Otherwise the buffers were never full.
    assert dict(link.skipped.counts) == skipped_counts
    assert row_count == pytest.approx(3 * link.hello.tick_hz, abs=10)
