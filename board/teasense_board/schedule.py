"""Ticks at an exact rate, on a microsecond clock that wraps.

Times are taken modulo 2**30, which is the range of a board's clock and divides that of any other port's.
"""

import sys
from array import array

if sys.implementation.name != "micropython":
    from teasense_board.cpython import Clock, const, micropython, ptr32

_MASK = const(0x3FFFFFFF)
_MAX_LATE_US = const(1 << 28)  # A quarter of the range. Near half of it, the past looks like the future.

# Indices into the state. Viper reads an array several times as fast as an attribute.
_DUE_US = const(0)
_REMAINDER = const(1)  # The fraction of a microsecond that whole periods leave over, times tick_hz.
_PERIOD_US = const(2)
_PERIOD_REMAINDER = const(3)
_MAX_PERIOD_US = const(4)
_TICK_HZ = const(5)


@micropython.viper
def _consume_ticks(state: ptr32, now_us: int) -> int:
    late_us = (now_us - state[_DUE_US]) & _MASK
    if late_us >= _MAX_LATE_US:
        if _MASK - late_us < state[_MAX_PERIOD_US]:
            return 0
        state[_DUE_US] = now_us & _MASK
        state[_REMAINDER] = 0
        late_us = 0
    tick_count = 1 + late_us // state[_MAX_PERIOD_US]
    remainder = state[_REMAINDER] + tick_count * state[_PERIOD_REMAINDER]
    state[_DUE_US] = (state[_DUE_US] + tick_count * state[_PERIOD_US] + remainder // state[_TICK_HZ]) & _MASK
    state[_REMAINDER] = remainder % state[_TICK_HZ]
    return tick_count


@micropython.viper
def _get_wait_us(state: ptr32, now_us: int) -> int:
    wait_us = (state[_DUE_US] - now_us) & _MASK
    return wait_us if wait_us <= state[_MAX_PERIOD_US] else 0


class Schedule:
    """Each deadline follows from the last one, never from the present, so lateness does not add up."""

    def __init__(self, clock: "Clock", tick_hz: int) -> None:
        self._now_us = clock.ticks_us
        period_us, period_remainder = divmod(1_000_000, tick_hz)
        self._state = array(
            "i", (0, 0, period_us, period_remainder, period_us + min(1, period_remainder), tick_hz)
        )
        self.restart()

    def restart(self) -> None:
        self._state[_DUE_US] = self._now_us() & _MASK
        self._state[_REMAINDER] = 0

    @micropython.viper
    def get_wait_us(self) -> int:
        return int(_get_wait_us(self._state, self._now_us()))

    @micropython.viper
    def consume_ticks(self) -> int:
        """Return the number of ticks due since the last call. All but the latest were missed."""
        return int(_consume_ticks(self._state, self._now_us()))
