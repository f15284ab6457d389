"""The commands that show the current state and the learned model."""

import re
from collections.abc import Sequence
from typing import Any

from teasense.api.results import ClusterView
from teasense.console.base import Lines, Session, UsageError, Words, define_command, join_words, parse_count
from teasense.console.explanation_text import format_explanation
from teasense.console.map_text import draw_maps
from teasense.console.status_text import format_status_rows
from teasense.console.text_layout import format_span, format_table
from teasense.core.durations import format_duration
from teasense.core.errors import TeasenseError
from teasense.core.labels import UNKNOWN
from teasense.core.text_format import format_count

_MOMENT_PATTERN = re.compile(r"^(\d|now$|today |yesterday )| ago$", re.IGNORECASE)
CUES_PER_CONTEXT = 3
DEFAULT_HISTORY_ROW_COUNT = 20  # With the header and the prompt, they fit on a 24-row terminal.


@define_command("status", "What is going on, and how the readings arrive")
def show_status(session: Session, words: Words) -> Lines:
    rows = format_status_rows(status := session.call("status", {}))
    has_network_url = "?token=" in (status["url"] or "")  # A wrapped URL cannot be copied.
    min_width = len(f"Push URL:  {status['url']}") if has_network_url else 0
    yield from format_table(rows, max(session.width, min_width))


@define_command("contexts", "The named contexts, and their recall", aliases=["ls", "list"])
def show_contexts(session: Session, words: Words) -> Lines:
    rows = [["context", "labels", "named", "recall", "confused with", "latest label"]]
    for view in (context_views := session.call("validate_contexts", {})):
        duration, latest = format_duration(view["seconds"]), format_span(view["latest_label"])
        recall = "" if view["recall"] is None else f"{view['recall']:.0%}"
        rows.append(
            [view["name"], str(view["labels"]), duration, recall, view["confused_with"] or "", latest]
        )
    hint = "No context has a name yet. `label NAME` names the present."
    yield from _format_listing(session, rows, (1, 2, 3), hint)
    yield from (f"Next: {view['next_step']}." for view in context_views if view["next_step"])
    if any(view["optimistic"] for view in context_views):
        yield "Slow sensors drift, so expect a lower recall on another day."


@define_command("labels [NAME]", "Each label, or those of one context", takes_names=True)
def show_labels(session: Session, words: Words) -> Lines:
    rows = [["id", "when", "for", "context"]]
    for view in session.call("labels", {"name": join_words(words) or None}):
        when = format_span(view) + ("" if view["on_timeline"] else f" of recording {view['recording']}")
        duration, effective = (
            format_duration(view["end_s"] - view["start_s"]),
            format_duration(view["effective_s"]),
        )
        rows.append(
            [
                str(view["id"]),
                when,
                duration if duration == effective else f"{effective} of {duration}",
                view["context"],
            ]
        )
    yield from _format_listing(
        session, rows, (0, 2), "There is no label yet. `label NAME` names the present."
    )


@define_command("clusters [all]", "The unnamed clusters: when, how long, and their traits", keywords=["all"])
def show_clusters(session: Session, words: Words) -> Lines:
    if [word.keyword for word in words] not in ([], ["all"]):
        raise UsageError("to name one, type `label NAME cluster ID`")
    clusters: list[ClusterView] = session.call("clusters", {})
    selected = [cluster for cluster in clusters if words or cluster["context"] == UNKNOWN]
    rows = [["id", "seen", "visits", "latest visit", "traits", "context"]]
    for view in selected:
        duration, latest = format_duration(view["seconds"]), format_span(view["latest_visits"][-1])
        rows.append([str(view["id"]), duration, str(view["visits"]), latest, view["traits"], view["context"]])
    hint = "No cluster has formed yet: one takes a few seconds of steady readings."
    if clusters:
        hint = "Every cluster has a name. `clusters all` lists them."
    yield from _format_listing(session, rows if words else [row[:-1] for row in rows], (0, 1, 2), hint)
    if selected:
        yield f"To name one: label NAME cluster {selected[0]['id']}"


@define_command(
    "why [NAME|at TIME]",
    "The cues that set contexts apart, or decided a moment",
    "why walking\tthe cues of one context",
    "why now\tthe nearest labels, deciding cues and novelty",
    "why at 14:05\tthe same for a past moment; or: why 10 min ago",
    keywords=["at", "now", "ago"],
    takes_names=True,
)
def show_reasons(session: Session, words: Words) -> Lines:
    result = session.call("reasons", {})
    selected = _filter_by_name(result["contexts"], words)
    if words and not selected:
        time = join_words(words[words[0].keyword == "at" :])
        if not _MOMENT_PATTERN.search(time):
            raise TeasenseError(f"there is no context {join_words(words)!r}: contexts lists them")
        yield from format_explanation(session.call("explain", {"time": time}), session.width)
        return
    rows = [["context", "share", "is", "cue"]]
    for view in selected:
        for rank, cue in enumerate(view["cues"][: None if words else CUES_PER_CONTEXT]):
            direction = "higher" if cue["higher"] else "lower"
            rows.append(["" if rank else view["name"], f"{cue['share']:.0%}", direction, cue["cue"]])
    hint = "No cue stands out yet: that takes two contexts that differ."
    yield from _format_listing(session, rows, (1,), hint)
    if result["drifting"]:
        yield f"These only drift, and count where nothing else differs: {', '.join(result['drifting'])}"


@define_command("map [NAME]", "Each unit's context, and the activation landscape", aliases=["maps"])
def show_maps(session: Session, words: Words) -> Lines:
    result = session.call("maps", {})
    selected = _filter_by_name(result["maps"], words)
    if not result["maps"]:
        yield "There is no map yet: this profile has seen no readings."
    elif not selected:
        names = ", ".join(view["name"] for view in result["maps"])
        raise TeasenseError(f"there is no map {join_words(words)!r}: the maps are {names}")
    else:
        yield from draw_maps(selected, result["contexts"], session.width)


@define_command("history [COUNT]", "The latest contexts, in order", aliases=["timeline"])
def show_history(session: Session, words: Words) -> Lines:
    rows = [["when", "for", "sure", "context"]]
    for run in session.call("history", {"count": parse_count(words, DEFAULT_HISTORY_ROW_COUNT, "rows")}):
        duration = format_duration(run["end_s"] - run["start_s"])
        confidence = "" if run["context"] == UNKNOWN else f"{run['confidence']:.0%}"
        rows.append([format_span(run), duration, confidence, run["context"]])
    yield from _format_listing(session, rows, (1, 2), "The timeline is empty.")


@define_command("transitions", "Which context tends to follow which")
def show_transitions(session: Session, words: Words) -> Lines:
    rows = [["from", "to", "share", "lately"]]
    for view in session.call("transitions", {}):
        count = format_count(max(1, round(view["count"])), "time") if view["count"] else "only set"
        rows.append([view["from"], view["to"], f"{view['share']:.0%}", count])
    yield from _format_listing(session, rows, (2, 3), "No change of context has been seen yet.")


def _format_listing(session: Session, rows: list[Any], right_aligned: Sequence[int], hint: str) -> Lines:
    """Yield `rows` as a table, or `hint` if there is only the header row."""
    yield from format_table(rows, session.width, right_aligned) if rows[1:] else [hint]


def _filter_by_name(views: list[Any], words: Words) -> list[Any]:
    return [view for view in views if not words or view["name"].casefold() == join_words(words).casefold()]
