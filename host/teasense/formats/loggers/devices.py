"""The headers of particular loggers. Each function returns None for a table in another layout."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median, mode

from teasense.core.clock import EPOCH_RANGE_S, HOUR_S
from teasense.core.errors import TeasenseError
from teasense.formats.csv_recording import CsvRecording
from teasense.formats.loggers.preamble import find_rate, find_start, get_note_lines
from teasense.formats.read_options import ReadOptions
from teasense.formats.tables.datetimes import is_date
from teasense.formats.tables.header import classify_cell, classify_column, find_header
from teasense.formats.tables.roles import COUNTER, TIME
from teasense.formats.tables.stated_header import StatedHeader, StatedTiming
from teasense.formats.tables.table import Row, Table

STATUS = "device status"
_MAX_TITLE_ROWS = 20  # Above a device's header.
# The optional columns of an ActiGraph epoch file, in order, by their bit in `Mode`. The first is axis 1.
_ACTIGRAPH_MODE_COLUMNS = (
    (4, ["axis2"]),
    (8, ["axis3"]),
    (1, ["steps"]),
    (2, ["hr"]),
    (16, ["lux"]),
    (32, [f"inclinometer {state}" for state in ("off", "standing", "sitting", "lying")]),
)
_EMPATICA_COLUMNS = {"bvp": "bvp", "eda": "eda (μS)", "temp": "temp (°C)", "hr": "hr (bpm)"}
_EMPATICA_MAX_RATE_HZ = 64
_EMPATICA_MAX_VALUE = 1e5  # Far above any of its sensors' readings, and far below a start.
_EMPATICA_RATE = re.compile(r"(?:1|4|32|64)[.,]000000")
_EMPATICA_EPOCH = re.compile(r"\d{10}(?:[.,]\d+)?")
_DAMAGED_NUMBER = re.compile(r"[#?].*|(?i:n/?a|nan|null|err(?:or)?)|\d.*[^\d.,].*")
_HOBO_CELL = re.compile(r"(?P<name>[^,(]*)(?:, ?(?P<unit>[^(]*))?(?:\((?P<notes>.*)\))?")
_HOBO_EVENT = re.compile(r"(?i)coupler|host connect|stopped|started|end of file|button|(?:good|bad) batt")
_XSENS_EXCLUDED = {
    "status(?:word)?": STATUS,
    "packetcounter": COUNTER,
    "utc.*|year|month|day|second|sampletimecoarse": TIME,
}
_XSENS_DOT_TICK_S, _XSENS_MT_TICK_S = 1e-6, 1e-4
_XSENS_DOT_MIN_STEP = 4000  # Ticks. A DOT samples at up to 120 Hz, and an MT at 4 Hz or more.
_DATE_PART_RANGES = {
    "year": (2000, 2099),
    "month": (1, 12),
    "day": (1, 31),
    "hour": (0, 23),
    "minute": (0, 59),
}


def open_actigraph(table: Table, options: ReadOptions) -> CsvRecording | None:
    """ActiLife: ten lines of notes between two rules, an optional header, then epochs or raw samples."""
    rules = [i for i, row in enumerate(table.head[:_MAX_TITLE_ROWS]) if row.cells[0].startswith("-----")]
    if len(rules) < 2 or not (rows := table.head[rules[1] + 1 :]):
        return None
    notes = "\n".join(" ".join(row.cells) for row in table.head[: rules[1]])
    if "actigraph" not in notes.lower():
        return None
    hours, minutes, seconds = map(
        int, _search(r"Epoch Period\D*(\d\d?:\d\d:\d\d)", notes, "0:0:0").split(":")
    )
    epoch_s = (hours * 60 + minutes) * 60 + seconds
    rate_hz = 1 / epoch_s if epoch_s else float(_search(r"at (\d+) Hz", notes, "0"))
    start = _search(r"Start Date\W*(\S+)", notes), _search(r"Start Time\W*(\S+(?: [AP]M)?)", notes)
    date_order = {"m": "mdy", "d": "dmy", "y": "ymd"}.get(_search(r"date format (\w)", notes).lower())
    timing = StatedTiming(rate_hz, " ".join(start) if all(start) else "", date_order)
    text_count = min(len(get_note_lines(rows)), len(rows) - 1)
    titles, rows = rows[:text_count], rows[text_count:]
    if titles and sum(map(bool, titles[-1].cells)) >= sum(map(bool, rows[0].cells)):
        return _open_stated(table, options, StatedHeader(rows[0].line, titles[-1].cells), timing)
    names = [f"accelerometer {axis}" for axis in "xyz"]
    if epoch_s:
        mode = int(_search(r"Mode = (\d{1,3})", notes, "0"))
        names = ["axis1", *(name for bit, group in _ACTIGRAPH_MODE_COLUMNS if mode & bit for name in group)]
    cells = rows[0].cells
    names = names if len(names) == sum(map(bool, cells)) else []
    names += [f"column {i + 1}" if cells[i] else "" for i in range(len(names), len(cells))]
    return _open_stated(table, options, StatedHeader(rows[0].line, names), timing)


def open_empatica(table: Table, options: ReadOptions) -> CsvRecording | None:
    """E4: every column has the start in UTC, then the rate, then samples. IBI.csv has no rate."""
    first_rows = table.head[: len(get_note_lines(table.head)) + 3]
    # A start with a damaged cell is among the notes.
    for rows in (first_rows[-3:], first_rows[-4:-1]):
        if len(rows) == 3 and (recording := _open_empatica_rows(table, options, rows)):
            return recording
    return None


def _open_empatica_rows(table: Table, options: ReadOptions, rows: Sequence[Row]) -> CsvRecording | None:
    """`rows` are the starts, the rates and the first samples. One of the first two may be damaged."""
    starts, rates, samples = ([cell for cell in row.cells if cell] for row in rows)
    if any(map(_parse_empatica_start, [*rates, *samples])):
        return None
    parsed_starts = [*map(_parse_empatica_start, starts)]
    start = mode([*filter(None, parsed_starts)] or [""])
    if start and starts[1:] == ["IBI"]:
        header = StatedHeader(rows[1].line, ["time (s)", "ibi (s)"])
        return _open_stated(table, options, header, StatedTiming(start=start))
    rate_hz = mode([r for r in map(_parse_number, rates) if 0 < r <= _EMPATICA_MAX_RATE_HZ] or [0.0])
    has_start = bool(start) and 2 * parsed_starts.count(start) > len(starts)
    is_start_damaged = all(map(_EMPATICA_RATE.fullmatch, rates)) and all(
        # A shifted date is a large number. A column's name starts with a letter.
        bool(start) or _parse_number(cell) > _EMPATICA_MAX_VALUE or _DAMAGED_NUMBER.fullmatch(cell)
        for cell in starts
    )
    if has_start and not rate_hz:
        # Otherwise, it is a plain table below a date.
        if not all(map(_EMPATICA_EPOCH.fullmatch, starts)) or len(starts) != len(samples):
            return None
        if not options.rate_hz:
            message = f"the second row of an Empatica file is its rate, not {rates[0]!r}: give --rate HZ"
            raise TeasenseError(message, table.path, rows[1].line)
    elif not has_start:
        if (
            not is_start_damaged
            or len(starts) != len(rates)
            or _parse_number(samples[0]) > _EMPATICA_MAX_VALUE
        ):
            return None
        start = ""  # The times count from zero.
    if len(starts) == 3:
        names = [f"acc_{axis} (g/64)" for axis in "xyz"]
    else:  # Only the file's name identifies the sensor.
        words = re.findall("[a-z]+", table.path.name.lower())
        names = [_EMPATICA_COLUMNS[word] for word in words if word in _EMPATICA_COLUMNS]
        names = names if len(names) == len(starts) else [f"column {i + 1}" for i in range(len(starts))]
    return _open_stated(table, options, StatedHeader(rows[2].line, names), StatedTiming(rate_hz, start))


def open_hobo(table: Table, options: ReadOptions) -> CsvRecording | None:
    """HOBOware: `Temp, °C (LGR S/N: 1, SEN S/N: 2, LBL: soil)`, and the UTC offset in the time's name."""
    row = _find_row(table, r"S/N\b.*\)|Time, ?GMT")
    if row is None or not any(re.search("(?i)time|date", cell) for cell in row.cells):
        return None
    matches = [_HOBO_CELL.fullmatch(cell) for cell in row.cells]
    names = [match["name"].strip() if match else cell for match, cell in zip(matches, row.cells, strict=True)]
    cells: list[str] = []
    utc_offset_s = None
    for name, match in zip(names, matches, strict=True):
        unit, notes = ((match["unit"] or "").strip(), match["notes"] or "") if match else ("", "")
        if offset := re.search(r"(?i)GMT ?([+-])([01]\d):?([0-5]\d)", f"{name} {unit}"):
            unit, utc_offset_s = "", int(offset[1] + "1") * (int(offset[2]) * HOUR_S + int(offset[3]) * 60)
        if name and names.count(name) > 1:
            name += " " + (_search("LBL: ([^,]+)", notes) or str(len(cells) + 1))
        unit = unit or ("" if "S/N" in notes else notes)
        cells.append(f"{name} ({unit})" if unit else name)
    excluded = {i: STATUS for i, name in enumerate(names) if _HOBO_EVENT.match(name)}
    header = StatedHeader(row.line + 1, cells, excluded)
    return _open_stated(table, options, header, StatedTiming(utc_offset_s=utc_offset_s))


def open_toa5(table: Table, options: ReadOptions) -> CsvRecording | None:
    """Campbell Scientific: a row each for the station, the names, the units and the processing."""
    index = next((i for i, row in enumerate(table.head[:_MAX_TITLE_ROWS]) if row.cells[0] == "TOA5"), None)
    if index is None or len(rows := table.head[index + 1 :]) < 3:
        return None
    names, units = rows[:2]
    first_row = next((row for row in rows[1:] if classify_cell(row.cells[0]) in ("date", "number")), rows[-1])
    cells = [
        f"{name} ({unit})"
        if (unit := units.get_cell(i)) not in ("", "TS", "RN") and units != first_row
        else name
        for i, name in enumerate(names.cells)
    ]
    excluded = {i: COUNTER for i, name in enumerate(names.cells) if name == "RECORD"}
    return _open_stated(table, options, StatedHeader(first_row.line, cells, excluded), StatedTiming())


def open_xsens(table: Table, options: ReadOptions) -> CsvRecording | None:
    """Xsens DOT and MT Manager. SampleTimeFine is a 32-bit counter, which wireless MT sensors leave empty."""
    if not re.search("sample.?time.?fine", table.head_text[:4096].lower()):
        return None
    row = _find_row(table, r"(?i)^sample[ _-]?time[ _-]?fine$", len(table.head))
    if row is None or not (body := [other for other in table.head if other.line > row.line]):
        return None
    notes, names = get_note_lines(table.head), [re.sub(r"[\W_]", "", cell.lower()) for cell in row.cells]
    excluded = {
        i: reason
        for i, name in enumerate(names)
        for pattern, reason in _XSENS_EXCLUDED.items()
        if re.fullmatch(pattern, name)
    }
    tick_s = None
    if not (options.time_column or options.time_unit):
        ticks = [_parse_number(other.get_cell(names.index("sampletimefine"))) for other in body]
        if steps := [b - a for a, b in pairwise(ticks) if b > a]:
            tick_s = _XSENS_DOT_TICK_S if median(steps) >= _XSENS_DOT_MIN_STEP else _XSENS_MT_TICK_S
    start = "" if options.time_column or options.time_unit else find_start(notes)
    timing = StatedTiming(find_rate(notes), start, tick_s=tick_s)
    return _open_stated(table, options, StatedHeader(row.line + 1, row.cells, excluded), timing)


def open_unnamed_date_parts(table: Table, options: ReadOptions) -> CsvRecording | None:
    """A real-time clock's fields with no header, as in `2024,3,19,9,58,50,21.5`."""
    rows = table.head[len(table.head) // 2 : -1]
    is_dated = len(rows) > 1 and all(
        low <= _parse_number(row.get_cell(i)) <= high and row.get_cell(i).isdecimal()
        for row in rows
        for i, (low, high) in enumerate(_DATE_PART_RANGES.values())
    )
    if not is_dated or (header := find_header(table.head)) is None or header.line is not None:
        return None
    names = list(_DATE_PART_RANGES)
    if _has_seconds(rows, len(names)):
        names.append("second")
    names += [""] * (len(header.columns) - len(names))
    return _open_stated(table, options, StatedHeader(header.first_line, names), StatedTiming())


def _has_seconds(rows: Sequence[Row], index: int) -> bool:
    """Return whether column `index` holds seconds, and not the readings of a logger that omits them."""
    seconds = [_parse_number(row.get_cell(index)) for row in rows]
    if classify_column(rows, index) != "number" or not all(0 <= second < 60 for second in seconds):
        return False
    has_repeated_minutes = len({row.cells[:index] for row in rows}) < len(rows)
    return has_repeated_minutes or (
        all(row.get_cell(index).isdecimal() for row in rows) and len(rows[0].cells) > index + 1
    )


def _open_stated(
    table: Table, options: ReadOptions, header: StatedHeader, timing: StatedTiming
) -> CsvRecording:
    return CsvRecording(table.path, options, Table(table.path, stated_header=header), timing)


def _find_row(table: Table, pattern: str, row_count: int = _MAX_TITLE_ROWS) -> Row | None:
    """Return the first row that has several cells, of which one matches `pattern`."""
    rows = (row for row in table.head[:row_count] if sum(map(bool, row.cells)) > 1)
    return next((row for row in rows if any(map(re.compile(pattern).search, row.cells))), None)


def _search(pattern: str, text: str, default: str = "") -> str:
    return match[1] if (match := re.search(pattern, text, re.IGNORECASE)) else default


def _parse_number(cell: str) -> float:
    try:
        return float(cell.replace(",", "" if "." in cell else "."))
    except ValueError:
        return float("nan")


def _parse_empatica_start(cell: str) -> str:
    if EPOCH_RANGE_S[0] <= (seconds := _parse_number(cell)) < EPOCH_RANGE_S[1]:
        return datetime.fromtimestamp(seconds, UTC).isoformat()
    return f"{cell}Z" if is_date(cell) and is_date(f"{cell}Z") else ""
