"""Scans a capture file for records (docs/protocol.md), in batches, and counts damaged regions."""

import os
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from teasense import kernel
from teasense._kernel import ffi, lib
from teasense.core.errors import TeasenseError
from teasense.core.source import SkippedInput
from teasense.protocol.frames import get_crc_table

MAX_PART_SIZE: int = lib.TEASENSE_CAPTURE_MAX_PART_SIZE

DAMAGED_RECORDS = "damaged stretches of the capture"
TRUNCATED_RECORDS = "records cut off by the end of the capture"

_RECORD_DTYPE = kernel.get_struct_dtype("teasense_capture_record")
# Bytes that may fail the CRC: under a second's work, and a million damaged records of typical size.
_SCAN_BUDGET_BYTES = 1 << 28


@dataclass(frozen=True, eq=False)
class Records:
    """A batch of records with a valid CRC. Descriptions and data are views of the chunk, not copies."""

    _chunk: memoryview
    _offsets: NDArray[Any]

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, selection: slice | NDArray[np.bool_]) -> Records:
        return Records(self._chunk, self._offsets[selection])

    @property
    def kinds(self) -> NDArray[np.int64]:
        return self._offsets["kind"]

    @property
    def data_size(self) -> int:
        """The total size of the records' data in bytes, which is short if the last is truncated."""
        return int((self._offsets["end"] - self._offsets["data"]).sum())

    def get_descriptions(self) -> list[memoryview]:
        return self._slice_parts("description", "data")

    def get_data(self) -> list[memoryview]:
        return self._slice_parts("data", "end")

    def _slice_parts(self, start_field: str, stop_field: str) -> list[memoryview]:
        starts, stops = self._offsets[start_field].tolist(), self._offsets[stop_field].tolist()
        return [self._chunk[start:stop] for start, stop in zip(starts, stops, strict=True)]


class RecordReader:
    def __init__(self, file: BinaryIO, skipped: SkippedInput) -> None:
        self._file, self._skipped = file, skipped
        self._search = ffi.new("teasense_capture_search *", {"scan_budget_bytes": _SCAN_BUDGET_BYTES})
        self._is_at_end = False

    def read(self, size: int) -> Records | None:
        """Return the records in about the next `size` bytes, or None at the end of the file."""
        search = self._search
        while not self._is_at_end:
            read_size = max(size, 2 * search.required_size)  # Else each false header would cost a read.
            chunk = self._file.read(read_size)
            self._is_at_end = len(chunk) < read_size
            offsets = np.empty(len(chunk) // lib.TEASENSE_CAPTURE_HEAD_SIZE, _RECORD_DTYPE)
            record_count = lib.teasense_scan_capture(
                search,
                ffi.from_buffer("uint8_t[]", chunk),
                len(chunk),
                self._is_at_end,
                ffi.from_buffer("uint32_t[]", get_crc_table()),
                ffi.from_buffer("teasense_capture_record[]", offsets),
            )
            if search.scan_budget_bytes < 0:
                raise TeasenseError("the capture is damaged in too many places to be searched for records")
            self._file.seek(search.consumed - len(chunk), os.SEEK_CUR)
            self._skipped.add(DAMAGED_RECORDS, search.damaged_count)
            search.damaged_count = 0
            if self._is_at_end and search.region_status != lib.TEASENSE_CAPTURE_VALID:
                is_truncated = search.region_status == lib.TEASENSE_CAPTURE_TRUNCATED
                self._skipped.add(TRUNCATED_RECORDS if is_truncated else DAMAGED_RECORDS)
            if record_count:
                return Records(memoryview(chunk), offsets[:record_count])
        return None
