"""Fixed-point arithmetic in 32-bit integers, for the cues and the recogniser.

A magnitude is stored as its logarithm, which makes roots, ratios and powers cheap at any scale. A signal is
stored as a vector of norm 2**14, so that no sum of products exceeds 2**28. A vector is `size` elements of the
`scratch` buffer. Buffers hold negative values, which viper reads correctly only on 32-bit boards.
"""

import sys

if sys.implementation.name != "micropython":
    from teasense_board.cpython import const, micropython, ptr32

OCTAVE = const(32768)  # The logarithm of 2.
LOG_OF_ZERO = const(-8388608)  # -256 octaves: its fourth root still rounds to 0.
RATIO_ZERO = const(512)  # Lagged correlations reach almost -2.
RATIO_ONE = const(256)


@micropython.viper
def log2(value: int) -> int:
    if value <= 0:
        return LOG_OF_ZERO
    octaves = 30
    while value < 0x800000:
        value <<= 7
        octaves -= 7
    while not value >> 30:
        value <<= 1
        octaves -= 1
    fraction = (((value >> 14) + 1) >> 1) - 32768
    # A minimax polynomial for log2(1 + f).
    value = 13684 + (((((1520 * fraction) >> 15) - 6431) * fraction) >> 15)
    value = 47251 + (((((value * fraction) >> 15) - 23253) * fraction) >> 15)
    return (octaves << 15) + ((value * fraction + 16384) >> 15)


@micropython.viper
def exp2(log: int) -> int:
    """Return 2**(log / OCTAVE), rounded to an integer. `log` must be under 29 octaves."""
    fraction = log & 32767
    # A minimax polynomial for 2**f.
    value = 22711 + (((7906 + (((1712 + ((440 * fraction) >> 15)) * fraction) >> 15)) * fraction) >> 15)
    shift = 28 - (log >> 15)
    if shift > 29:
        return 0
    return (((((value * fraction) >> 1) + (1 << 29)) >> shift) + 1) >> 1


@micropython.viper
def normalise(scratch: ptr32, start: int, size: int) -> int:
    """Scale a vector of up to 2048 elements to norm 2**14. Return the log of its previous sum of squares."""
    end = start + size
    magnitude_bits = 0
    for index in range(start, end):
        value = scratch[index]
        magnitude_bits |= value if value > 0 else 0 - value
    if not magnitude_bits:
        return LOG_OF_ZERO
    shift = 0
    while magnitude_bits < 1 << 29:
        magnitude_bits <<= 1
        shift += 1
    high_sum = 0
    low_sum = 0
    for index in range(start, end):
        value = ((scratch[index] << shift) + 16384) >> 15
        scratch[index] = value
        value *= value
        high_sum += value >> 11
        low_sum += value & 2047
    log = int(log2(high_sum + (low_sum >> 11))) + 11 * OCTAVE
    factor = int(exp2(30 * OCTAVE - (log >> 1)))
    while start < end:
        scratch[start] = (scratch[start] * factor + 32768) >> 16
        start += 1
    return log + (30 - 2 * shift) * OCTAVE


@micropython.viper
def correlate(scratch: ptr32, first: int, second: int, size: int, lag: int) -> int:
    """Return, as a ratio, a normalised vector's autocorrelation, or the lead of one vector over another."""
    total = 0
    end = first + size - lag
    is_autocorrelation = first == second
    while first < end:
        total += scratch[first + lag] * scratch[second]
        if not is_autocorrelation:
            total -= scratch[second + lag] * scratch[first]
        first += 1
        second += 1
    total >>= 12 if is_autocorrelation else 13
    return RATIO_ZERO + ((total * size // (size - lag) + 128) >> 8)


@micropython.viper
def compute_skew(scratch: ptr32, start: int, size: int) -> int:
    """Return a normalised vector's skewness s, compressed to s / (|s| + 1), as a ratio."""
    cube_sum = 0
    end = start + size
    while start < end:
        value = scratch[start]
        square = value * value
        cube_sum += (square >> 12) * value + (((square & 4095) * value) >> 12)
        start += 1
    unit_skew = int(exp2(26 * OCTAVE - (int(log2(size)) >> 1))) >> 6
    cube_sum >>= 10
    return RATIO_ZERO + (
        ((cube_sum << 9) // (unit_skew + (cube_sum if cube_sum > 0 else 0 - cube_sum)) + 1) >> 1
    )
