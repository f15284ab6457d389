"""`teasense evaluate`: scores a result against true labels."""

__lazy_modules__ = [
    "teasense.core.clock",
    "teasense.formats.home_log",
    "teasense.formats.label_file",
    "teasense.formats.tables.table",
    "teasense.formats.tables.text",
    "teasense.homes.event_log",
    "teasense.homes.event_scores",
    "teasense.recognition",
]

import json
from pathlib import Path
from typing import Any

import click

from teasense.cli.options import (
    FILE,
    RECORDING,
    date_order_option,
    json_option,
    report_skipped,
    time_zone_option,
)
from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.formats.home_log import HomeLog, is_home_log
from teasense.formats.label_file import read_decisions, read_spans
from teasense.formats.phone.detection import is_phone_export
from teasense.formats.tables.table import Table
from teasense.formats.tables.text import add_error_path
from teasense.homes.event_log import EventLog
from teasense.homes.event_scores import AnnotatedEvents, score_classification, score_clustering
from teasense.recognition import evaluation

MAX_LATENCY_S = 1.0  # The time after an event at which the recogniser's decision is scored.
MAX_HEADER_ROWS = 5  # A title can precede the header.
USAGE_HINT = "The order is: evaluate RESULT TRUTH"


@click.command()
@click.argument("result", type=FILE)
@click.argument("truth", type=RECORDING)
@click.option("--rooms", type=FILE, metavar="ROOMS", help="CSV sensor,room, if TRUTH is a home's log.")
@click.option("--since", metavar="TIME", help="Score only from this time, such as the end of teaching.")
@json_option
@date_order_option
@time_zone_option
def evaluate(
    result: Path,
    truth: Path,
    rooms: Path | None,
    since: str | None,
    as_json: bool,
    date_order: str | None,
    time_zone: str | None,
) -> None:
    """Score the output of `replay` or `discover`.

    RESULT is that output, saved to a file. TRUTH is a label file, or a home's annotated log.
    """
    if is_home_log(result):
        raise TeasenseError(f"this is a home's log, not a result. {USAGE_HINT}", result)
    is_export = is_phone_export(truth)
    if not is_export and is_home_log(truth):
        _evaluate_on_log(
            HomeLog(truth, rooms, date_order, time_zone), result, truth, since, as_json, date_order, time_zone
        )
        return
    header = set() if is_export else _read_header_cells(truth)
    if header >= {"time", "context", "confidence"} and "start" not in header:
        raise TeasenseError(f"this is a result of `replay`, not a label file. {USAGE_HINT}", truth)
    if rooms:
        raise TeasenseError("--rooms requires TRUTH to be a log of sensor events", truth)
    decisions = read_decisions(
        result, date_order, Clock.from_zone(time_zone) if time_zone else None, time_zone
    )
    spans = read_spans(truth, decisions.clock, date_order, time_zone if decisions.clock.dated else None)
    spans = evaluation.clip_truth(spans, decisions.clock, since)
    _print_scores(evaluation.evaluate_decisions(decisions, spans), as_json)


def _read_header_cells(path: Path) -> set[str]:
    with add_error_path(path):
        return {cell.casefold() for row in Table(path).head[:MAX_HEADER_ROWS] for cell in row.cells}


def _evaluate_on_log(
    source: HomeLog,
    result: Path,
    truth: Path,
    since: str | None,
    as_json: bool,
    date_order: str | None,
    time_zone: str | None,
) -> None:
    decisions = read_decisions(result, date_order, source.clock, time_zone)
    log = EventLog.of(source, source.clock)
    try:
        spans = evaluation.clip_truth(source.annotations, source.clock, since)
        expected = AnnotatedEvents.from_spans(log.times, spans)
    except TeasenseError as error:
        raise error.with_file(truth) from None
    report_skipped(source, truth)
    times = log.times[expected.event_indices]
    if "confidence" in _read_header_cells(result):  # `replay` writes this column; `discover` does not.
        predicted = evaluation.sample_decisions(decisions, times + MAX_LATENCY_S, expected.names)
        accuracy, macro_f1 = score_classification(predicted, expected.activities)
        event_scores = {"events": {"count": len(times), "accuracy": accuracy, "macro_f1": macro_f1}}
        _print_scores(evaluation.evaluate_decisions(decisions, spans), as_json, event_scores)
        if not as_json:
            click.echo(
                f"Over {len(times):,} annotated events: accuracy {accuracy:.3f}, macro F1 {macro_f1:.3f}"
            )
        return
    predicted = evaluation.sample_decisions(decisions, times, expected.names)
    scores = score_clustering(predicted, expected.activities)
    baseline = score_clustering(log.rooms[expected.event_indices], expected.activities)
    if as_json:
        click.echo(json.dumps(scores.to_json() | {"events": len(times), "rooms_alone": baseline.to_json()}))
        return
    click.echo(f"{f'{len(times):,} annotated events':<28} result  rooms alone")
    titles = "Fowlkes-Mallows (best 1)", "Segmentation error (best 0)", "Fragment ratio (best 1)"
    for row in zip(titles, scores, baseline, strict=True):
        click.echo("{:<28} {:6.3f} {:12.3f}".format(*row))


def _print_scores(
    scores: evaluation.Evaluation, as_json: bool, extra_json: dict[str, Any] | None = None
) -> None:
    rows = list(zip(scores.contexts, scores.confusion.tolist(), strict=True))
    if as_json:
        document = {
            "recall": scores.recall,
            "mean_recall": scores.mean_recall,
            "accuracy": scores.accuracy,
            "changes": scores.change_count,
            "missed_changes": scores.missed_change_count,
            "median_delay_s": scores.median_delay_s,
            "confusion": {name: dict(zip(scores.predicted_contexts, row, strict=True)) for name, row in rows},
        }
        click.echo(json.dumps(document | (extra_json or {}), ensure_ascii=False))
        return
    name_width = max(map(len, scores.contexts)) + 5
    cell_width = max(len(str(scores.confusion.max())) + 1, 4)
    column_ids = [*map(str, range(1, len(scores.predicted_contexts))), "?"]
    header = "".join(column_id.rjust(cell_width) for column_id in column_ids)
    click.echo(f"{'true':<{name_width}} recall  {header}  seconds called so")
    for number, (name, row) in enumerate(rows, 1):
        cells = "".join(f"{seconds or '.':>{cell_width}}" for seconds in row)
        click.echo(f"{f'{number} {name}':<{name_width}} {scores.recall[name]:6.3f}  {cells}")
    legend = [
        f"{column_id} {name}" for column_id, name in zip(column_ids, scores.predicted_contexts, strict=True)
    ]
    click.echo(f"Also answered: {', '.join(legend[len(rows) :])}")
    click.echo(f"Mean recall {scores.mean_recall:.3f}, accuracy {scores.accuracy:.3f}")
    if scores.median_delay_s is not None:
        detected = f"{scores.change_count - scores.missed_change_count} of {scores.change_count}"
        click.echo(f"Noticed {detected} changes, after a median of {scores.median_delay_s:.1f} s")
