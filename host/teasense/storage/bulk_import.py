"""One transaction for a whole recording."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from teasense.storage import Profile, StorageError


@contextmanager
def begin_bulk_transaction(profile: Profile) -> Iterator[None]:
    """Run the body atomically and durably, as `Database.transaction` does.

    The write-ahead log writes every page twice, so that readers can continue. A profile without recordings
    has nothing to read, so it takes a rollback journal, which writes new pages once.
    """
    database = profile.database
    is_stored = database.directory is not None
    # Each nested transaction journals the evicted pages that it reuses, by default in a temporary file.
    database.execute(f"PRAGMA temp_store = {'MEMORY' if is_stored else 'DEFAULT'}")
    if is_empty := is_stored and profile.recordings.latest is None:
        # A commit syncs the truncation of the journal. With DELETE, it would not sync the directory.
        with suppress(StorageError):  # Another connection is open, and the mode stays.
            database.fetch_rows("PRAGMA journal_mode = TRUNCATE")
    try:
        with database.transaction():
            yield
    finally:
        database.execute("PRAGMA temp_store = DEFAULT")  # VACUUM copies the whole profile.
        if is_empty:
            with suppress(StorageError):  # The next writer sets the mode too.
                database.fetch_rows("PRAGMA journal_mode = WAL")
