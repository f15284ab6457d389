"""The commands that change labels. Names may contain unquoted spaces, so keywords are parsed here."""

import re
from typing import Any

from teasense.api.results import CommandResult
from teasense.console.base import Lines, Session, UsageError, Word, Words, define_command, join_words
from teasense.console.text_layout import format_span
from teasense.core.durations import parse_duration
from teasense.core.text_format import format_count

TIME_KEYWORDS = ("last", "from", "since", "cluster")
# A keyword starts a time only if this pattern follows it: "back from work" is a name.
_TIMELIKE = re.compile(
    r"\d|\b(now|ago|today|yesterday|noon|midnight|secs?|seconds?|mins?|minutes?|hours?|days?)\b",
    re.IGNORECASE,
)
# A name that matches this is most likely a time whose keyword is missing.
_TIME_IN_NAME = re.compile(
    r"\d:\d\d|\bago\b|\d (to|until) \d|\b\d+ ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|am|pm)$|^\d+( |$)",
    re.IGNORECASE,
)
_DASHED_SPAN = re.compile(r"([\d:.]+) ?[-–] ?([\d:.]+)")


@define_command(
    "label NAME [WHEN]",
    "Name the present, or a moment of the past",
    "label at my desk\tthe last 5 seconds",
    "label walking last 2 min\tthe latest stretch",
    "label cooking from 14:05 to 14:30\ta span",
    "label tea from 10 min ago to now\tor: since 10 min ago",
    "label walking from 90 to 120\ton a recording that counts seconds",
    "label asleep cluster 3\ta cluster that `clusters` has listed",
    'label "last 5 miles"\tquotes keep a name whole',
    aliases=["name", "teach"],
    keywords=[*TIME_KEYWORDS, "to", "now", "ago"],
    takes_names=True,
)
def add_label(session: Session, words: Words) -> Lines:
    result = session.call("label", parse_label_arguments(words) | {"exact": True})
    spans = result["spans"]
    detail = format_span(spans[0]) if len(spans) == 1 else format_count(len(spans), "visit")
    yield from format_result(result, f": {detail}")


@define_command("rename OLD to NEW", "Give a context another name", keywords=["to"], takes_names=True)
def rename_context(session: Session, words: Words) -> Lines:
    old, new = _parse_name_pair(session, words, ("to", "as"))
    yield from format_result(session.call("rename", {"old": old, "new": new}))


@define_command("merge NAME into OTHER", "Make two contexts one", keywords=["into"], takes_names=True)
def merge_contexts(session: Session, words: Words) -> Lines:
    source, target = _parse_name_pair(session, words, ("into", "with", "to"))
    yield from format_result(session.call("merge", {"source": source, "target": target}))


@define_command(
    "forget NAME", "Drop a context and its labels", aliases=["delete", "remove"], takes_names=True
)
def forget_context(session: Session, words: Words) -> Lines:
    if not words:
        raise UsageError("say which context")
    yield from format_result(session.call("forget", {"name": join_words(words)}), " (undo brings it back)")


@define_command("undo", "Take back the latest change to labels or contexts")
def undo_command(session: Session, words: Words) -> Lines:
    yield from format_result(session.call("undo", {}))


@define_command("redo", "Repeat what undo took back")
def redo_command(session: Session, words: Words) -> Lines:
    yield from format_result(session.call("redo", {}))


@define_command(
    "relabel ID [NAME] [WHEN]",
    "Change one label's context or times",
    "relabel 3 walking\tanother context",
    "relabel 3 from 14:05 to 14:20\tother times",
    keywords=["from", "to"],
    takes_names=True,
)
def edit_label(session: Session, words: Words) -> Lines:
    label_id = _parse_label_id(words[:1])
    if not words[1:]:
        raise UsageError("give a new name, new times or both")
    has_name = words[1].keyword not in ("from", "since") or not _TIMELIKE.search(join_words(words[2:]))
    arguments = (
        parse_label_arguments(words[1:]) if has_name else _parse_time_clause(words[1].keyword, words[2:])
    )
    if arguments.keys() & {"last_s", "cluster"}:
        raise UsageError("give the times as `from A to B`")
    yield from format_result(session.call("edit_label", {"id": label_id, **arguments}))


@define_command("unlabel ID", "Delete one label")
def delete_label(session: Session, words: Words) -> Lines:
    yield from format_result(
        session.call("delete_label", {"id": _parse_label_id(words)}), " (undo brings it back)"
    )


@define_command("freeze", "Stop learning from unlabelled readings")
def freeze_model(session: Session, words: Words) -> Lines:
    yield from format_result(session.call("freeze", {"frozen": True}))


@define_command("unfreeze", "Learn from them again", aliases=["thaw"])
def unfreeze_model(session: Session, words: Words) -> Lines:
    yield from format_result(session.call("freeze", {"frozen": False}))


def format_result(result: CommandResult, suffix: str = "") -> Lines:
    yield result["summary"] + suffix
    yield from (f"warning: {warning}" for warning in result["warnings"])


def parse_label_arguments(words: Words) -> dict[str, Any]:
    keyword_indices = [
        index
        for index, word in enumerate(words)
        if word.keyword in TIME_KEYWORDS
        and (index == len(words) - 1 or _TIMELIKE.search(join_words(words[index + 1 :])))
    ]
    split_index = max(keyword_indices, default=len(words))
    name, clause = words[:split_index], words[split_index:]
    if clause and clause[0].keyword == "last" and [word.keyword for word in name[-2:]] == ["for", "the"]:
        name = name[:-2]
    if not name:
        raise UsageError("the name comes first, as in `label walking last 30 s`")
    if _TIME_IN_NAME.search(join_words([word for word in name if not word.quoted])):
        raise UsageError(
            f"{join_words(name)!r} seems to hold a time or a cluster's number: write `last 30 s`, "
            "`from 14:05 to 14:30` or `cluster 3` after the name, or put the name in quotes"
        )
    return {"name": join_words(name), **(_parse_time_clause(clause[0].keyword, clause[1:]) if clause else {})}


def _parse_label_id(words: Words) -> int:
    if not (text := join_words(words).removeprefix("#")).isdecimal():
        raise UsageError("give the id of a label, as `labels` lists it")
    return int(text)


def _parse_time_clause(keyword: str, words: Words) -> dict[str, Any]:
    text = join_words(words)
    if not text:
        raise UsageError(f"something must follow {keyword!r}, unless the name is in quotes")
    if keyword == "last":
        return {"last_s": parse_duration(text)}
    if keyword == "cluster":
        if not text.removeprefix("#").isdecimal():
            raise UsageError(f"{text!r} is not a cluster's number")
        return {"cluster": int(text.removeprefix("#"))}
    for index, word in enumerate(words):
        if word.keyword in ("to", "until", "till", "-") and 0 < index < len(words) - 1:
            return {"start": join_words(words[:index]), "end": join_words(words[index + 1 :])}
    if match := _DASHED_SPAN.fullmatch(text):
        return {"start": match[1], "end": match[2]}
    if keyword == "from":
        raise UsageError("a span needs its end, as in `from 14:05 to 14:30` or `from 14:05 to now`")
    return {"start": text, "end": "now"}


def _parse_name_pair(session: Session, words: Words, keywords: tuple[str, ...]) -> tuple[str, str]:
    """Split at a keyword. The first name must exist, which disambiguates "walk to work to commute"."""
    pairs = [
        (join_words(words[:index]), join_words(words[index + 1 :]))
        for index in range(1, len(words) - 1)
        if words[index].keyword in keywords
    ]
    if not pairs and len(words) == 2 and words[1].keyword not in keywords:
        return words[0].text, words[1].text
    if not pairs:
        raise UsageError(f"give two names with {keywords[0]!r} between them")
    if len(pairs) > 1:
        context_names = {name.casefold() for name in session.call("status", {})["contexts"]}
        pairs = [pair for pair in pairs if pair[0].casefold() in context_names] or pairs[:1]
    if len(pairs) > 1:
        raise UsageError(f"that could mean {pairs[0][0]!r} or {pairs[1][0]!r}: put the names in quotes")
    return pairs[0]


def quote_name(name: str) -> str:
    """Return `name`, quoted if part of it could be parsed as a keyword, a time or a quote."""
    is_ambiguous = (
        _TIME_IN_NAME.search(name)
        or name[0] in "'‘\"“„"
        or any(Word(word).keyword in TIME_KEYWORDS for word in name.split())
    )
    return name if not is_ambiguous else f"'{name}'" if '"' in name else f'"{name}"'
