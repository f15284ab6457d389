"""Text for a terminal: safe to print, and measured in columns, of which a wide character takes two."""

__lazy_modules__ = ["wcwidth"]  # It takes longer to load than a whole command does to run.

import textwrap
from collections.abc import Iterator, Sequence
from datetime import date

import wcwidth

from teasense.api.results import SpanView
from teasense.core.text_format import escape_controls

# A string is wrapped to the screen. A list of (SGR colour code or "", text) is printed as it is.
Line = str | list[tuple[str, str]]

GUTTER = "  "


def render_line(line: Line, width: int, colour: bool) -> list[str]:
    if isinstance(line, str):
        return _wrap_text(escape_controls(line), width)
    parts = ((code, escape_controls(text)) for code, text in line)
    return ["".join(f"\x1b[{code}m{text}\x1b[0m" if colour and code else text for code, text in parts)]


def format_table(
    rows: Sequence[Sequence[str]], width: int, right_aligned: Sequence[int] = ()
) -> Iterator[Line]:
    """Fit `rows` into `width` by wrapping the widest columns. `right_aligned` holds column indices."""
    rows = [[escape_controls(cell) for cell in row] for row in rows]
    widths = [max(map(_measure_width, column)) for column in zip(*rows, strict=True)]
    while sum(widths) + len(GUTTER) * (len(widths) - 1) > width and max(widths) > 2:
        widths[widths.index(max(widths))] -= 1
    for row in rows:
        cells = [_wrap_text(cell, cell_width) for cell, cell_width in zip(row, widths, strict=True)]
        for line_index in range(max(map(len, cells))):
            padded = (
                _pad_text("".join(cell[line_index : line_index + 1]), cell_width, column in right_aligned)
                for column, (cell, cell_width) in enumerate(zip(cells, widths, strict=True))
            )
            yield [("", GUTTER.join(padded).rstrip())]


def format_time(text: str) -> str:
    """Shorten a formatted time to whole seconds, in a form that `label` accepts. Omit today's date."""
    day, separator, time = text.partition("T")
    if not separator:
        return f"{float(text):.1f}".removesuffix(".0")
    return time[:8] if day == date.today().isoformat() else f"{day} {time[:8]}"


def format_span(times: SpanView) -> str:
    start, end = format_time(times["start"]), format_time(times["end"])
    same_day = " " in start and start[:10] == end[:10]
    return f"{start} to {end[11:] if same_day else end}"


def _measure_width(text: str) -> int:
    return len(text) if text.isascii() else wcwidth.width(text)


def _pad_text(text: str, width: int, right_aligned: bool) -> str:
    padding = " " * (width - _measure_width(text))
    return padding + text if right_aligned else text + padding


def _wrap_text(text: str, width: int) -> list[str]:
    if _measure_width(text) <= width:
        return [text]
    wrap = textwrap.wrap if text.isascii() else wcwidth.wrap
    return wrap(text, width, break_on_hyphens=False) or [""]
