"""The intervals and timeouts of the daemon and its sources."""

from dataclasses import dataclass

from teasense.protocol.link import KEEP_ALIVE_S
from teasense.transport.serial_port import PORT_WAIT_S, READ_TIMEOUT_S


@dataclass(frozen=True)
class DaemonTiming:
    profile_lock_timeout_s: float = 2.0  # Enough for a command to finish, and short before an error.
    save_interval_s: float = 30.0  # Half of what a crash may lose, and few enough writes for an SD card.
    save_delay_s: float = 2.0  # A save waits this long for a decision, which leaves it an idle second.
    priority_before_s: float = 0.06  # Calls pause this long before a decision, so that active ones finish.
    priority_after_s: float = 0.15  # A window may close one frame later than the previous one.
    reconnect_interval_s: float = 0.25  # Imperceptible, and a failed open is cheap.
    port_search_interval_s: float = 2.0  # Listing the ports takes milliseconds on a Raspberry Pi.
    lease_duration_s: float = 5.0  # Five renewals, so that a busy borrower's lease does not expire.
    max_buffer_s: float = 1.5  # Longer than a window, so that it applies only if `due` is far ahead.
    keep_alive_s: float = KEEP_ALIVE_S
    port_wait_s: float = PORT_WAIT_S
    read_timeout_s: float = READ_TIMEOUT_S
