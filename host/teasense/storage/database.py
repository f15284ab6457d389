"""The profile's SQLite file: its schema, version, transactions and lock."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from teasense.core.errors import TeasenseError
from teasense.core.file_permissions import OWNER_ONLY_MODE, open_owner_only

FILE_NAME = "profile.sqlite"
LOCK_NAME = "lock.sqlite"
APPLICATION_ID = int.from_bytes(b"TEAs")
FORMAT_VERSION = 2  # Version 2 has the tables of version 1, and adds metadata and optional keys.
LOCK_TIMEOUT_S = 5.0  # For another process to release the profile.
WAL_LIMIT_BYTES = 4 << 20
PAGE_BYTES = 1 << 14  # Of a new profile. The history takes half the CPU time that SQLite's default does.

SCHEMA = """
CREATE TABLE facts (key TEXT PRIMARY KEY, value NOT NULL);
CREATE TABLE layouts (id INTEGER PRIMARY KEY, description TEXT NOT NULL UNIQUE);
CREATE TABLE recordings (id INTEGER PRIMARY KEY, clock TEXT NOT NULL, time_base INTEGER NOT NULL,
    start REAL NOT NULL, end REAL NOT NULL, samples INTEGER NOT NULL);
CREATE TABLE history (kind TEXT NOT NULL, position INTEGER NOT NULL, recording INTEGER NOT NULL,
    start REAL NOT NULL, end REAL NOT NULL, layout INTEGER NOT NULL, data BLOB NOT NULL);
CREATE UNIQUE INDEX history_by_age ON history (kind, position);
CREATE INDEX history_by_time ON history (kind, recording, end);
CREATE TABLE timeline (recording INTEGER NOT NULL, start REAL NOT NULL, end REAL NOT NULL,
    context INTEGER NOT NULL, confidence REAL NOT NULL, PRIMARY KEY (recording, start)) WITHOUT ROWID;
CREATE TABLE contexts (id INTEGER PRIMARY KEY, name TEXT NOT NULL, revision INTEGER NOT NULL,
    retired INTEGER);
CREATE TABLE lessons (id INTEGER PRIMARY KEY AUTOINCREMENT, summary TEXT NOT NULL,
    contexts_before TEXT NOT NULL);
CREATE TABLE labels (id INTEGER PRIMARY KEY AUTOINCREMENT, lesson INTEGER NOT NULL, context INTEGER NOT NULL,
    recording INTEGER NOT NULL, time_base INTEGER NOT NULL, start REAL NOT NULL, end REAL NOT NULL);
CREATE INDEX labels_by_context ON labels (context);
CREATE INDEX labels_by_time ON labels (time_base, end);
CREATE TABLE excerpts (label INTEGER NOT NULL REFERENCES labels ON DELETE CASCADE,
    start REAL NOT NULL, end REAL NOT NULL, layout INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX excerpts_by_label ON excerpts (label)
"""
# Finds the longest label at once. Queries work without it, so it is no part of the format.
DURATION_INDEX = "CREATE INDEX IF NOT EXISTS labels_by_duration ON labels (end - start)"


class StorageError(TeasenseError):
    """The profile could not be read or written. Its stored data is unchanged."""


class ProfileBusyError(TeasenseError):
    """Another process holds the profile's write lock."""


class NoProfileError(TeasenseError):
    """The directory contains no profile."""


@contextmanager
def translate_decode_errors() -> Iterator[None]:
    """Report errors in decoding a stored value as StorageError: SQLite does not detect them."""
    try:
        yield
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise StorageError(f"the profile is damaged: {error}") from None


def _connect(path: Path | str, timeout_s: float) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=timeout_s, isolation_level=None, check_same_thread=False)


class Database:
    """Temporary if `directory` is None. A writer holds the lock until `close`; readers need none."""

    def __init__(self, directory: Path | None, write: bool, lock_timeout_s: float = LOCK_TIMEOUT_S) -> None:
        self.directory = directory
        self._lock: sqlite3.Connection | None = None
        self._depth = 0
        self._scrub_pending = False
        with self._translate_errors():
            path = "" if directory is None else self._create_and_lock(directory, write, lock_timeout_s)
            self._connection = _connect(path, LOCK_TIMEOUT_S)
        try:
            self._initialise_schema(write or directory is None)
        except BaseException:
            self.close()
            raise

    def _create_and_lock(self, directory: Path, write: bool, lock_timeout_s: float) -> Path:
        path = directory / FILE_NAME
        if not write:
            if not path.is_file():
                raise self._create_missing_error()
            return path
        # SQLite gives its side files the main file's mode.
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in (FILE_NAME, LOCK_NAME):
            if not (
                directory / name
            ).exists():  # Closing a file drops every lock that this process has on it.
                os.close(open_owner_only(directory / name, os.O_CREAT | os.O_WRONLY))
            with suppress(PermissionError):  # A copy may have lost its mode. Some file systems have none.
                (directory / name).chmod(OWNER_ONLY_MODE)
        # SQLite's own lock works on every platform, and ends with its process however that ends.
        lock = _connect(directory / LOCK_NAME, lock_timeout_s)
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            lock.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise ProfileBusyError("another teasense is using this profile", directory) from None
            raise
        self._lock = lock
        return path

    def _create_missing_error(self) -> NoProfileError:
        return NoProfileError(
            "there is no profile here yet: `run` or `replay --profile` makes one", self.directory
        )

    def _initialise_schema(self, write: bool) -> None:
        is_empty = not self.fetch_rows("SELECT 1 FROM sqlite_master LIMIT 1")
        if not is_empty and self.fetch_value("PRAGMA application_id") != APPLICATION_ID:
            raise StorageError(f"{FILE_NAME} is not a teasense profile", self.directory)
        if (version := self.fetch_value("PRAGMA user_version")) > FORMAT_VERSION:
            reason = f"the profile has format {version}, and this teasense reads up to {FORMAT_VERSION}"
            raise StorageError(f"{reason}: upgrade teasense", self.directory)
        if not write:
            if is_empty:
                raise self._create_missing_error()
            return
        # FULL: in WAL mode anything less may lose an acknowledged label to a power cut.
        pragmas = f"page_size = {PAGE_BYTES}", "journal_mode = WAL", "synchronous = FULL"
        limits = (
            f"journal_size_limit = {WAL_LIMIT_BYTES}",
            f"wal_autocheckpoint = {WAL_LIMIT_BYTES // PAGE_BYTES}",
        )
        for pragma in (*pragmas, *limits, "foreign_keys = ON", "secure_delete = FAST"):
            self.fetch_rows(f"PRAGMA {pragma}")
        if is_empty:
            with self.transaction():
                for statement in SCHEMA.split(";"):
                    self.execute(statement)
                self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        elif version < FORMAT_VERSION:
            self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.execute(DURATION_INDEX)

    def execute(self, sql: str, *parameters: Any) -> int:
        """Execute `sql`, and return the id of the last row inserted."""
        with self._translate_errors():
            return self._connection.execute(sql, parameters).lastrowid or 0

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._translate_errors():
            self._connection.executemany(sql, rows)

    def fetch_rows(self, sql: str, *parameters: Any) -> list[Any]:
        with self._translate_errors():
            return self._connection.execute(sql, parameters).fetchall()

    def iterate_rows(self, sql: str, *parameters: Any) -> Iterator[Any]:
        with self._translate_errors():
            yield from self._connection.execute(sql, parameters)

    def fetch_value(self, sql: str, *parameters: Any) -> Any:
        rows = self.fetch_rows(sql, *parameters)
        return rows[0][0] if rows else None

    def get_metadata(self, key: str, default: Any = None) -> Any:
        stored = self.fetch_value("SELECT value FROM facts WHERE key = ?", key)
        with translate_decode_errors():
            return default if stored is None else stored if isinstance(stored, bytes) else json.loads(stored)

    def set_metadata(self, key: str, value: Any) -> None:
        """Store `value`, which is bytes or JSON-serialisable."""
        stored = value if isinstance(value, bytes) else json.dumps(value)
        self.execute("REPLACE INTO facts VALUES (?, ?)", key, stored)

    @property
    def in_transaction(self) -> bool:
        return self._depth > 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run the body atomically. Transactions nest, and only the outermost commits."""
        self.execute("SAVEPOINT step")
        self._depth += 1
        try:
            yield
            self.execute("RELEASE step")
        except BaseException:
            if self._connection.in_transaction:  # On a full disk SQLite may have rolled back by itself.
                for statement in ("ROLLBACK TO step", "RELEASE step") if self._depth > 1 else ("ROLLBACK",):
                    self.execute(statement)
            raise
        finally:
            self._depth -= 1

    def vacuum(self) -> None:
        """Remove deleted data from the files. Inside a transaction this is deferred to `close`."""
        self._scrub_pending = self.in_transaction
        if self._scrub_pending:
            return
        self.execute("VACUUM")
        if self.fetch_value("PRAGMA wal_checkpoint(TRUNCATE)"):
            reason = "another process is reading the profile, so the erased data is still in its files"
            raise StorageError(f"{reason}: purge again when it has finished", self.directory)

    def close(self) -> None:
        try:
            if self._scrub_pending and not self.in_transaction:
                self.vacuum()
        finally:
            self._connection.close()
            if self._lock is not None:
                self._lock.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError, sqlite3.IntegrityError:
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise StorageError(f"cannot use the profile: {reason}", self.directory) from None
