"""Exports a profile as an Arduino library: the kernel's sources, `csrc/embedded` and generated constants."""

from teasense.export.arduino.library import export_library

__all__ = ["export_library"]
