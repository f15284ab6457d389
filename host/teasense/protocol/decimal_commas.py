"""Decides whether `21,5` in a sketch's lines is one value or two."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

_POINT_HINT = re.compile(r"\d\.\d|\d,-?\d++,-?\d|\d,-|\b0\d++,\d")
_PAIR = re.compile(
    r"(?:\b(?P<name>[^\W\d]\w{0,63}+)(?: ?[(\[][^()\[\]]{1,16}+[)\]])?+[ \t\"':=]++[-+]?+)?"
    r"(?<![0-9])(?P<whole>[0-9]{1,18}+),(?P<fraction>[0-9]{1,18}+)"
)
_SCALAR_NAME = re.compile(  # Neither a plural, nor two quantities.
    r"(?i)(?!.*(?:temp.*hum|hum.*temp|s$))(?:temp|hum|pressure|volt|batt|curr|dist|alt|weight|speed).*|t|rh"
)
_PAIR_NAME = re.compile(r"(?i).*(?:xy|joy|stick|pos|coord|touch|point|cursor|mouse).*")
_MAX_POINT_SHARE = 0.1  # Of the lines. Those are a banner or damage.
_MIN_PADDED_SHARE = 0.02  # A tenth of all fractions with two digits begin with a zero.
_MIN_UNPADDED_COUNT = 40  # Of distinct fractions: 1.5% of such sets have none that begins with a zero.
_MIN_CARRY_COUNT = 3
_MIN_FRACTION_RANGE = 0.4  # A signal that crosses whole numbers has fractions on both sides of them.
_CERTAIN, _LIKELY = 4, 1


def has_decimal_commas(lines: Sequence[str], unit_pattern: str) -> bool:
    """Weigh the evidence of each position in `lines` at which a comma has digits on both sides."""
    lines = [line for line in lines if re.search(r"\d,\d", line)]
    if sum(map(bool, map(_POINT_HINT.search, lines))) >= _MAX_POINT_SHARE * len(lines):
        return False
    comma_hint = re.compile(rf"\d,\d++(?: ?[;\t] ?-?\d++,\d| ?(?:{unit_pattern})(?![\w:=]))")
    if 2 * sum(map(bool, map(comma_hint.search, lines))) > len(lines):
        return True
    pairs: dict[tuple[int, str], list[tuple[str, str]]] = defaultdict(list)
    for line in lines:
        for index, match in enumerate(_PAIR.finditer(line)):
            pairs[index, match["name"] or ""].append((match["whole"], match["fraction"]))
    return sum(len(p) * _score_pairs(name, p, index > 0) for (index, name), p in pairs.items()) > 0


def _score_pairs(name: str, pairs: Sequence[tuple[str, str]], follows_pair: bool) -> int:
    """Return a positive score if `pairs` are decimals, and a negative one if they are two integers."""
    fraction_texts = [fraction for _, fraction in pairs]
    widths = set(map(len, fraction_texts))
    # An integer is not printed with a leading zero.
    padded_count = sum(len(text) > 1 and text[0] == "0" for text in fraction_texts)
    if padded_count >= max(1 if name else 2, _MIN_PADDED_SHARE * len(pairs)):
        return 2 * _CERTAIN
    # A fraction has a fixed width, or no trailing zero.
    if len(widths) > 1 and sum(len(text) > 1 and text[-1] == "0" for text in fraction_texts) > 1:
        return -_CERTAIN
    if _SCALAR_NAME.fullmatch(name):
        return _CERTAIN
    wholes = np.array([float(whole) for whole, _ in pairs])
    fractions = np.array([float(f"0.{text}") for text in fraction_texts])
    whole_steps = np.diff(wholes)
    if (is_carry := whole_steps != 0).sum() >= _MIN_CARRY_COUNT:
        if np.ptp(fractions) < _MIN_FRACTION_RANGE:
            return -_CERTAIN
        if np.abs(whole_steps + np.diff(fractions))[is_carry].mean() < 0.5:  # As from 21,9 to 22,1.
            return _CERTAIN
    if _PAIR_NAME.fullmatch(name) or len({t for t in fraction_texts if len(t) > 1}) >= _MIN_UNPADDED_COUNT:
        return -_CERTAIN
    if max(widths) in (3, 4) and wholes.max() >= 10:  # Two readings of an ADC.
        return -_LIKELY
    # A name stands for one value, and a line has one kind of separator.
    return _LIKELY if name or follows_pair else 0
