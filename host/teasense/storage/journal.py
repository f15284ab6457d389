"""The journal of profile commands, which `undo` reverts and `redo` repeats.

A command renames, creates or retires rows of `contexts`, and adds labels or moves them between those rows.
A label is removed by moving it to a retired row, so its readings stay until no undo or redo can restore it.
"""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from teasense.core.errors import TeasenseError
from teasense.core.labels import UNKNOWN
from teasense.storage.database import Database, translate_decode_errors

UNDO_DEPTH = 100  # Commands. A forgotten context's readings are erased when its command leaves the journal.
_REDO_KEY = "redo"
_NOTE_PREFIX = "command:"  # A note's key is "command:ID:KIND".

type LabelMoves = Sequence[tuple[int, int]]  # (row of `contexts`, label id)


class Step(NamedTuple):
    id: int
    summary: str


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.command_id = 0
        """The command that this object last recorded, undid or redid."""

    def get_undo_step(self) -> Step | None:
        rows = self._database.fetch_rows("SELECT id, summary FROM lessons ORDER BY id DESC LIMIT 1")
        return Step(*rows[0]) if rows else None

    @translate_decode_errors()
    def get_redo_step(self) -> Step | None:
        stack = self._database.get_metadata(_REDO_KEY, [])
        return Step(int(stack[-1][0]), str(stack[-1][1])) if stack else None

    def get_note(self, kind: str, default: Any = None) -> Any:
        """Return the JSON value that was stored with command `command_id`."""
        return self._database.get_metadata(f"{_NOTE_PREFIX}{self.command_id}:{kind}", default)

    def set_note(self, kind: str, value: Any) -> None:
        self._database.set_metadata(f"{_NOTE_PREFIX}{self.command_id}:{kind}", value)

    def get_next_revision(self) -> int:
        return int(self._database.fetch_value("SELECT coalesce(max(revision), 0) + 1 FROM contexts"))

    @contextmanager
    def record_command(self, summary: str, revise_all: bool) -> Iterator[int]:
        """Run the body as the new command `command_id`. Yield the revision for the contexts it changes."""
        database = self._database
        with database.transaction():
            self._discard_redo_stack()
            self.command_id = database.execute(
                "INSERT INTO lessons VALUES (NULL, ?, ?)", summary, self._encode_contexts()
            )
            revision = self.get_next_revision()
            if revise_all:
                database.execute("UPDATE contexts SET revision = ?", revision)
            yield revision
            oldest = database.fetch_value(
                "SELECT id FROM lessons ORDER BY id DESC LIMIT 1 OFFSET ?", UNDO_DEPTH - 1
            )
            self.erase_commands(oldest or 0)

    def move_label(self, label_id: int, context_id: int | None) -> None:
        """Move a label as part of the current command. With `context_id` None, remove it."""
        target_id = context_id or self._get_retired_row(self.command_id)
        self.set_note("labels", self._apply_moves([(target_id, label_id)]))

    @translate_decode_errors()
    def undo(self) -> str:
        database = self._database
        if (step := self.get_undo_step()) is None:
            raise TeasenseError("there is nothing to undo")
        self.command_id = step.id
        with database.transaction():
            before = database.fetch_value("SELECT contexts_before FROM lessons WHERE id = ?", step.id)
            database.execute("DELETE FROM lessons WHERE id = ?", step.id)
            added = database.fetch_rows(
                "SELECT ?, id FROM labels WHERE lesson = ?", self._get_retired_row(0), step.id
            )
            self._swap_state(before, [*self.get_note("labels", []), *added], retired_by=0)
            database.set_metadata(_REDO_KEY, [*database.get_metadata(_REDO_KEY, []), step])
        return f"undone: {step.summary}"

    @translate_decode_errors()
    def redo(self) -> str:
        database = self._database
        if (step := self.get_redo_step()) is None:
            raise TeasenseError("there is nothing to redo")
        self.command_id = step.id
        with database.transaction():
            database.execute("INSERT INTO lessons VALUES (?, ?, ?)", *step, self._encode_contexts())
            self._swap_state(self.get_note("contexts"), self.get_note("labels"), retired_by=step.id)
            database.set_metadata(_REDO_KEY, database.get_metadata(_REDO_KEY)[:-1])
        return f"redone: {step.summary}"

    def erase_commands(self, before_command_id: float) -> None:
        """Drop earlier commands, and the labels that only their undo could restore."""
        database = self._database
        if before_command_id == math.inf:
            self._discard_redo_stack()
        for (command_id,) in database.fetch_rows("SELECT id FROM lessons WHERE id < ?", before_command_id):
            self._erase_notes(command_id)
        database.execute("DELETE FROM lessons WHERE id < ?", before_command_id)
        retired = "SELECT id FROM contexts WHERE retired < ?"
        database.execute(f"DELETE FROM labels WHERE context IN ({retired})", before_command_id)

    def _swap_state(self, contexts: str, moves: LabelMoves, retired_by: int) -> None:
        """Restore the encoded `contexts` and apply `moves`. Store their inverses as notes."""
        database = self._database
        names = [(str(name), int(row_id)) for name, row_id in json.loads(contexts)]
        self.set_note("contexts", self._encode_contexts())
        self.set_note("labels", self._apply_moves(moves))
        # A context that is not restored stays as a retired row: the timeline may reference it.
        sql = "UPDATE contexts SET retired = coalesce(retired, ?), revision = ?"
        database.execute(sql, retired_by, self.get_next_revision())
        database.execute_many("UPDATE contexts SET name = ?, retired = NULL WHERE id = ?", names)

    def _apply_moves(self, moves: LabelMoves) -> LabelMoves:
        """Return the moves that revert `moves`."""
        targets = {int(label_id): int(context_id) for context_id, label_id in moves}
        sql = "SELECT context, id FROM labels WHERE id IN (SELECT value FROM json_each(?))"
        inverse = self._database.fetch_rows(sql, str(list(targets)))
        self._database.execute_many("UPDATE labels SET context = ?2 WHERE id = ?1", list(targets.items()))
        return inverse

    def _get_retired_row(self, retired_by: int) -> int:
        """Return a nameless row of `contexts`, whose labels are erased with command `retired_by`."""
        sql = "SELECT id FROM contexts WHERE name = ? AND retired = ?"
        return self._database.fetch_value(sql, UNKNOWN, retired_by) or self._database.execute(
            "INSERT INTO contexts VALUES (NULL, ?, 0, ?)", UNKNOWN, retired_by
        )

    def _encode_contexts(self) -> str:
        return json.dumps(self._database.fetch_rows("SELECT name, id FROM contexts WHERE retired IS NULL"))

    @translate_decode_errors()
    def _discard_redo_stack(self) -> None:
        for command_id, _ in self._database.get_metadata(_REDO_KEY, []):
            self._database.execute("DELETE FROM labels WHERE lesson = ?", command_id)
            self._erase_notes(command_id)
        self._database.execute("DELETE FROM facts WHERE key = ?", _REDO_KEY)

    def _erase_notes(self, command_id: int) -> None:
        self._database.execute(
            "DELETE FROM facts WHERE key > ?1 || ':' AND key < ?1 || ';'", f"{_NOTE_PREFIX}{command_id}"
        )
