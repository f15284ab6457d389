"""The control API: named operations on a profile, with JSON values as arguments and results."""

__lazy_modules__ = ["teasense.api.registry"]  # `api.results` and `api.tables` do not need the handlers.

from teasense.api.registry import Operations

__all__ = ["Operations"]
