"""The detector's state, and its versioned JSON encoding."""

__lazy_modules__ = ["msgspec"]

from dataclasses import dataclass, field
from typing import Any

import msgspec

from teasense.core.errors import TeasenseError
from teasense.homes.alerts.alert import Alert
from teasense.homes.alerts.history import History
from teasense.homes.alerts.night import NightRule
from teasense.homes.alerts.parameters import NEVER
from teasense.homes.alerts.presence import PresenceTracker
from teasense.homes.alerts.quiet_sensors import QuietSensorRule
from teasense.homes.alerts.silence import SilenceRule
from teasense.homes.alerts.state_validation import validate_state
from teasense.homes.alerts.stays import StayRule

FORMAT_VERSION = 1


class NewerStateError(TeasenseError):
    """The stored version is above FORMAT_VERSION."""


@dataclass
class DetectorState:
    """The field names here and in the rules are part of the stored format."""

    version: int = FORMAT_VERSION
    time: float = NEVER  # Alerts are evaluated up to it.
    is_in_outage: bool = False
    rooms: dict[str, str] = field(default_factory=dict)  # See `SensorTable`.
    active: list[Alert] = field(default_factory=list)
    presence: PresenceTracker = field(default_factory=PresenceTracker)
    silence: SilenceRule = field(default_factory=SilenceRule)
    night: NightRule = field(default_factory=NightRule)
    stays: StayRule = field(default_factory=StayRule)
    quiet_sensors: QuietSensorRule = field(default_factory=QuietSensorRule)

    def to_json(self) -> Any:
        return msgspec.to_builtins(
            self, str_keys=True, enc_hook=lambda table: table.rows.astype(int).tolist()
        )

    @classmethod
    def from_json(cls, stored: Any) -> DetectorState:
        """Raise NewerStateError if `stored` is of a newer version, and ValueError if it is damaged."""
        version = stored.get("version") if isinstance(stored, dict) else None
        if not isinstance(version, int):
            raise ValueError("version is missing")
        if version > FORMAT_VERSION:
            raise NewerStateError("the alerts' state was stored by a newer teasense: upgrade to read it")
        try:
            state = msgspec.convert(stored, cls, str_keys=True, dec_hook=lambda _, rows: History(rows))
        except (msgspec.ValidationError, OverflowError) as error:
            raise ValueError(str(error)) from None
        validate_state(state)
        return state
