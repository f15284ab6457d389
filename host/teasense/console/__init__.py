"""The labelling console: a small command language over the control API, in a terminal or on a serial line."""

from teasense.console.interpreter import Console

__all__ = ["Console"]
