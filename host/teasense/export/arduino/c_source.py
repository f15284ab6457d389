r"""Formats values as C source.

>>> print(format_string('a"*/'))
"a\042\052\057"
"""

import re
from collections.abc import Iterable
from itertools import batched

import numpy as np
from numpy.typing import ArrayLike

ITEMS_PER_LINE = 12
_UNSAFE_BYTE = re.compile(rb"[^A-Za-z0-9 _.,()-]")
_INTEGER_SUFFIXES = {"uint32_t": "ul", "uint64_t": "ull"}


def format_string(text: str) -> str:
    """Return a UTF-8 literal. Three-digit octal escapes leave no quote, trigraph or comment delimiter."""
    encoded = text.encode(errors="replace")
    return '"' + _UNSAFE_BYTE.sub(lambda match: b"\\%03o" % match[0][0], encoded).decode() + '"'


def format_number(value: float, c_type: str) -> str:
    """Return the shortest literal that converts to exactly `value` in `c_type`."""
    if c_type not in ("float", "double"):
        return f"{int(value)}{_INTEGER_SUFFIXES.get(c_type, '')}"
    number = np.float32(value) if c_type == "float" else np.float64(value)
    if not np.isfinite(number):
        return "NAN" if np.isnan(number) else "-" * bool(number < 0) + "INFINITY"
    return np.format_float_scientific(number, trim="0") + "f" * (c_type == "float")


def define_macros(c_type: str, **values: float) -> str:
    return "\n".join(f"#define {name} {format_number(value, c_type)}" for name, value in values.items())


def define_initialisers(declaration: str, items: Iterable[str], items_per_line: int = 1) -> str:
    lines = (f"    {', '.join(line)},\n" for line in batched(items, items_per_line, strict=False))
    return f"static const {declaration}[] = {{\n{''.join(lines)}}};"


def define_array(c_type: str, name: str, values: ArrayLike, in_flash: bool = False) -> str:
    """Define a flat array. C has no empty one, so that gets a 0. The kernel cannot read one `in_flash`."""
    items = [format_number(value, c_type) for value in np.ravel(values).tolist() or [0]]
    return define_initialisers(f"{'FLASH ' * in_flash}{c_type} {name}", items, ITEMS_PER_LINE)
