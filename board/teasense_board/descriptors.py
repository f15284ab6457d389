"""The cue descriptor table: each cue's name, slot and encoding, for both the firmware and the host.

A descriptor is `(kind, root, power, fraction_bits)`. The vector stores the cue's `root`th root in steps of
`scale**power / 2**fraction_bits`, where `scale` is the channel's. A `power` of 0 marks a ratio, whose zero is
at RATIO_ZERO. A cue's constant is its slot within its group, and so indexes that group's list.

The vector has CHANNEL_CUES for each channel. Then, for each body: PAIR_CUES for each pair of axes, TILT for
three axes, TRIAD_CUES for each triad, and CROSS_CUES if there are two triads. Last come AXIS_CUES for each
axis of each body that has one triad.
"""

ROOT_BITS = 5  # The finest step that the logarithms' precision resolves.
BRIGHTNESS_BITS = 8
ECHO_LAG, LEAD_LAGS, AXIS_ECHO_LAGS = 4, (1, 4), (2, 8)  # In bins of 40 ms.


def describe_ratio(kind: str, lag: int = 0) -> tuple[str, int, float, int]:
    """Return the descriptor of a ratio. A `lag`, in bins, becomes the suffix of its name."""
    return f"{kind}_{40 * lag}ms" if lag else kind, 1, 0.0, 8


def describe_lead(lag: int) -> tuple[str, int, float, int]:
    return describe_ratio("lead", lag)


def _add_cue(group: list[tuple[str, int, float, int]], descriptor: tuple[str, int, float, int]) -> int:
    group.append(descriptor)
    return len(group) - 1


CHANNEL_CUES: list[tuple[str, int, float, int]] = []
MEAN = _add_cue(CHANNEL_CUES, ("mean", 1, 1, 0))
BRIGHTNESS = _add_cue(CHANNEL_CUES, ("brightness", 4, 0.25, BRIGHTNESS_BITS))
VARIANCE = _add_cue(CHANNEL_CUES, ("variance", 4, 0.5, ROOT_BITS))
ROUGHNESS = _add_cue(CHANNEL_CUES, ("roughness", 2, 0.5, ROOT_BITS))
SKEW = _add_cue(CHANNEL_CUES, describe_ratio("skew"))
ECHO = _add_cue(CHANNEL_CUES, describe_ratio("echo", ECHO_LAG))
CHANNEL_CUE_COUNT = len(CHANNEL_CUES)

PAIR_CUES = [describe_lead(lag) for lag in LEAD_LAGS]
AXIS_CUES = [describe_ratio("echo", lag) for lag in AXIS_ECHO_LAGS]
TILT = describe_ratio("tilt")

# The host's kernel (csrc/cues.c) writes these two groups in the same order.
TRIAD_CUES: list[tuple[str, int, float, int]] = []
ENERGY = _add_cue(TRIAD_CUES, ("energy", 4, 0.5, ROOT_BITS))
UPRIGHT_ENERGY = _add_cue(TRIAD_CUES, ("upright_energy", 4, 0.5, ROOT_BITS))
UPRIGHT_SHARE = _add_cue(TRIAD_CUES, describe_ratio("upright_share"))
UPRIGHT_ECHO_40 = _add_cue(TRIAD_CUES, describe_ratio("upright_echo", 1))
UPRIGHT_ECHO_160 = _add_cue(TRIAD_CUES, describe_ratio("upright_echo", 4))
ECHO_480 = _add_cue(TRIAD_CUES, describe_ratio("echo", 12))
UPRIGHT_SKEW = _add_cue(TRIAD_CUES, describe_ratio("upright_skew"))
TRIAD_CUE_COUNT = len(TRIAD_CUES)

CROSS_CUES: list[tuple[str, int, float, int]] = []
SWAY_80 = _add_cue(CROSS_CUES, describe_ratio("sway", 2))
SWAY_120 = _add_cue(CROSS_CUES, describe_ratio("sway", 3))
TWIST = _add_cue(CROSS_CUES, describe_ratio("twist", 4))


def count_body_cues(axis_count: int) -> int:
    count = len(PAIR_CUES) * axis_count * (axis_count - 1) // 2 + 3 + axis_count // 3 * TRIAD_CUE_COUNT
    return count + len(CROSS_CUES) * (axis_count == 6)
