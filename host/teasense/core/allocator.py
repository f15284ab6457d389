"""Tunes glibc's memory allocator. On other platforms this has no effect."""

import numpy as np

RETAINED_HEAP_BYTES = 30 << 20  # A block with its derived arrays, and under glibc's limit of 32 MB.


def retain_heap() -> None:
    """Raise glibc's dynamic trim threshold, so that reading a file maps no fresh pages for each block."""
    np.empty(RETAINED_HEAP_BYTES, np.uint8)
