import re
import threading
from contextlib import contextmanager

import pytest
import wcwidth
from hypothesis import given
from hypothesis import strategies as st
from tests.support.daemon_rig import wait_until

from teasense.console.interpreter import MAX_LINE_LENGTH
from teasense.console.line_editor import LineEditor
from teasense.console.serial_console import serve_console

PROMPT = "teasense> "


@pytest.mark.parametrize(
    ("keys", "lines"),
    [
        ("a\rb\nc\r\nd\n\re\r\0", list("abcde")),
        ("\r\n\r\n\r\r", [""] * 4),
        ("é会x\x7f\x08\r", ["é"]),
        ("ae\u0301👩\u200d🍳\x7f\x7f\r", ["a"]),
        ("\x7fa\x1b[A\x1b[1;5C\x1bOP\x1b[[A\x1b[200~b\x1b]0;title\x07\x1bP1$r\x1b\\c\r", ["abc"]),
        ("a\x1b[\rb\r", ["a", "b"]),
        ("abc\x03x\x15one two\x17\r", [None, "one "]),
    ],
)
def test_line_editing_is_independent_of_chunking(keys, lines):
    editor = LineEditor()
    assert list(editor.feed_bytes(keys.encode())) == lines
    assert [line for byte in keys.encode() for line in editor.feed_bytes(bytes([byte]))] == lines


def test_truncated_line_still_exceeds_the_length_limit():
    [line] = LineEditor().feed_bytes(b"x" * 100_000 + b"\x7f" * 50 + b"\r")
    assert MAX_LINE_LENGTH < len(line) < 2 * MAX_LINE_LENGTH


@given(st.lists(st.sampled_from(["a", "会", "é", "\x7f", "\x15", "b" * 40, "室" * 20]), max_size=30))
def test_echo_fits_80_columns(keys):
    editor, cells, column, typed = LineEditor(), [" "] * 79, 0, ""
    for key in ["", *keys]:
        list(editor.feed_bytes(key.encode()))
        typed = {"\x7f": typed[:-1], "\x15": ""}.get(key, typed + key)
        for character in editor.render_echo(PROMPT):
            if character in "\r\b":
                column = column - 1 if character == "\b" else 0
            else:
                for cell in [character, ""][: wcwidth.width(character)]:
                    cells[column], column = cell, column + 1
        if len(typed) > MAX_LINE_LENGTH:
            return
        line = "".join(cells[len(PROMPT) : column])
        assert line == typed or (line[0] == "<" and typed.endswith(line[1:]))
        assert not "".join(cells[column:]).strip()


@contextmanager
def run_serial_console(url, call):
    stop = threading.Event()
    thread = threading.Thread(target=serve_console, args=(str(url), call, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(10)
    assert not thread.is_alive()


def test_port_reopens_after_disconnection(call, create_terminal, tmp_path):
    link = tmp_path / "port"
    with run_serial_console(link, call):
        for _ in range(2):
            link.symlink_to((terminal := create_terminal()).name)
            terminal.read_until(PROMPT)
            terminal.send_keys("contexts\rpurge\rhalf a li")
            assert "walk" in terminal.read_until("half a li")
            link.unlink()
            terminal.close()


def test_unread_output_does_not_block_commands(call, create_terminal):
    terminal = create_terminal()
    with run_serial_console(terminal.name, call):
        terminal.read_until(PROMPT)
        terminal.send_keys("help\r" * 300 + "freeze\r")
        wait_until(lambda: call("status", {})["frozen"])


def test_serial_console_controls_the_daemon(start_daemon, create_terminal, tmp_path):
    terminal = create_terminal()
    with start_daemon(tmp_path / "p", "--console", terminal.name) as call:
        terminal.read_until(PROMPT)
        terminal.send_keys("label 会议x\x7f室\x1b[D\r\n")
        assert re.search(r"\r\nnamed [3-5] s '会议室'", terminal.read_until(PROMPT))
        assert call("status", {})["contexts"] == ["会议室"]
        terminal.send_keys(f"quit\nexport labels {tmp_path / 'out.csv'}\nstatus\n")
        assert "writes no files" in terminal.read_until("damaged frames")
    assert not (tmp_path / "out.csv").exists()
