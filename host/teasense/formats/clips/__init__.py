"""Data sets of clips: which files they have, each clip's readings, and its context (docs/clips.md)."""

from teasense.formats.clips.layout_cache import LayoutCache
from teasense.formats.clips.listing import ClipPath, list_clip_paths
from teasense.formats.clips.reader import ClipFile, read_clip_file

__all__ = ["ClipFile", "ClipPath", "LayoutCache", "list_clip_paths", "read_clip_file"]
