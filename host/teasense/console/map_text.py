"""Draws a map as two character grids: each unit's context, and its win count."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from string import ascii_lowercase

from teasense.api.results import MapView
from teasense.console.base import Lines
from teasense.core.labels import UNKNOWN

COLOURS = ("32", "36", "33", "35", "34", "31")  # SGR codes that every colour terminal has
DIM, REVERSED = "2", "7"
EMPTY, UNNAMED, OTHER, LATEST = ".", "?", "*", "@"
LEVEL_COUNT = 9
GRID_GAP = "    "

Cell = tuple[str, str]  # SGR code, character


def draw_maps(maps: Sequence[MapView], contexts: Sequence[str], width: int) -> Lines:
    symbols = _assign_symbols(contexts)
    for view in maps:
        yield f"{view['name']} ({view['rows']} x {view['columns']})"
        left, right = _build_context_cells(view, symbols), _build_win_cells(view, symbols)
        yield from _layout_grids(left, right, view["columns"], width)
        yield ""
    if symbols:
        yield ", ".join(f"{letter.upper()}={name}" for name, (_, letter) in symbols.items())
    yield (
        f"Letters: a capital is anchored by a label, a small one is recognised, {UNNAMED} has no name, "
        f"{EMPTY} is unused. Digits: how often a unit has won, 1 to {LEVEL_COUNT}; {LATEST} won last."
    )


def _assign_symbols(contexts: Sequence[str]) -> dict[str, Cell]:
    """Give each context a colour and a unique letter, from its name if one is unused."""
    symbols, unused = {}, set(ascii_lowercase)
    for index, name in enumerate(contexts):
        letter = next((letter for letter in chain(name.lower(), ascii_lowercase) if letter in unused), OTHER)
        unused.discard(letter)
        symbols[name] = COLOURS[index % len(COLOURS)], letter
    return symbols


def _build_context_cells(view: MapView, symbols: Mapping[str, Cell]) -> list[Cell]:
    cells = []
    for context, has_prototype, wins in zip(view["contexts"], view["anchored"], view["wins"], strict=True):
        if context == UNKNOWN:
            cells.append(("", UNNAMED) if wins else (DIM, EMPTY))
        else:
            colour, letter = symbols[context]
            cells.append((colour, letter.upper() if has_prototype else letter))
    return cells


def _build_win_cells(view: MapView, symbols: Mapping[str, Cell]) -> list[Cell]:
    """Scale win counts logarithmically, or a night's sleep would flatten every other peak."""
    log_maximum = math.log(max(2, *view["wins"]))
    cells = [
        (symbols.get(context, ("", ""))[0], str(1 + round((LEVEL_COUNT - 1) * math.log(wins) / log_maximum)))
        if wins
        else (DIM, EMPTY)
        for context, wins in zip(view["contexts"], view["wins"], strict=True)
    ]
    if view["latest"] is not None:
        cells[view["latest"]] = REVERSED, LATEST
    return cells


def _layout_grids(left: list[Cell], right: list[Cell], columns: int, width: int) -> Lines:
    """Lay the grids out side by side if they fit in `width`, or else stacked and split into strips."""

    def space_cells(cells: list[Cell]) -> list[Cell]:
        return [part for cell in cells for part in (("", " "), cell)]

    offsets = range(0, len(left), columns)
    if 4 * columns + len(GRID_GAP) <= width:
        for offset in offsets:
            units = slice(offset, offset + columns)
            yield [*space_cells(left[units]), ("", GRID_GAP), *space_cells(right[units])]
        return
    strip_width = width // 2
    for cells in (left, right):
        for start in range(0, columns, strip_width):
            stop = min(start + strip_width, columns)
            yield from (space_cells(cells[offset + start : offset + stop]) for offset in offsets)
            yield ""
