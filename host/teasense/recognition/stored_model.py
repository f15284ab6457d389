"""Converts a recogniser's learned and short-term state to and from the model that a profile stores."""

from typing import Any

from teasense.recognition.label_fitter import LabelFitter
from teasense.recognition.pipeline import Pipeline
from teasense.recognition.refit import RefitStage
from teasense.storage.model_migration import add_event_state
from teasense.storage.model_schema import validate_model, validate_numeric_state
from teasense.storage.recordings import Recording

# A stored model of an unknown version is rebuilt from the labels' raw readings. One of an earlier version
# keeps its maps and transitions, and gets new prototypes. Raise it when cues or prototypes change.
MODEL_VERSION = 3


def build_model(
    pipeline: Pipeline, refit: RefitStage, fitter: LabelFitter, recording: Recording | None
) -> dict[str, Any]:
    """`recording` is the one that the next readings continue."""
    return {
        "version": MODEL_VERSION,
        "learner": pipeline.learner.get_state(),
        **pipeline.get_recording_state(),
        "refit": refit.get_state(),
        "numeric": pipeline.numeric_stage.get_state(),
        "extensions": fitter.extensions.get_state(),
        "surroundings": fitter.get_state(),
        "recording": recording and recording.id,
    }


def restore_calibration(model: dict[str, Any], pipeline: Pipeline, refit: RefitStage) -> None:
    """Restore the sensors' rotations and numeric ranges, which depend on neither version nor settings."""
    if "refit" in model:
        refit.set_state(model["refit"])
    if "numeric" in model:
        validate_numeric_state(model["numeric"])
        pipeline.numeric_stage.set_state(model["numeric"])


def restore_learner(
    model: dict[str, Any], pipeline: Pipeline, fitter: LabelFitter, latest: Recording | None
) -> Recording | None:
    """Restore the learner, unless the version is unknown. Return `latest` if the model continues it."""
    if model["version"] not in (1, 2, MODEL_VERSION):
        return None
    if model["version"] < 3:
        add_event_state(model)
    validate_model(model)
    pipeline.learner.set_state(model["learner"])
    fitter.extensions.set_state(model.get("extensions", []))
    if model["version"] < MODEL_VERSION:
        pipeline.learner.invalidate_prototypes()
    if latest is None or model["recording"] != latest.id:
        return None
    pipeline.set_recording_state(model)
    fitter.set_state(model["surroundings"])
    return latest
