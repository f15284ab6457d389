"""Decides whether a numeric sensor's rise is a use by the resident, and when that use ends."""

from dataclasses import dataclass, field

from teasense.core.clock import DAY_S, HOUR_S

NEVER = -1e18  # A time before all others, which JSON can store.
HISTORY_DAY_COUNT = 28  # Longer than most holidays, during which only automatic appliances run.
THRESHOLD_FRACTION = 0.25  # Of a large rise: a kettle passes on a whole-home meter, and a fridge does not.
EPISODE_GAP_S = 600.0  # A rise this soon after a fall continues the episode, as a thermostat's does.
MAX_EPISODE_S = 1800.0  # Later rises are no evidence that the resident is still there.
COINCIDENCE_S = 300.0  # An onset this soon after a binary sensor's event coincides with movement.
MIN_COINCIDENT_FRACTION = 0.8  # A fridge reaches the share of the day with movement, which sleep limits.
MIN_ONSET_COUNT = 2.5  # Three onsets, after their decay.
ONSET_DECAY = 0.99  # Per onset: a fridge's counts cover several nights.
MAX_UNCONFIRMED_S = HOUR_S  # After a longer silence an onset may be a timer's, which must not end it.


@dataclass
class UsageModel:
    """One sensor's learned threshold, the statistics of its onsets, and its current episode."""

    daily_rises: list[float] = field(default_factory=list)  # The largest of each earlier day.
    threshold_time: float = NEVER  # When the first of them was added.
    onset_count: float = 0.0
    coincident_count: float = 0.0
    first_onset_time: float = NEVER
    episode_start: float = NEVER
    fall_time: float = NEVER
    is_attended: bool = False  # The episode is a use, and the resident has not been seen in another room.
    is_in_use: bool = False

    def add_daily_rise(self, rise: float, min_rise: float, time: float) -> None:
        if rise > min_rise:
            self.threshold_time = self.threshold_time if self.daily_rises else time
            self.daily_rises = [*self.daily_rises, rise][-HISTORY_DAY_COUNT:]

    def compute_threshold(self, min_rise: float) -> float:
        """The largest daily rise is skipped, since it may be a spike."""
        return max(min_rise, THRESHOLD_FRACTION * sorted(self.daily_rises or [0.0])[-2:][0])

    def process_rise(self, time: float, silence_s: float, is_manual: bool) -> None:
        """`silence_s` is the time since a binary sensor's event."""
        if time - self.fall_time > EPISODE_GAP_S:
            self.episode_start = time
            self.is_attended = self._classify_onset(time, silence_s) or is_manual
        self.is_in_use = self.is_attended and time - self.episode_start <= MAX_EPISODE_S

    def process_fall(self, time: float) -> None:
        self.fall_time, self.is_in_use = time, False

    def end_attendance(self) -> None:
        self.is_attended = self.is_in_use = False

    def _classify_onset(self, time: float, silence_s: float) -> bool:
        """Count the onset, and return whether this sensor's onsets follow movement over a day or more."""
        if not self.daily_rises or time < self.threshold_time:
            return False
        if not self.onset_count:
            self.first_onset_time = time
        self.onset_count = ONSET_DECAY * self.onset_count + 1
        self.coincident_count = ONSET_DECAY * self.coincident_count + (silence_s <= COINCIDENCE_S)
        return (
            self.onset_count >= MIN_ONSET_COUNT
            and time - self.first_onset_time >= DAY_S
            and self.coincident_count >= MIN_COINCIDENT_FRACTION * self.onset_count
            and silence_s <= MAX_UNCONFIRMED_S
        )
