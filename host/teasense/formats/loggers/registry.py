"""Selects the layout of a recording's table. A table in none of these layouts is plain CSV."""

from collections.abc import Callable
from os import PathLike

from teasense.core.source import Source
from teasense.formats.csv_recording import CsvRecording
from teasense.formats.loggers import devices, influxdb, preamble, serial_log
from teasense.formats.loggers.long_format import pivot_recording
from teasense.formats.read_options import ReadOptions
from teasense.formats.tables.table import Table

# Each returns None unless the table is in its layout. The head alone decides that.
LAYOUTS: tuple[Callable[[Table, ReadOptions], CsvRecording | None], ...] = (
    influxdb.open_influxdb,
    devices.open_actigraph,
    devices.open_empatica,
    devices.open_hobo,
    devices.open_toa5,
    devices.open_xsens,
    devices.open_unnamed_date_parts,
    serial_log.open_serial_log,
)


def open_table_recording(path: str | PathLike[str], options: ReadOptions) -> Source:
    table = Table(path)
    recording = next(filter(None, (open_layout(table, options) for open_layout in LAYOUTS)), None)
    if recording is None:
        table = preamble.skip_summary_tables(table)
        recording = CsvRecording(path, options, table, preamble.find_stated_timing(table))
    return pivot_recording(recording)
