"""Labels with their raw readings, and the profile commands that change them.

This is the source of truth: cues and prototypes are derived from it.
"""

__lazy_modules__ = ["difflib"]

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import count

from teasense.core.errors import TeasenseError
from teasense.core.labels import MAX_CONTEXTS, UNKNOWN, Context, Span, normalise_context_name
from teasense.core.readings import Readings
from teasense.storage.blobs import BlockCodec
from teasense.storage.database import Database, translate_decode_errors
from teasense.storage.journal import Journal
from teasense.storage.recordings import Recording

_COLOURS_KEY = "colours"
_FORMER_NAMES_KEY = "former_names"


@dataclass(frozen=True)
class Label:
    id: int
    recording: int
    time_base: int
    span: Span


@dataclass(frozen=True, eq=False)
class Excerpt:
    """The readings from `start` to `end`, preceded by the warm-up that their cues need."""

    start: float
    end: float
    readings: Readings


class LabelStore:
    """A context is the active rows of `contexts` that have one name: merging only makes two names equal."""

    def __init__(self, database: Database, blocks: BlockCodec) -> None:
        self._database = database
        self._blocks = blocks
        self.journal = Journal(database)
        self._labelled_cache: tuple[list[Context], list[Context]] = [], []  # (all contexts, cached result)

    def list_contexts(self) -> list[Context]:
        sql = (
            "SELECT min(id), name, max(revision) FROM contexts WHERE retired IS NULL GROUP BY name ORDER BY 1"
        )
        return [Context(*row) for row in self._database.fetch_rows(sql)]

    def get_labelled_contexts(self) -> list[Context]:
        """The contexts except those whose labels have all been replaced by later ones."""
        if (contexts := self.list_contexts()) != self._labelled_cache[0]:
            self._labelled_cache = (
                contexts,
                [c for c in contexts if any(self._subtract_corrections(self.list_labels(c)))],
            )
        return self._labelled_cache[1]

    def get_context_owners(self) -> dict[int, int]:
        """Map each active row of `contexts` to the id of its context."""
        sql = "SELECT id, min(id) OVER (PARTITION BY name) FROM contexts WHERE retired IS NULL"
        return dict(self._database.fetch_rows(sql))

    @translate_decode_errors()
    def get_colour_indices(self) -> dict[str, int]:
        """Return each context's permanent colour index by name. A new context takes the lowest free one."""
        stored, keys = dict(self._database.get_metadata(_COLOURS_KEY, {})), self._get_colour_keys()
        used = {stored.get(key) for key in keys.values()}
        free = (index for index in count() if index not in used)
        return {name: int(stored[key]) if key in stored else next(free) for name, key in keys.items()}

    def _get_colour_keys(self) -> dict[str, str]:
        """A key survives a rename, and changes with a merge, so that its undo restores both colours."""
        sql = (
            "SELECT name, min(id) || '+' || count(*) FROM contexts WHERE retired IS NULL "
            "GROUP BY name ORDER BY min(id)"
        )
        return dict(self._database.fetch_rows(sql))

    @translate_decode_errors()
    def _store_colour_indices(self, indices: dict[str, int]) -> None:
        colours = {key: indices[name] for name, key in self._get_colour_keys().items() if name in indices}
        self._database.set_metadata(_COLOURS_KEY, self._database.get_metadata(_COLOURS_KEY, {}) | colours)

    def find_context(self, name: str) -> Context | None:
        key = normalise_context_name(name).casefold()
        return next((context for context in self.list_contexts() if context.name.casefold() == key), None)

    def get_context(self, name: str) -> Context:
        if context := self.find_context(name):
            return context
        suggestions = get_close_matches(name, [context.name for context in self.list_contexts()], 1)
        raise TeasenseError(
            f"there is no context {name!r}" + (f": did you mean {suggestions[0]!r}?" if suggestions else "")
        )

    def list_labels(self, context: Context | None = None) -> list[Label]:
        """Oldest first."""
        sql = (
            "SELECT labels.id, recording, time_base, start, end, name FROM contexts CROSS JOIN labels "
            "ON context = contexts.id WHERE retired IS NULL AND name = coalesce(?, name) ORDER BY 1"
        )
        rows = self._database.fetch_rows(sql, context and context.name)
        return [
            Label(row_id, recording, time_base, Span(*span)) for row_id, recording, time_base, *span in rows
        ]

    def list_label_ids(self, context: Context) -> list[int]:
        """Oldest first."""
        sql = (
            "SELECT labels.id FROM contexts CROSS JOIN labels ON context = contexts.id "
            "WHERE retired IS NULL AND name = ? ORDER BY 1"
        )
        return [label_id for (label_id,) in self._database.fetch_rows(sql, context.name)]

    def get_labels(self, label_ids: Sequence[int]) -> list[Label]:
        """Return the labels of existing `label_ids`, in their order."""
        sql = (
            "SELECT labels.id, recording, time_base, start, end, name FROM json_each(?) "
            "CROSS JOIN labels ON labels.id = value CROSS JOIN contexts ON context = contexts.id"
        )
        rows = self._database.fetch_rows(sql, str(list(label_ids)))
        return [Label(row_id, recording, base, Span(*span)) for row_id, recording, base, *span in rows]

    def sample_labels(self, context: Context, max_count: int) -> list[Label]:
        """Return an even sample of the context's labels, and always the newest."""
        *earlier, newest = self.list_label_ids(context)
        # Counted from the oldest, so that a new label seldom changes which others are chosen.
        return self.get_labels([*earlier[:: math.ceil(len(earlier) / (max_count - 1)) or 1], newest])

    def get_label(self, label_id: int) -> Label:
        if label := next((label for label in self.list_labels() if label.id == label_id), None):
            return label
        raise TeasenseError(f"there is no label {label_id}: `labels` lists them")

    def get_effective_labels(self) -> list[Label]:
        """The parts of each label that no later label overlaps, oldest first."""
        return list(self._subtract_corrections(self.list_labels()))

    def find_labels(self, recording_id: int, start: float, end: float) -> list[Label]:
        """Return the labels on the time base of a recording that overlap a span, oldest first."""
        sql = (
            "SELECT labels.id, recording, time_base, start, end, name FROM labels CROSS JOIN contexts "
            "ON context = contexts.id WHERE time_base = (SELECT time_base FROM recordings WHERE id = ?) "
            "AND end > ? AND start < ? AND retired IS NULL ORDER BY 1"
        )
        rows = self._database.fetch_rows(sql, recording_id, start, end)
        return [Label(row_id, recording, base, Span(*span)) for row_id, recording, base, *span in rows]

    def find_existing_ids(self, label_ids: Sequence[int]) -> list[int]:
        sql = "SELECT id FROM labels WHERE id IN (SELECT value FROM json_each(?))"
        return [label_id for (label_id,) in self._database.fetch_rows(sql, str(list(label_ids)))]

    def get_labelled_durations(self, name: str | None = None) -> dict[str, float]:
        """Return the total seconds of the labels of the named context, or of each, by its name."""
        sql = (
            "SELECT name, total(end - start) FROM contexts CROSS JOIN labels ON context = contexts.id "
            "WHERE retired IS NULL AND name = coalesce(?, name) GROUP BY name"
        )
        return dict(self._database.fetch_rows(sql, name))

    def has_labels(self, recording_id: int) -> bool:
        sql = (
            "SELECT 1 FROM labels JOIN contexts ON context = contexts.id "
            "WHERE recording = ? AND retired IS NULL LIMIT 1"
        )
        return bool(self._database.fetch_rows(sql, recording_id))

    def find_spans(self, time_base: int, start: float, end: float) -> list[Span]:
        return [label.span for label in self.find_effective_labels(time_base, start, end)]

    def find_effective_labels(
        self, time_base: int, start: float, end: float, max_count: int = -1
    ) -> list[Label]:
        """Return the effective parts of the latest `max_count` labels that overlap a span, oldest first."""
        sql = (
            "SELECT labels.id, recording, start, end, name FROM labels CROSS JOIN contexts "
            "ON context = contexts.id WHERE time_base = ? AND end > ? AND start < ? AND retired IS NULL "
            "ORDER BY labels.id DESC LIMIT ?"
        )
        rows = reversed(self._database.fetch_rows(sql, time_base, start, end, max_count))
        labels = [Label(row_id, recording, time_base, Span(*span)) for row_id, recording, *span in rows]
        parts = self._subtract_corrections(labels)
        return [part for part in parts if part.span.end > start and part.span.start < end]

    def load_excerpts(self, label: Label) -> list[Excerpt]:
        rows = self._database.fetch_rows(
            "SELECT start, end, layout, data FROM excerpts WHERE label = ?", label.id
        )
        return [Excerpt(start, end, self._blocks.decode_readings(*block)) for start, end, *block in rows]

    def find_corrections(self, labels: Sequence[Label]) -> Iterator[list[tuple[float, float]]]:
        """Yield for each label the spans of later labels that overlap and therefore override it."""
        # No label ends further from its start than the longest, which bounds the search of the index.
        longest_s = self._database.fetch_value("SELECT max(end - start) FROM labels")
        sql = (
            "SELECT own.id, later.start, later.end FROM json_each(?) CROSS JOIN labels own ON own.id = value "
            "CROSS JOIN labels later ON later.time_base = own.time_base AND later.end > own.start "
            "AND later.end < own.end + ? + 1 AND later.start < own.end AND +later.id > own.id "
            "CROSS JOIN contexts ON later.context = contexts.id WHERE retired IS NULL"
        )
        spans: dict[int, list[tuple[float, float]]] = {item.id: [] for item in labels}
        for label_id, start, end in self._database.fetch_rows(sql, str(list(spans)), longest_s):
            spans[label_id].append((start, end))
        return (spans[item.id] for item in labels)

    def _subtract_corrections(self, labels: Sequence[Label]) -> Iterator[Label]:
        for label, corrections in zip(labels, self.find_corrections(labels), strict=True):
            start = label.span.start
            for first, last in [*sorted(corrections), (label.span.end, label.span.end)]:
                if start < first:
                    yield replace(label, span=Span(start, first, label.span.context))
                start = max(start, last)

    def add_labels(
        self, labels: Iterable[tuple[Span, Recording, list[Excerpt]]], summary: str = ""
    ) -> list[int]:
        """Store `labels` as one command, one item in memory at a time, and return their ids."""
        # New contexts have the highest ids, so no colour changes, and none needs to be stored.
        with self.journal.record_command(summary, revise_all=False) as revision:
            return self._insert_labels(labels, revision)

    def move_label(self, label: Label, name: str | None) -> str:
        """Assign `label` to the context `name`, or with None delete it."""
        subject = f"label {label.id} ({label.span.end - label.span.start:,.0f} s of {label.span.context!r})"
        if name is not None and name.casefold() == label.span.context.casefold():
            raise TeasenseError(f"{subject} already has that context and those times")
        summary = f"deleted {subject}" if name is None else f"changed {subject} to {name!r}"
        with self._record_command(summary, revise_all=True):
            self._move_label(label, None if name is None else self._find_or_create(name))
        return summary

    def replace_label(self, label: Label, span: Span, recording: Recording, excerpts: list[Excerpt]) -> str:
        summary = f"changed label {label.id} to {span.end - span.start:,.0f} s of {span.context!r}"
        with self._record_command(summary, revise_all=True) as revision:
            self._insert_labels([(span, recording, excerpts)], revision)
            self._move_label(label, None)
        return summary

    def _move_label(self, label: Label, context_id: int | None) -> None:
        self.journal.move_label(label.id, context_id)
        if not self.list_labels(context := self.get_context(label.span.context)):
            self._retire_context(context)

    def _retire_context(self, context: Context) -> None:
        sql = "UPDATE contexts SET retired = ? WHERE name = ? AND retired IS NULL"
        self._database.execute(sql, self.journal.command_id, context.name)

    def _insert_labels(
        self, labels: Iterable[tuple[Span, Recording, list[Excerpt]]], revision: int
    ) -> list[int]:
        ids = []
        database = self._database
        revise_sql = (
            "UPDATE contexts SET revision = ?1 WHERE id = ?2 OR id IN (SELECT context FROM labels "
            "WHERE time_base = ?3 AND end > ?4 AND end < ?5 + ?6 + 1 AND start < ?5)"
        )
        longest_s = database.fetch_value("SELECT max(end - start) FROM labels") or 0.0
        for span, recording, excerpts in labels:
            context = self._find_or_create(span.context)
            interval = recording.time_base, span.start, span.end
            database.execute(revise_sql, revision, context, *interval, longest_s)
            row = self.journal.command_id, context, recording.id, *interval
            label = database.execute("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)
            rows = [(label, item.start, item.end, *self._blocks.encode(item.readings)) for item in excerpts]
            database.execute_many("INSERT INTO excerpts VALUES (?, ?, ?, ?, ?)", rows)
            ids.append(label)
        return ids

    def set_summary(self, summary: str) -> None:
        """Set the summary of the latest command."""
        self._database.execute(
            "UPDATE lessons SET summary = ? WHERE id = (SELECT max(id) FROM lessons)", summary
        )

    def move_labels(self, old_id: int, recording: Recording) -> None:
        """Assigns the labels of recording `old_id` to `recording`, whose own labels may overlap them."""
        if self.has_labels(recording.id):
            affected = "SELECT context FROM labels WHERE recording = ?"
            sql = f"UPDATE contexts SET revision = ? WHERE id IN ({affected})"
            self._database.execute(sql, self.journal.get_next_revision(), old_id)
        sql = "UPDATE labels SET recording = ?, time_base = ? WHERE recording = ?"
        self._database.execute(sql, recording.id, recording.time_base, old_id)

    def rename(self, old: str, new: str) -> str:
        context, name, other = self.get_context(old), normalise_context_name(new), self.find_context(new)
        if other is not None and other != context:
            raise TeasenseError(f"there is already a context {other.name!r}: merge the two if they are one")
        return self._set_name(context, name, f"renamed {context.name!r} to {name!r}", revise_all=False)

    def merge(self, source: str, target: str) -> str:
        context, target_context = self.get_context(source), self.get_context(target)
        if context == target_context:
            raise TeasenseError(f"{context.name!r} cannot be merged with itself")
        summary = f"merged {context.name!r} into {target_context.name!r}"
        return self._set_name(context, target_context.name, summary, revise_all=True)

    def forget(self, name: str) -> str:
        context = self.get_context(name)
        with self._record_command(summary := f"forgot {context.name!r}", revise_all=True):
            self._retire_context(context)
        return summary

    def get_former_names(self) -> set[str]:
        """The case-folded names that were forgotten, undone, renamed or merged, and are not in use."""
        database = self._database
        names = [
            name for (name,) in database.fetch_rows("SELECT name FROM contexts WHERE name != ?", UNKNOWN)
        ]
        with translate_decode_errors():
            names += database.get_metadata(_FORMER_NAMES_KEY, [])
            for (before,) in database.fetch_rows("SELECT contexts_before FROM lessons"):
                names += [name for name, _ in json.loads(before)]
        return {str(name).casefold() for name in names} - {
            item.name.casefold() for item in self.list_contexts()
        }

    def erase_former_names(self) -> None:
        """A retired row stays, as `unknown`, because the timeline may refer to its id."""
        self._database.execute("UPDATE contexts SET name = ? WHERE retired IS NOT NULL", UNKNOWN)
        self._database.execute("DELETE FROM facts WHERE key = ?", _FORMER_NAMES_KEY)

    def _set_name(self, context: Context, name: str, summary: str, revise_all: bool) -> str:
        with self._record_command(summary, revise_all):
            sql = "UPDATE contexts SET name = ? WHERE name = ? AND retired IS NULL"
            self._database.execute(sql, name, context.name)
            # The journal drops old commands, but a purge must still find this name in the settings.
            former_names = {*self._database.get_metadata(_FORMER_NAMES_KEY, []), context.name}
            self._database.set_metadata(_FORMER_NAMES_KEY, sorted(former_names))
        return summary

    def _find_or_create(self, name: str) -> int:
        if context := self.find_context(name):
            return context.id
        if len(self.list_contexts()) >= MAX_CONTEXTS:
            raise TeasenseError(f"a profile holds {MAX_CONTEXTS} contexts at most: merge or forget some")
        return self._database.execute(
            "INSERT INTO contexts VALUES (NULL, ?, 0, NULL)", normalise_context_name(name)
        )

    @contextmanager
    def _record_command(self, summary: str, revise_all: bool) -> Iterator[int]:
        with self.journal.record_command(summary, revise_all) as revision:
            self._store_colour_indices(indices := self.get_colour_indices())
            yield revision
            self._store_colour_indices(indices)
