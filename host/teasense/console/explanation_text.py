"""The result of the `explain` operation as text."""

from collections.abc import Mapping
from typing import Any

from teasense.console.base import Lines
from teasense.console.text_layout import format_span, format_table, format_time


def format_explanation(view: Mapping[str, Any], width: int) -> Lines:
    confidence = "" if view["confidence"] is None else f", {view['confidence']:.0%} sure"
    yield f"At {format_time(view['time'])}: {view['context']}{confidence}."
    if view["recorded"] not in (None, view["context"]):
        yield f"The decision at the time was {view['recorded']}."
    if view["labelled"]:
        yield f"You labelled it {view['labelled']}."
    if not view["labels"]:
        yield "No context has a name yet."
        return
    if view["novelty"] is not None:
        yield f"Novelty: {view['novelty']:.2f} (above 1, it is unlike everything taught)."
    rows = [[str(v["id"]), f"{v['distance']:.1f}", v["context"], format_span(v)] for v in view["labels"]]
    yield from format_table([["label", "distance", "context", "when"], *rows], width, (0, 1))
    if view["cues"]:
        yield f"Why not {view['rival']}:"
        rows = [[f"{c['share']:.0%}", "higher" if c["higher"] else "lower", c["cue"]] for c in view["cues"]]
        yield from format_table([["share", "is", "cue"], *rows], width, (0,))
