"""Token-level mutations. Byte-level mutations rarely turn 0.5 into 1e308 or null."""

import re
from collections.abc import Callable
from random import Random

EDGE_NUMBERS = (
    *(b"0", b"-1", b"1", b"2", b"0.5", b"-0.0", b"00", b"13", b"24", b"60", b"255", b"65536", b"9999"),
    *(b"2147483648", b"9223372036854775808", b"9" * 400, b"1e-320", b"1e-30", b"1e-9", b"1e9", b"1e15"),
    *(b"1e19", b"3e38", b"1e308", b"-1e308", b"1e999", b"NaN", b"Infinity", b"-Infinity", b"nan", b"inf"),
)
EDGE_VALUES = (
    *(b"", b'""', b"null", b"true", b"[]", b"{}", b"[[]]", b"[0]", b'"x"', b'"=x"', b'"\\ud800"'),
    *(b'"\\u0000"', b"\0", b"\xff", b'"', b" ", b"x" * 300, *(c.encode() for c in "²٣İß\xa0\u2028\ufeff")),
)
# Little-endian hex: the 16-bit limits, then NaN, infinity and the maximum of float32 and float64.
EDGE_WORDS = ("0000", "ffff", "0080", "0000c07f", "0000807f", "ffff7f7f", "f87f", "f07f", "ef7f", "efff")
_NUMBER_PATTERN = re.compile(rb"-?\d+(?:\.\d+)?(?:e-?\d+)?")
_VALUE_PATTERN = re.compile(rb'"[^"\n]*"|\[[^][]*\]|\{[^{}]*\}|[\w.]+')
_LINE_PATTERN = re.compile(rb".*\n")


def mutate_input(data: bytes, random: Random) -> bytes:
    for _ in range(random.choice((1, 1, 1, 2, 4))):
        data = random.choice(_MUTATIONS)(data, random)
    return data


def _replace_random_match(
    pattern: re.Pattern[bytes], data: bytes, random: Random, get_replacement: Callable[[bytes], bytes]
) -> bytes:
    match = pattern.search(data, random.randint(0, len(data))) or pattern.search(data)
    return data[: match.start()] + get_replacement(match[0]) + data[match.end() :] if match else data


def _replace_number(data: bytes, random: Random) -> bytes:
    return _replace_random_match(_NUMBER_PATTERN, data, random, lambda _: random.choice(EDGE_NUMBERS))


def _replace_value(data: bytes, random: Random) -> bytes:
    return _replace_random_match(
        _VALUE_PATTERN, data, random, lambda _: random.choice(EDGE_VALUES + EDGE_NUMBERS)
    )


def _delete_or_repeat_line(data: bytes, random: Random) -> bytes:
    return _replace_random_match(_LINE_PATTERN, data, random, lambda line: line * random.choice((0, 2, 3)))


def _overwrite_word(data: bytes, random: Random) -> bytes:
    word, offset = bytes.fromhex(random.choice(EDGE_WORDS)), random.randint(0, len(data))
    return data[:offset] + word + data[offset + len(word) :]


def _delete_bytes(data: bytes, random: Random) -> bytes:
    offset = random.randint(0, len(data))
    return data[:offset] + data[offset + random.choice((1, 10, len(data))) :]


_MUTATIONS = (
    _replace_number,
    _replace_number,
    _replace_number,
    _replace_value,
    _replace_value,
    _delete_or_repeat_line,
    _overwrite_word,
    _overwrite_word,
    _delete_bytes,
)
