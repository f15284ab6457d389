"""The commands that export and erase data."""

import os
from collections.abc import Iterator
from pathlib import Path

from teasense.console.base import Call, Lines, Session, UsageError, Words, define_command, join_words
from teasense.console.label_commands import format_result
from teasense.core.errors import TeasenseError
from teasense.core.file_permissions import open_owner_only

TABLE_NAMES = ("timeline", "labels")


@define_command(
    "export TABLE [FILE]",
    "The timeline or the labels, as CSV",
    "export timeline\tprints each run of one context",
    "export labels labels.csv\twrites a new file; not over a serial line",
    keywords=TABLE_NAMES,
)
def export_table(session: Session, words: Words) -> Lines:
    if not words or words[0].keyword not in TABLE_NAMES:
        raise UsageError("the tables are timeline and labels")
    pages = fetch_csv_pages(session.call, words[0].keyword)
    if len(words) == 1:
        yield from ([("", row)] for page in pages for row in page.splitlines())
    elif not session.writes_files:
        raise TeasenseError("this console writes no files: leave the name out, and log what it prints")
    else:
        path_words = words[2:] if words[1].keyword in ("to", ">") else words[1:]
        path = Path(os.path.expanduser(join_words(path_words)))
        _write_new_file(path, pages)
        yield f"wrote the {words[0].keyword} to {path.absolute()}"


@define_command("purge [all]", "Erase past readings; with `all`, the timeline too", keywords=["all"])
def purge_history(session: Session, words: Words) -> Lines:
    if [word.keyword for word in words] not in ([], ["history"], ["all"]):
        raise UsageError(f"{join_words(words)!r} cannot be purged")
    include_timeline = bool(words) and words[0].keyword == "all"

    def handle_reply(reply: str) -> Lines:
        if reply.casefold() == "yes":
            yield from format_result(session.call("purge", {"timeline": include_timeline}))
        elif reply.casefold() in ("no", "n", ""):
            yield "Nothing was done."
        else:
            raise TeasenseError("that was not yes, so nothing was done")

    session.pending_prompt = ("yes or no? ", handle_reply)
    yield (
        f"This erases for good the history of readings{', the timeline' * include_timeline} and forgotten "
        "contexts. Past moments can then no longer be named, nor changes undone. Contexts and labels stay"
        f"{'' if include_timeline else ', as does the timeline (`purge all` erases it too)'}. "
        "Type yes to go ahead."
    )


def fetch_csv_pages(call: Call, table_name: str) -> Iterator[str]:
    page = None
    while True:
        result = call("export", {"what": table_name, "page": page})
        yield result["csv"]
        if (page := result["next"]) is None:
            return


def _write_new_file(path: Path, pages: Iterator[str]) -> None:
    """Create `path` with owner-only permissions, like the profile. Remove it if writing fails."""
    try:
        file = open(path, "x", encoding="utf-8", newline="", opener=open_owner_only)  # noqa: SIM115
        try:
            with file:
                file.writelines(pages)
        except BaseException:
            path.unlink()
            raise
    except FileExistsError:
        raise TeasenseError("exists already, and is never overwritten: choose another name", path) from None
    except (OSError, ValueError) as error:
        raise TeasenseError(getattr(error, "strerror", None) or str(error), path) from None
