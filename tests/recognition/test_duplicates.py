"""A recording is identified by its content."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

from simulation import measure_accuracy, replace_readings, simulate_readings, split_blocks, write_csv
from teasense import Readings, Recogniser, Span, open_recording, replay
from teasense.api import Operations
from teasense.storage.contents import ContentDigest

READINGS = simulate_readings([("desk", 20), ("walk", 20), ("run", 20)])
LABELS = [Span(2, 12, "desk"), Span(22, 32, "walk"), Span(42, 52, "run")]
SWAPPED = [Span(2, 12, "run"), Span(22, 32, "walk"), Span(42, 52, "desk")]


@pytest.fixture
def path(tmp_path):
    return write_csv(tmp_path / "recording.csv", READINGS)


def replay_file(profile, path, labels=()):
    with Recogniser(profile) as recogniser:
        return [name for block in replay(recogniser, open_recording(path), labels) for name in block.contexts]


def get_totals(profile):
    with Recogniser(profile) as recogniser:
        call, parse = Operations(recogniser).call, recogniser.clock.parse
        timeline = [row.split(",") for row in call("export")["csv"].splitlines()[1:]]
        labels = call("export", {"what": "labels"})["csv"].splitlines()[1:]
        return {
            "samples": call("status")["samples"],
            "timeline_s": round(sum(parse(row[1]) - parse(row[0]) for row in timeline)),
            "labels": sorted(row.rpartition(",")[0] for row in labels),
            "context_s": {context["name"]: context["seconds"] for context in call("contexts")},
        }


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace(",", ";").encode(),
        lambda text: "\n".join(",".join(row.split(",")[::-1]) for row in text.splitlines()).encode(),
    ],
    ids=["copy", "gzip", "separator", "column order"],
)
def test_same_content_is_counted_once(tmp_path, path, encode):
    replay_file(tmp_path / "p", path, LABELS)
    expected = get_totals(tmp_path / "p")
    (tmp_path / "other").write_bytes(encode(path.read_text()))
    replay_file(tmp_path / "p", tmp_path / "other", LABELS)
    assert get_totals(tmp_path / "p") == expected


def test_new_labels_apply_from_first_decision(tmp_path, path):
    replay_file(tmp_path / "p", path, SWAPPED)
    replay_file(tmp_path / "p", write_csv(tmp_path / "other.csv", simulate_readings([("desk", 9)], seed=4)))
    contexts = replay_file(tmp_path / "p", path, LABELS)
    assert np.mean(np.array(contexts) == np.repeat(["desk", "walk", "run"], 20)) > 0.9
    assert get_totals(tmp_path / "p")["labels"] == ["2,12,desk", "22,32,walk", "42,52,run"]


def test_labels_are_replaced_after_the_history_was_purged(tmp_path, path):
    replay_file(tmp_path / "p", path, SWAPPED)
    with Recogniser(tmp_path / "p") as recogniser:
        recogniser.purge()
        list(replay(recogniser, open_recording(path), LABELS))
        assert measure_accuracy(recogniser) > 0.9


def test_recordings_with_common_prefix_are_both_kept(tmp_path, path):
    values = READINGS.values.copy()
    values[-1, 0] += 1
    replay_file(tmp_path / "p", path, LABELS)
    replay_file(
        tmp_path / "p", write_csv(tmp_path / "other.csv", replace_readings(READINGS, values=values)), LABELS
    )
    totals = get_totals(tmp_path / "p")
    assert (totals["samples"], len(totals["labels"])) == (2 * values.size, 6)


def test_undo_restores_a_replaced_label(tmp_path, path):
    replay_file(tmp_path / "p", path, LABELS[:1])
    replay_file(tmp_path / "p", path, [Span(1, 13, "sofa")])
    with Recogniser(tmp_path / "p") as recogniser:
        assert recogniser.profile.get_status()["contexts"] == ["sofa"]
        recogniser.undo()
        assert recogniser.profile.get_status()["contexts"] == recogniser.contexts == ["desk"]


def test_export_has_only_the_effective_part_of_a_label(tmp_path, path):
    replay_file(tmp_path / "p", path, [Span(2, 30, "desk")])
    replay_file(tmp_path / "p", path, [Span(20, 35, "walk")])
    assert get_totals(tmp_path / "p")["labels"] == ["2,20,desk", "20,35,walk"]


def test_recording_without_digest_is_identified_from_history(tmp_path, path):
    with Recogniser(tmp_path / "p") as recogniser:
        for block in open_recording(path):
            recogniser.feed(block)
        recogniser.teach(SWAPPED)
    replay_file(tmp_path / "p", path, LABELS)
    totals = get_totals(tmp_path / "p")
    assert (totals["samples"], totals["labels"][0]) == (READINGS.values.size, "2,12,desk")


def test_source_whose_time_steps_back_is_counted_once(tmp_path):
    repeated_readings = Readings.of(
        READINGS.channels, np.tile(READINGS.times, 2), np.tile(READINGS.values, (2, 1))
    )
    for _ in range(2):
        replay_file(tmp_path / "p", write_csv(tmp_path / "twice.csv", repeated_readings))
    assert get_totals(tmp_path / "p")["samples"] == repeated_readings.values.size


def test_capture_commands_are_applied_once(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "formats-1-1-1-1-1"
    profile = shutil.copytree(stored / "desk", tmp_path / "p")
    expected = get_totals(profile)
    for _ in range(2):
        replay_file(profile, stored / "desk.capture")
        assert get_totals(profile) == expected


def test_digest_is_independent_of_block_sizes():
    assert ContentDigest(split_blocks(READINGS, [1, 7, 900])).get_key() == ContentDigest([READINGS]).get_key()
