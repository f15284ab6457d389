"""The daemon's state for one live source: its checkpoint in the profile, its health and its status."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from teasense.core.clock import Clock
from teasense.core.errors import TeasenseError
from teasense.core.readings import Channel, Readings
from teasense.core.settings import Settings
from teasense.core.text_format import PREFIX_SEPARATOR
from teasense.cues.dependencies import get_mean_columns
from teasense.daemon.health import SourceHealth
from teasense.daemon.mixed_recording import HomeRecording, find_home_recording
from teasense.daemon.mixer import MixedSource
from teasense.daemon.source_prefixes import assign_prefixes, store_prefix
from teasense.protocol.link import LOST_FRAMES
from teasense.recognition.recogniser import Recogniser
from teasense.sources.arguments import SourceIdentity
from teasense.sources.base import Checkpoint, LiveSource
from teasense.storage import Profile
from teasense.storage.model_schema import validate_model

LATE_ROWS = "readings that arrived too late to be merged"
_SUMMED_KEYS = "reconnections", "damaged_frames", "gaps", "gap_s"


def load_model_rooms(profile: Profile) -> dict[str, str]:
    """Return the stored model's rooms. It has a replay's only until a recording ends without any event."""
    with suppress(TeasenseError, LookupError, TypeError, ValueError):  # The model is absent or damaged.
        validate_model(model := profile.load_model())
        return {channel["name"]: channel["room"] for channel in model["intake"]["channels"]}
    return {}


def open_sources(
    sources: Sequence[LiveSource],
    identities: Sequence[SourceIdentity],
    recogniser: Recogniser,
    settings: Settings | None = None,
) -> list[SourceState]:
    prefixes, is_mixed = assign_prefixes(recogniser.profile, identities), len(sources) > 1
    home_recording = find_home_recording(recogniser.profile) if is_mixed else None
    return [
        SourceState(source, recogniser, settings, identity, prefix, is_mixed, home_recording)
        for source, identity, prefix in zip(sources, identities, prefixes, strict=True)
    ]


def combine_statuses(statuses: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the totals of the sources' `get_status` results, with each under `sources` by name."""
    items = list(statuses.values())
    faults = [f"{name}: {item['source_fault']}" for name, item in statuses.items() if item["source_fault"]]
    return {key: sum(item[key] for item in items) for key in _SUMMED_KEYS} | {
        "connected": any(item["connected"] for item in items),
        "source": ", ".join(item["source"] or name for name, item in statuses.items()),
        "source_fault": "; ".join(faults) or None,
        "skipped": dict(sum((Counter(item["skipped"]) for item in items), Counter())),
        "rates_hz": {name: rate_hz for item in items for name, rate_hz in item["rates_hz"].items()},
        "excluded": {reason: names for item in items for reason, names in item["excluded"].items()},
        "sources": statuses,
    }


class SourceState:
    """Opens `source` at its stored checkpoint.

    Args:
        settings: Those about to replace the profile's.
        identity: Is stored with `prefix` once the profile accepts the source.
        prefix: Of the source's channel names, without the separator.
        is_mixed: Whether there are other sources. A home then resumes at the end of `home_recording`.
    """

    def __init__(
        self,
        source: LiveSource,
        recogniser: Recogniser,
        settings: Settings | None = None,
        identity: SourceIdentity | None = None,
        prefix: str = "",
        is_mixed: bool = False,
        home_recording: HomeRecording | None = None,
    ) -> None:
        self.source, self.prefix, self._recogniser, self._identity = source, prefix, recogniser, identity
        self.health = SourceHealth()
        kind = identity.kind if identity else ""
        self.is_board = kind == "board"
        self.mixing = MixedSource(has_own_clock=kind == "phone", is_home=kind == "home")
        self.channels: tuple[Channel, ...] | None = None  # of the latest accepted readings
        self.checked_channels: tuple[Channel, ...] | None = None  # of the latest readings
        self.rejection: TeasenseError | None = None  # of the latest readings
        self.fatal_error: TeasenseError | None = None  # after which a mix no longer polls it
        self._prefixed: tuple[tuple[Channel, ...], tuple[Channel, ...]] = (), ()  # before and after
        profile, clock, end_time = recogniser.profile, recogniser.clock, self._get_end_time()
        if is_mixed and self.mixing.is_home:
            clock = home_recording.recording.clock if home_recording else Clock()
            end_time = home_recording.end_time if home_recording else None
        values = {
            key: profile.database.get_metadata(self._qualify_key(key)) for key in source.checkpoint_keys
        }
        checkpoint = Checkpoint(
            {key: value for key, value in values.items() if value is not None},
            clock,
            end_time,
            settings or recogniser.learner.settings,
            self._list_own_channels(),
            partial(load_model_rooms, profile),
        )
        self.initial_events = source.open(checkpoint)

    def qualify_name(self, channel_name: str) -> str:
        return self.prefix + PREFIX_SEPARATOR + channel_name if self.prefix else channel_name

    def add_prefix(self, readings: Readings) -> Readings:
        if not self.prefix:
            return readings
        if readings.channels != self._prefixed[0]:
            channels = tuple(replace(c, name=self.qualify_name(c.name)) for c in readings.channels)
            self._prefixed = readings.channels, channels
        return replace(readings, channels=self._prefixed[1])

    @property
    def is_accepted(self) -> bool:
        return self.channels is not None and not self.rejection

    @property
    def is_home(self) -> bool:
        """Whether the accepted channels all report events. A home may have only numeric sensors."""
        return self.channels is not None and not any(channel.rate_hz for channel in self.channels)

    @property
    def is_connected(self) -> bool:
        has_error = self.rejection or self.fatal_error
        return self.health.is_receiving and not has_error and self.source.get_status().is_connected

    def save_checkpoint(self, home_end_time: float | None = None) -> None:
        """A source that the profile has not accepted leaves nothing in it."""
        if self.is_accepted and self._identity:
            store_prefix(self._recogniser.profile, self._identity, self.prefix)
            self._identity = None
        end_time = home_end_time if home_end_time and self.mixing.is_home else self._get_end_time()
        if self.is_accepted and (values := self.source.get_checkpoint(end_time)):
            database = self._recogniser.profile.database
            with database.transaction():
                for key, value in values.items():
                    if database.get_metadata(stored_key := self._qualify_key(key)) != value:
                        database.set_metadata(stored_key, value)

    def get_status(self) -> dict[str, Any]:
        status, late_count = self.source.get_status(), self.mixing.late_row_count
        error = self.fatal_error or self.rejection
        return {
            "connected": self.is_connected,
            "source": status.location,
            "source_fault": str(error) if error else status.error,
            "prefix": self.prefix,
            "reconnections": status.reconnection_count,
            "damaged_frames": status.skipped_counts.get(LOST_FRAMES, 0),
            "skipped": {**status.skipped_counts, **({LATE_ROWS: late_count} if late_count else {})},
            "excluded": status.excluded,
        } | self.health.get_status(self._recogniser.learner.settings)

    def _qualify_key(self, key: str) -> str:
        return f"{key}:{self.prefix}" if self.prefix else key

    def _list_own_channels(self) -> list[str]:
        """Return the profile's channels that this source may have delivered, without their prefix."""
        sampled = get_mean_columns(self._recogniser.learner.cues) if self.mixing.is_home else {}
        names = (name for name, _ in self._recogniser.profile.load_channels() if name not in sampled)
        parts = (name.rpartition(PREFIX_SEPARATOR) for name in names)
        return [name for prefix, _, name in parts if prefix == self.prefix]

    def _get_end_time(self) -> float | None:
        return self._recogniser.latest_time if self._recogniser.profile.recordings.latest else None
