"""Reduces the daemon's resident memory: unused libraries are not loaded, and freed buffers are unmapped."""

import ctypes
import importlib
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8  # from glibc's malloc.h
MMAP_THRESHOLD_BYTES = 1 << 18  # Above any array of a second's readings.
_OPENSSL_MODULES = ("_hashlib", "_ssl")
_BUILTIN_HASH_MODULES = ("_md5", "_sha1", "_sha2", "_sha3")  # Some distributions omit them.


@contextmanager
def exclude_openssl() -> Iterator[None]:
    """Make `ssl` unavailable, and `hashlib` and `hmac` use Python's built-in hashes, which saves 6 MB.

    `http.server` and `numpy.random` would load OpenSSL. This has no effect if it is already loaded.
    """
    is_loaded = any(name in sys.modules for name in _OPENSSL_MODULES)
    if is_loaded or not all(map(importlib.util.find_spec, _BUILTIN_HASH_MODULES)):
        yield
        return
    names = (*_OPENSSL_MODULES, "ssl")
    sys.modules.update(dict.fromkeys(names))  # type: ignore[arg-type]  # None raises ModuleNotFoundError.
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


def configure_libraries() -> None:
    """Defer the HTTP server's codecs and HTML tables, and disable Arrow's pool. Call it before importing."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Its own retains 14 MB after reading a log.
    mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    try:
        for name in ("http.server", "tempfile"):
            importlib.import_module(name)
    finally:
        sys.set_lazy_imports(mode)


def configure_allocator() -> None:
    """Make glibc share one heap among threads, and unmap each large buffer when it is freed.

    Otherwise each client thread's arena retains a clustering's 30 MB, and saves fragment the heap.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_ARENA_MAX, 1)
        libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
