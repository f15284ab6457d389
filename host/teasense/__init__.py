"""teasense makes cheap sensors aware of what is going on."""

# The public names load on first use, so that the command starts quickly.
__lazy_modules__ = [
    "teasense.core.clock",
    "teasense.core.decisions",
    "teasense.core.errors",
    "teasense.core.labels",
    "teasense.core.readings",
    "teasense.formats.label_file",
    "teasense.formats.registry",
    "teasense.homes.discovery",
    "teasense.homes.event_log",
    "teasense.homes.routine",
    "teasense.homes.tracker",
    "teasense.learning.som",
    "teasense.recognition.clip_estimator",
    "teasense.recognition.recogniser",
    "teasense.recognition.replay",
    "teasense.sources.virtual_board",
    "teasense.sources.serial_board",
]

from teasense.core.clock import Clock as Clock
from teasense.core.decisions import Decision as Decision
from teasense.core.decisions import Decisions as Decisions
from teasense.core.errors import TeasenseError as TeasenseError
from teasense.core.labels import Span as Span
from teasense.core.readings import Channel as Channel
from teasense.core.readings import Readings as Readings
from teasense.formats.label_file import read_spans as read_spans
from teasense.formats.registry import open_recording as open_recording
from teasense.homes.discovery import discover as discover
from teasense.homes.event_log import EventLog as EventLog
from teasense.homes.routine import Routine as Routine
from teasense.homes.tracker import RoutineTracker as RoutineTracker
from teasense.learning.som import Som as Som
from teasense.recognition.clip_estimator import ContextClassifier as ContextClassifier
from teasense.recognition.recogniser import Recogniser as Recogniser
from teasense.recognition.replay import replay as replay
from teasense.sources.serial_board import SerialBoard as SerialBoard
from teasense.sources.virtual_board import VirtualBoard as VirtualBoard

__all__ = [name for name in dir() if not name.startswith("_")]
