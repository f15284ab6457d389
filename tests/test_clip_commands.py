import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

from phone_examples import create_annotations, simulate_sensors, write_export
from teasense import Recogniser, TeasenseError, open_recording
from teasense.cli import teasense

FREQUENCIES_HZ = {"slow": 3, "fast": 11}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEASENSE_PROFILE", "profile")


def run_command(*arguments):
    return CliRunner().invoke(teasense, list(map(str, arguments)), catch_exceptions=False)


def classify(*arguments):
    rows = csv.DictReader(run_command("classify", *arguments).stdout.splitlines())
    return [(row["context"], row["expected"]) for row in rows]


def simulate_clip(context, seed, duration_s=1.0, rate_hz=100):
    rng, times = np.random.default_rng(seed), np.arange(round(duration_s * rate_hz)) / rate_hz
    signal = np.sin(2 * np.pi * (FREQUENCIES_HZ[context] * times + rng.random()))
    return np.column_stack([times, signal[:, None] + rng.normal(0, 0.1, (len(times), 2))])


def write_clip(path, context, seed=0, header="time,a,b", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, simulate_clip(context, seed, **options), "%.4f", ",", header=header, comments="")


def write_data_set(directory, pattern="{context}.{seed}.csv", seeds=range(4), **options):
    for context in FREQUENCIES_HZ:
        for seed in seeds:
            write_clip(directory / pattern.format(context=context, seed=seed), context, seed, **options)


def write_json_sample(path, *contexts):
    values = np.vstack([simulate_clip(context, seed)[:, 1:] for seed, context in enumerate(contexts)])
    payload = {"interval_ms": 10, "sensors": [{"name": "A"}, {"name": "B"}], "values": values.tolist()}
    path.write_text(json.dumps({"protected": {}, "signature": "0", "payload": payload}))


def list_labels():
    with Recogniser("profile") as recogniser:
        return [label.span for label in recogniser.profile.label_store.get_effective_labels()]


def test_all_real_gestures_are_classified_correctly(shared_data):
    directory = shared_data / "as_saved/edge_impulse_clips"
    assert run_command("teach", directory).stdout == "taught 60 clips in 3 contexts\n"
    assert [context == expected for context, expected in classify(directory)] == [True] * 30


@pytest.mark.parametrize("pattern", ["{context}.{seed}.csv", "{context}/clip{seed}.csv"])
@pytest.mark.parametrize("duration_s", [0.3, 1, 15])
def test_training_is_taught_and_testing_is_classified(tmp_path, pattern, duration_s):
    write_data_set(tmp_path / "set/training", pattern, duration_s=duration_s)
    write_data_set(tmp_path / "set/testing", pattern, [9], duration_s=duration_s)
    assert run_command("teach", "set").stdout == "taught 8 clips in 2 contexts\n"
    assert classify("set") == [("fast", "fast"), ("slow", "slow")]
    assert "2 of 2 clips correct" in run_command("classify", "set").stderr


def test_directories_of_numbered_files_name_the_contexts(tmp_path):
    write_data_set(tmp_path, "{context}/clip{seed}.csv")
    assert run_command("teach", "slow", "fast").stdout == "taught 8 clips in 2 contexts\n"


@pytest.mark.parametrize(("duration_s", "rate_hz"), [(0.5, 100), (20, 100), (2, 40), (2, 250)])
def test_clip_may_differ_from_the_labels_in_length_and_rate(tmp_path, duration_s, rate_hz):
    write_data_set(tmp_path / "taught", "{context}.csv", [0], duration_s=10)
    write_data_set(tmp_path / "new", seeds=[9], duration_s=duration_s, rate_hz=rate_hz)
    run_command("teach", "taught")
    assert classify("new") == [("fast", "fast"), ("slow", "slow")]


@pytest.mark.parametrize("duration_s", [0.4, 1])
def test_replay_recognises_taught_clips(tmp_path, duration_s):
    write_data_set(tmp_path / "set", duration_s=duration_s)
    write_clip(tmp_path / "long.csv", "fast", duration_s=6)
    run_command("teach", "set")
    assert (
        ",fast," in run_command("replay", "long.csv", "--profile", "profile", "--frozen").stdout.split()[-1]
    )


def test_one_undo_reverts_all_clips(tmp_path):
    write_data_set(tmp_path / "set")
    run_command("teach", "set")
    with Recogniser("profile") as recogniser:
        recogniser.undo()
    assert list_labels() == []


def test_clip_that_is_taught_again_has_only_the_latest_context(tmp_path):
    write_clip(tmp_path / "slow.csv", "slow")
    run_command("teach", "slow.csv")
    run_command("teach", "slow.csv", "--context", "wave")
    assert [span.context for span in list_labels()] == ["wave"]


def test_damaged_file_is_named_and_nothing_is_taught(tmp_path):
    write_data_set(tmp_path / "set")
    (tmp_path / "set/slow.9.csv").write_text("no numbers\n")
    with pytest.raises(TeasenseError, match=r"slow\.9\.csv"):
        run_command("teach", "set")
    assert list_labels() == []


def test_classify_leaves_the_profile_unchanged(tmp_path):
    write_data_set(tmp_path / "set")
    run_command("teach", "set")
    contents = {path: path.read_bytes() for path in (tmp_path / "profile").iterdir()}
    classify("set")
    assert {path: path.read_bytes() for path in contents} == contents


def test_file_name_that_is_no_context_is_not_expected(tmp_path):
    write_data_set(tmp_path / "set")
    write_clip(tmp_path / "monday.csv", "fast", 9)
    run_command("teach", "set")
    assert classify("monday.csv") == [("fast", "")]


def test_clip_that_lacks_a_channel_is_refused_unless_it_is_optional(tmp_path):
    write_data_set(tmp_path / "set")
    write_clip(tmp_path / "fast.csv", "fast", 9, header="time,a,other")
    run_command("teach", "set")
    with pytest.raises(TeasenseError, match="--without-channel"):
        classify("fast.csv")
    assert classify("fast.csv", "--without-channel", "b") == [("fast", "fast")]


@pytest.mark.parametrize(
    ("cells", "names"), [(["slow", "fast"], ["slow", "fast"]), (["1.0", "2.0"], ["1", "2"])]
)
def test_label_column_gives_a_clip_for_each_run_and_restart(tmp_path, cells, names):
    runs = [("slow", cells[0]), ("slow", cells[0]), ("slow", ""), ("fast", cells[1])]
    lines = [
        f"{time:.2f},{a:.3f},{b:.3f},{cell}"
        for seed, (context, cell) in enumerate(runs)
        for time, a, b in simulate_clip(context, seed)
    ]
    lines.insert(50, "a damaged row")
    (tmp_path / "all.csv").write_text("\n".join(["time,a,b,kind", *lines]))
    run_command("teach", "all.csv", "--label-column", "kind")
    assert [span.end - span.start for span in list_labels()] == pytest.approx([1, 1, 1])
    expected_rows = [(names[0], names[0]), (names[0], names[0]), (names[0], ""), (names[1], names[1])]
    assert classify("all.csv", "--label-column", "kind") == expected_rows


@pytest.mark.parametrize("is_line_delimited", [False, True])
def test_info_labels_gives_contexts_spans_and_categories(tmp_path, is_line_delimited):
    spans = [
        {"startIndex": 0, "endIndex": 99, "label": "slow"},
        {"startIndex": 100, "endIndex": 299, "label": "fast"},
    ]
    files = {
        "one.json": (["slow", "fast", "fast"], "training", {"type": "multi-label", "labels": spans}),
        "two.json": (["slow"], "training", {"type": "unlabeled"}),
        "three.json": (["fast"], "testing", {"type": "label", "label": "fast"}),
    }
    for name, (contexts, _, _) in files.items():
        write_json_sample(tmp_path / name, *contexts)
    entries = [{"path": name, "category": split, "label": label} for name, (_, split, label) in files.items()]
    documents = (
        [{"version": 1, "__ndjson": True}, *entries]
        if is_line_delimited
        else [{"version": 1, "files": entries}]
    )
    (tmp_path / "info.labels").write_text("\n".join(map(json.dumps, documents)))
    run_command("teach", ".")
    assert [(span.context, round(span.end, 6)) for span in list_labels()] == [("slow", 1), ("fast", 3)]
    assert classify(".") == [("fast", "fast")]


def test_column_that_encodes_the_contexts_is_refused(tmp_path):
    for code, context in enumerate(FREQUENCIES_HZ):
        rows = np.column_stack([simulate_clip(context, 0), np.full(100, code)])
        np.savetxt(tmp_path / f"{context}.csv", rows, "%g", ",", header="time,a,b,mode", comments="")
    with pytest.raises(TeasenseError, match="'mode' is constant within each taught context"):
        run_command("teach", ".")


def test_class_with_a_reserved_name_is_taught_with_a_prefix(tmp_path):
    write_clip(tmp_path / "unknown.1.csv", "slow")
    run_command("teach", ".")
    assert classify(".") == [("_unknown", "_unknown")]


def test_timestamps_of_a_file_in_info_labels_are_milliseconds(tmp_path):
    rows = simulate_clip("slow", 0, rate_hz=2000) * [1000, 1, 1]
    np.savetxt(tmp_path / "one.csv", rows, "%.3f", ",", header="timestamp,a,b", comments="")
    entry = {"path": "one.csv", "label": {"type": "label", "label": "slow"}}
    (tmp_path / "info.labels").write_text(json.dumps({"version": 1, "files": [entry]}))
    run_command("teach", ".")
    assert [span.end for span in list_labels()] == pytest.approx([1])


LONG_HEADER, LONG_ROW = "time,sensor,value,kind\n", "{0:.2f},a,{1:.3f},{3}\n{0:.2f},b,{2:.3f},{3}\n"


def write_labelled_rows(path, header, template, offset_s):
    rows = [
        template.format(time + index * offset_s, a, b, index + 1)
        for index, context in enumerate(FREQUENCIES_HZ)
        for time, a, b in simulate_clip(context, 0)
    ]
    path.write_text(header + "".join(rows))


@pytest.mark.parametrize(
    ("header", "template"), [(LONG_HEADER, LONG_ROW), ("", "time: {:.2f} a: {:.3f} b: {:.3f} kind: {}\n")]
)
def test_label_column_gives_contexts_in_a_logger_layout(tmp_path, header, template):
    write_labelled_rows(tmp_path / "log", header, template, offset_s=1)
    run_command("teach", "log", "--label-column", "kind")
    assert [(span.start, span.context) for span in list_labels()] == [(0, "1"), (1, "2")]


def test_long_format_clips_that_share_times_are_refused(tmp_path):
    write_labelled_rows(tmp_path / "log", LONG_HEADER, LONG_ROW, offset_s=0)
    with pytest.raises(TeasenseError, match="overlap in time"):
        run_command("teach", "log", "--label-column", "kind")


def test_annotations_of_a_phone_export_are_its_clips(tmp_path):
    annotations = create_annotations({0: "still", 12: "shaken"})
    write_export(tmp_path / "export", simulate_sensors(duration_s=16) | {"Annotation": annotations})
    run_command("teach", "export")
    assert classify("export") == [("still", "still"), ("shaken", "shaken")]


def test_date_in_the_name_of_a_phone_export_is_not_part_of_its_context(tmp_path):
    for start_s in (0, 4):
        sensors = {"Gyroscope": simulate_sensors(start_s)["Gyroscope"]}
        write_export(tmp_path / f"set/still-2024-03-19_10-00-0{start_s}", sensors)
    run_command("teach", "set")
    assert [span.context for span in list_labels()] == ["still", "still"]


def test_nan_in_a_json_sample_is_a_missing_reading(tmp_path):
    payload = {"interval_ms": 10, "sensors": [{"name": "a"}], "values": [[1], [float("nan")], [3]]}
    (tmp_path / "a.json").write_text(json.dumps({"payload": payload}))
    np.testing.assert_array_equal(next(iter(open_recording("a.json"))).values[:, 0], [1, np.nan, 3])
