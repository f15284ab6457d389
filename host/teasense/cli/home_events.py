"""Loads the events of a home's log, for the commands that analyse it whole."""

from dataclasses import replace

from teasense.cli.options import track_progress
from teasense.core.source import Source
from teasense.formats.home_log import HomeLog
from teasense.homes.event_log import EventLog


def load_events(source: Source) -> EventLog:
    events = EventLog.of(track_progress(source, source, "Reading"), source.clock)
    changes = source.availability_changes if isinstance(source, HomeLog) else []
    return replace(events, availability_changes=changes)
