from contextlib import suppress

import pytest
import wcwidth
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from simulation import CHANNEL_NAMES, simulate_readings
from teasense import TeasenseError
from teasense.console import Console
from teasense.console.base import split_words
from teasense.console.interpreter import COMMANDS
from teasense.console.label_commands import parse_label_arguments, quote_name
from teasense.console.map_text import draw_maps
from teasense.console.text_layout import render_line

QUERY_COMMANDS = ["status", "contexts", "clusters all", "map", "history", "transitions", "help", "help label"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("at my  desk", {"name": "at my desk"}),
        ("back from work", {"name": "back from work"}),
        ("mum's room 2", {"name": "mum's room 2"}),
        ("last supper last 2 min", {"name": "last supper", "last_s": 120}),
        ("tea for the last minute", {"name": "tea", "last_s": 60}),
        ("tea --last 30", {"name": "tea", "last_s": 30}),
        ("“last 5 miles”", {"name": "last 5 miles"}),
        ("寝る CLUSTER 3", {"name": "寝る", "cluster": 3}),
        ("back from work from 9:05 to now", {"name": "back from work", "start": "9:05", "end": "now"}),
        ("tea from 9:05-9:30", {"name": "tea", "start": "9:05", "end": "9:30"}),
        ("tea since 10 min ago", {"name": "tea", "start": "10 min ago", "end": "now"}),
    ],
)
def test_label_arguments_split_into_name_and_time(line, expected):
    assert parse_label_arguments(split_words(line)) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lable tea", "did you mean label"),
        ("trans", "did you mean transitions"),
        ("label", "name comes first"),
        ("label last 30 s tea", "name comes first"),
        ("label tea 10 min ago", "seems to hold a time"),
        ("label tea for 30 s", "seems to hold a time"),
        ("label 3 tea", "seems to hold a time"),
        ("label tea last", "must follow"),
        ("label tea from 50", "needs its end"),
        ("label tea from 14:05 to 14:06", "counts seconds"),
        ("label tea cluster 99", "no cluster 99"),
        ('label "tea', "not closed"),
        ("label =tea", "formula"),
        ("label Unknown", "reserved"),
        ("label te\x1ba", "control character"),
        ("label caf\ufffd", "not UTF-8"),
        ("undo 3", "takes nothing"),
        ("forget dsek", "did you mean 'desk'"),
        ("rename desk to walk", "merge the two"),
        ("export labels out.csv", "writes no files"),
    ],
)
def test_invalid_command_leaves_labels_unchanged(run_line, line, message):
    before = run_line("export labels")
    with pytest.raises(TeasenseError, match=message):
        run_line(line)
    assert run_line("export labels") == before


def test_context_editing_workflow(run_line, recogniser):
    _, row, hint = run_line("clusters").splitlines()
    assert all(part in row for part in ("20 s", "45 to 65", "dark, still"))
    run_line(hint.partition(": ")[2].replace("NAME", "go to bed"))
    assert "Every cluster has a name" in run_line("clusters")
    assert "spelt almost like 'walk'" in run_line("rename go to bed to walks")
    run_line("merge walks into run")
    assert recogniser.contexts == ["desk", "walk", "run"]
    run_line("undo")
    run_line("forget DESK")
    assert recogniser.contexts == ["walk", "run", "walks"]


def test_freeze_commands_set_learner_state(run_line, recogniser):
    for line, frozen in (("freeze", True), ("unfreeze", False)):
        run_line(line)
        assert recogniser.learner.frozen == frozen


def test_purge_requires_confirmation(run_line):
    run_line("purge all")
    run_line("no")
    run_line("purge all")
    with pytest.raises(TeasenseError, match="nothing was done"):
        run_line("undo")
    assert "dark" in run_line("clusters")
    run_line("purge")
    run_line("YES")
    assert "No cluster" in run_line("clusters")
    assert "desk" in run_line("history")
    run_line("purge all")
    run_line("yes")
    assert "empty" in run_line("history")
    assert "walk" in run_line("contexts")


def test_export_creates_only_new_private_files(call, run_line, tmp_path):
    console, path = Console(call, writes_files=True), tmp_path / "my labels.csv"
    list(console.run_line(f"export labels {path}"))
    assert path.stat().st_mode & 0o077 == 0
    with pytest.raises(TeasenseError, match="never overwritten"):
        list(console.run_line(f"export timeline {path}"))
    assert path.read_text() == run_line("export labels") + "\n"


def test_wide_names_are_aligned(run_line):
    run_line("label 会议室")
    rows = run_line("contexts").splitlines()[1:5]
    assert [wcwidth.width(row[: row.index(" s ")]) for row in rows] == [len("context  labels   10")] * 4


def test_output_is_printable_within_80_columns(run_line, recogniser):
    run_line("label " + "会" * 64)
    recogniser.feed(
        simulate_readings([("walk", 9), ("desk", 9)], start=85, names=(*CHANNEL_NAMES, "x\x1b[2J\x9b\u202e"))
    )
    recogniser.save()
    for line in QUERY_COMMANDS:
        for row in run_line(line).split("\n"):
            assert row.isprintable()
            assert wcwidth.width(row) <= 80
    assert r"x\x1b[2J\x9b\u202e" in run_line("status")


def test_map_shows_prototypes_and_unlabelled_units(run_line):
    grid = [row.split() for row in run_line("map acc").splitlines()[1:11]]
    assert {"D", "W", "R", "?"} <= {cell for row in grid for cell in row[:10]}
    assert {"9", "@"} <= {cell for row in grid for cell in row[10:]}


def test_wide_map_is_split_without_losing_units():
    unit_count = 50 * 50
    large_map = {"name": "m", "rows": 50, "columns": 50, "latest": None, "wins": [0] * unit_count}
    large_map |= {"contexts": ["zen"] * unit_count, "anchored": [True] * unit_count}
    rows = [row for line in draw_maps([large_map], ["zen"], 80) for row in render_line(line, 80, False)]
    assert max(map(len, rows)) <= 80
    assert "".join(rows).count(" Z") == unit_count


@given(
    st.lists(
        st.sampled_from(["last", "from", "5", "min", "ago", "tea", "it's", "9:05", "--last"]), min_size=1
    )
)
def test_quoted_name_round_trips(words):
    name = " ".join(words)
    assume(len(name) < 65)
    assert parse_label_arguments(split_words(quote_name(name))) == {"name": name}


WORDS = [
    "last",
    "from",
    "to",
    "cluster",
    "all",
    "desk",
    "1e400",
    "9" * 30,
    "²",
    "-1",
    "50",
    "now",
    "ago",
    '""',
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.sampled_from(list(COMMANDS)), st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=5))
def test_arbitrary_line_gives_safe_output_or_teasense_error(call, name, words):
    with suppress(TeasenseError):
        assert not any("\x1b" in row for row in Console(call).run_line(" ".join([name, *words])))
