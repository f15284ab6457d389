"""Exports a learner as a model with which a board recognises on its own."""

from teasense.export.builder import BUDGET_BYTES, BoardModel, build_model

__all__ = ["BUDGET_BYTES", "BoardModel", "build_model"]
