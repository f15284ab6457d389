"""`teasense demo`: clustering, labelling and recognition on the virtual board."""

__lazy_modules__ = [
    "tempfile",
    "teasense.core.clock",
    "teasense.core.labels",
    "teasense.daemon.lifecycle",
    "teasense.recognition.recogniser",
    "teasense.recognition.replay",
    "teasense.sinks.stdout",
    "teasense.sources.base",
    "teasense.sources.board",
    "teasense.sources.simulated_sensors",
    "teasense.sources.virtual_board",
]

import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from teasense.cli.options import track_progress
from teasense.core.clock import Clock
from teasense.core.labels import Span
from teasense.daemon.lifecycle import run_daemon
from teasense.recognition.recogniser import Recogniser
from teasense.recognition.replay import replay
from teasense.sinks.stdout import open_stdout_sink
from teasense.sources.base import SourceServices
from teasense.sources.board import VIRTUAL_URL, LiveBoard
from teasense.sources.simulated_sensors import CONTEXTS
from teasense.sources.virtual_board import DEFAULT_VISITS, VirtualBoard

TRAINING_VISIT_S, TEST_VISIT_S = 60, 20
TEST_ORDER = (3, 0, 4, 1, 2)  # differs from the training order, so that learned transitions cannot help
PRELABELLED_CONTEXT_COUNT = 3  # on the live page. The user labels the others.
ANIMATION_STEP_S = 0.04  # per simulated second, on a terminal only


@click.command()
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Another simulated day.")
@click.option("--web", is_flag=True, help="Show the live page, until Ctrl-C.")
def demo(seed: int, web: bool) -> None:
    """See it learn, on a simulated board. Nothing is kept."""
    if web:
        _serve_live_page(seed)
        return
    with Recogniser() as recogniser:
        true_spans = _run_training_tour(recogniser, seed)
        _label_clusters(recogniser, true_spans)
        _run_test_tour(recogniser, seed + 1)


def _serve_live_page(seed: int) -> None:
    """Serve a profile with some minutes of simulated readings, so that it has clusters to label."""
    board = VirtualBoard(DEFAULT_VISITS * 4, seed + 1)
    blocks, offset_s = list(board), int(time.time()) - board.truth[-1].end
    with TemporaryDirectory(prefix="teasense-") as profile_directory:
        with Recogniser(profile_directory) as recogniser:
            recogniser.begin(Clock.from_host())
            unlabelled_spans = board.truth[:PRELABELLED_CONTEXT_COUNT]
            for block in blocks:
                recogniser.feed(replace(block, times=block.times + offset_s, until=block.until + offset_s))
                if unlabelled_spans and (span := unlabelled_spans[0]).end <= block.until:
                    recogniser.label(
                        unlabelled_spans.pop(0).context,
                        offset_s + span.start + 5,
                        offset_s + span.end - 5,
                    )
        services = SourceServices()
        sources = [LiveBoard(VIRTUAL_URL, services)]
        run_daemon(
            sources, services, Path(profile_directory), [open_stdout_sink(False)], on_serving=_open_page
        )


def _open_page(url: str) -> None:
    if not sys.stderr.isatty():  # The daemon withholds the key, but this profile is temporary and simulated.
        click.echo(f"The demo's page: {url}", err=True)
    if sys.stdout.isatty():
        click.launch(url)


def _print_heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _run_training_tour(recogniser: Recogniser, seed: int) -> list[Span]:
    board = VirtualBoard([(context, TRAINING_VISIT_S) for context in CONTEXTS], seed)
    minutes = len(CONTEXTS) * TRAINING_VISIT_S // 60
    _print_heading(f"1. A simulated board is carried around for {minutes} minutes. Clusters form, unnamed.")
    for _ in track_progress(replay(recogniser, board), board, "  "):
        pass
    return board.truth


def _label_clusters(recogniser: Recogniser, true_spans: list[Span]) -> None:
    clusters = sorted(recogniser.clusters(), key=lambda cluster: cluster.visits[0])
    for cluster in clusters:
        duration_text = f"{cluster.seconds:3.0f} s from {cluster.visits[0][0]:3.0f} s"
        click.echo(f"   cluster {cluster.id:<2} {duration_text}   {cluster.traits}")
    _print_heading("2. The user remembers where they were, and names the clusters.")
    for cluster in clusters:
        middle_time = sum(max(cluster.visits, key=lambda visit: visit[1] - visit[0])) / 2
        name = next(span.context for span in true_spans if span.start <= middle_time < span.end)
        click.echo(f'   $ teasense label "{name}" --cluster {cluster.id}')
        recogniser.teach(recogniser.cluster_spans(cluster.id, name))


def _run_test_tour(recogniser: Recogniser, seed: int) -> None:
    _print_heading("3. Another day, in another order. A dot is a second recognised, an x one mistaken.")
    board = VirtualBoard([(CONTEXTS[index], TEST_VISIT_S) for index in TEST_ORDER], seed)
    decisions = [decision for block in replay(recogniser, board) for decision in block]
    width, correct_count = max(map(len, CONTEXTS)), 0
    for span in board.truth:
        predictions = [decision.context for decision in decisions if span.start < decision.time <= span.end]
        click.echo(f"   {span.context:<{width}}  ", nl=False)
        for context in predictions:
            click.secho(
                "." if context == span.context else "x",
                fg="green" if context == span.context else "red",
                nl=False,
            )
            time.sleep(ANIMATION_STEP_S * sys.stdout.isatty())
        click.echo(f"  -> {Counter(predictions).most_common(1)[0][0]}")
        correct_count += predictions.count(span.context)
    click.echo(f"\n{correct_count} of {len(decisions)} simulated seconds were recognised.")
    click.echo("Next: `teasense demo --web` to teach it yourself, or `teasense replay` for your own CSV.")
