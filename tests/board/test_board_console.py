import random

import pytest

from board_examples import SceneBoard
from teasense.core import labels
from teasense.protocol.link import Link
from teasense_board import teaching
from teasense_board.storage import MAX_LABELS


@pytest.fixture
def desk(tmp_path):
    desk = SceneBoard(tmp_path / "flash")
    desk.run_scene("still")
    return desk


@pytest.mark.parametrize(
    ("keys", "expected_echo"),
    [
        ([b"s", b"t", b"o", b"p", b"\r"], b"stop\r\n"),
        ([b"sto", b"p\n"], b"stop\r\n"),
        ([b"stop", b"\r", b"\n"], b"stop\r\n"),
        ([b"\x7f", b"stx", b"\x08", b"op", b"\r\n"], b"stx\b \bop\r\n"),
        (["stö".encode(), b"\x7f", b"op\r"], "stö\b \bop\r\n".encode()),
        ([b"st", b"\x1b[A", b"\x1bOB", b"\x1b[3~", b"op\r"], b"stop\r\n"),
        ([b"stop\r"], b""),
    ],
)
def test_input_is_echoed_with_line_editing(desk, keys, expected_echo):
    assert b"".join(desk.exchange_bytes(key) for key in keys) == expected_echo + b"ok stop\r\n"


def test_cues_are_shown_in_channel_units(desk):
    desk.run_scene("dark", 2)
    name, mean, _, deviation, unit = (
        desk.send_command("CUES").removeprefix("ok cues: ").split(", ")[3].split()
    )
    assert (name, unit) == ("light", "V")
    assert (float(mean), float(deviation)) == pytest.approx((-0.5, 0.004), abs=0.003)


def test_label_survives_power_loss(desk, tmp_path):
    assert desk.send_command('Label  "at  my Büro"').startswith("ok label: named the last 5 s at my Büro")
    rebooted = SceneBoard(tmp_path / "flash")
    assert rebooted.send_command("labels").endswith(" at my Büro")
    assert rebooted.send_command("status").endswith("labels waiting: 1")
    assert rebooted.send_command("label early").startswith("error: a label needs the cues of the last 3 s")


def test_label_excludes_cues_from_before_stream(desk):
    desk.run_for(4, b"stream\n")
    desk.run_for(0.2, b"stop\n")
    assert desk.send_command("label stale").startswith("error: a label needs")


@pytest.mark.parametrize("name", ["", "Unknown", "=1+1", "x" * 65])
def test_invalid_label_name_is_rejected(desk, name):
    assert desk.send_command(f"label {name}").startswith("error")
    assert desk.send_command("labels") == "ok labels: none"


def test_name_rules_match_host():
    assert set(teaching.RESERVED_NAMES) == labels.RESERVED_NAMES
    assert (teaching.MAX_NAME_LENGTH, teaching.FORMULA_PREFIXES) == (
        labels.MAX_NAME_LENGTH,
        labels.FORMULA_PREFIXES,
    )


def test_full_label_storage_rejects_new_label(desk):
    for index in range(MAX_LABELS):
        desk.send_command(f"label n{index}")
    stored_labels = desk.read_stored_labels()
    assert desk.send_command("label more").startswith(f"error: {MAX_LABELS} labels are waiting")
    assert desk.read_stored_labels() == stored_labels
    assert len(set(stored_labels)) == MAX_LABELS


def test_repeated_drop_keeps_newer_label(desk):
    desk.send_command("label first")
    (first,) = desk.board.storage.labels
    assert desk.send_command(f"drop {first}") == f"ok drop {first}"
    desk.send_command("label second")
    assert desk.send_command(f"drop {first}").startswith("ok drop")
    assert desk.send_command("labels").endswith(" second")


def test_labels_are_listed_while_streaming_samples(desk):
    link = Link()
    desk.stream_scene("still", 1, link)
    desk.stream_scene("still", 1, link, b"labels\n")
    assert link.replies[-1] == "ok labels: none"


def test_unwritable_flash_is_reported(tmp_path):
    desk = SceneBoard(tmp_path / "no" / "such")
    desk.run_scene("still")
    assert desk.send_command("label x").startswith("error: cannot use the flash")


def test_every_line_gets_one_reply(desk):
    rng = random.Random(0)
    commands = ["label", "labels", "fetch", "drop", "model", "put", "commit", "cues", "contexts", "status"]
    words = [b"0", b"4", b"-1", b"9" * 30, b"AAAA", b"=", b'"', b"\xff", "²é".encode(), b"\xc2\xa0"]
    for _ in range(400):
        line = b" ".join([rng.choice(commands).encode(), *rng.choices(words, k=rng.randrange(3))])
        reply = desk.exchange_bytes(line + b"\n", 0.11)
        assert reply.startswith((b"ok", b"error")), line
        assert reply.count(b"\n") == 1, line
