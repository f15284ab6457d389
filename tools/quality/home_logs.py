"""A home is a directory with events.txt, rooms.csv and diary.csv."""

import csv
from pathlib import Path

from teasense.formats.registry import open_recording
from teasense.homes.event_log import EventLog


def load_event_log(directory: Path) -> EventLog:
    source = open_recording(directory / "events.txt", rooms=directory / "rooms.csv", time_zone="UTC")
    return EventLog.of(source, source.clock)


def read_diary(directory: Path, log: EventLog) -> list[tuple[float, float, str]]:
    """Return (start, end, name in lower case), in seconds on the clock of `log`."""
    _, *rows = csv.reader((directory / "diary.csv").read_text().splitlines())
    return [(log.clock.parse(start), log.clock.parse(end), name.lower()) for start, end, name in rows]
