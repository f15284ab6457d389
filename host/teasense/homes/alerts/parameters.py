"""The constants that several rules share, and those that `tools.quality.alerts` cross-validates."""

from dataclasses import dataclass

LEARNING_DAYS = 6  # Days with events before learned limits apply. The first is usually partial.
HISTORY_DAYS = 56  # Eight samples of each weekday, and short enough to follow the seasons.
MAX_HISTORY_ROWS = 1500  # Bounds memory and the stored state, whatever the event rate.
NEVER = -1e12  # A time before any event. JSON cannot represent an infinity.


@dataclass(frozen=True)
class AlertParameters:
    """A pause's limit is `silence_margin` times a weighted upper quantile of the earlier pauses."""

    silence_margin: float = 1.1
    sleep_margin: float = 1.0  # Added for the part of the quantile above SLEEP_PAUSE_S.
    min_silence_s: float = 9900.0  # The lowest limit outside a bathroom.
    min_bathroom_silence_s: float = 9000.0  # Lower where all earlier pauses in the bathroom were short.
    time_bandwidth_s: float = 5400.0  # Of the Gaussian kernel over the time of day at which pauses start.
    same_room_weight: float = 0.6  # Of a pause after another event in the same room. The same event has 1.
    other_room_weight: float = 0.15
    tail_weight_per_week: float = 0.3  # The total weight of the pauses above the quantile.
