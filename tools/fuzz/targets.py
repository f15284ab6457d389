"""The registry of all fuzz targets, by name."""

from tools.fuzz import (
    capture_blocks,
    clips,
    control_api,
    files,
    home_assistant,
    kernel,
    loggers,
    models,
    phone,
    stored_state,
    tables,
    text_inputs,
    user_inputs,
    wire,
)

_MODULES = (
    wire,
    capture_blocks,
    files,
    loggers,
    phone,
    home_assistant,
    stored_state,
    clips,
    text_inputs,
    models,
    kernel,
    tables,
    control_api,
    user_inputs,
)
TARGETS = {name: target for module in _MODULES for name, target in module.TARGETS.items()}
