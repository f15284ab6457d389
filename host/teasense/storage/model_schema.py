"""The schema of the stored model: what each stage's `get_state` returns and `set_state` requires.

A CRC detects only accidental damage. `Som.restore` checks a map's schedule, and the hierarchy what
depends on the settings.
"""

from math import inf
from typing import Any

import numpy as np

from teasense.core.readings import MAX_CHANNELS, MAX_RATE_HZ
from teasense.core.schema import (
    Schema,
    add_constraints,
    expect_array,
    expect_integer,
    expect_list,
    expect_number,
    expect_variants,
    validate_schema,
)
from teasense.core.settings import MAX_MEMORY_S
from teasense.cues.events import SENSOR_MEMORIES_S
from teasense.cues.usage import NEVER
from teasense.kernel import MAX_VALUE
from teasense.learning.novelty import NOVELTY_EPISODE_LENGTH
from teasense.learning.scaling import TABLE_FIELDS, is_valid_table

MAX_SCALED = 1e6  # Scaled cues lie in [-1, 2]; rescaling and a recurrent map's overshoot go beyond that.
MAX_COUNT = 1e12  # Of events or transitions.
MAX_SECONDS = 1e15  # Whole seconds are still exact in a float64.
MAX_CUE = 10 * MAX_VALUE  # With the margin of a range.
TIME_TOLERANCE_S = 1e-3  # A window may close a rounding error early.

ID_SCHEMA = expect_integer(0, 2**63 - 1)
TIME_SCHEMA = expect_number(-MAX_SECONDS, MAX_SECONDS, also=(-inf,))
_DURATION = expect_number(0, MAX_SECONDS)


def _is_unique(items: list[Any]) -> bool:
    return len(set(items)) == len(items)


def _has_consistent_contexts(learner: dict[str, Any]) -> bool:
    """Key 0 is `unknown`, which, like a context, may have no prototypes."""
    context_ids = [context_id for context_id, *_ in learner["contexts"]]
    prototype_ids = [context_id for context_id, *_ in learner["hierarchy"]["anchored"]]
    keys = [0, *(context_id for context_id in context_ids if context_id in prototype_ids)]
    are_unique = _is_unique([0, *context_ids]) and _is_unique(prototype_ids)
    return are_unique and set(prototype_ids) <= set(keys) and learner["supervisor"]["keys"] == keys


def _has_ordered_times(intake: dict[str, Any]) -> bool:
    """A time after `now` would give a negative interval, and the kernel needs sorted readings."""
    cues = intake["cues"] or {}
    times = [*cues.get("last", ()), *cues.get("stays", ())[1:3], cues.get("last_time", -inf)]
    times += [*cues["hold"]["times"]] if "hold" in cues else []
    open_times = np.append(cues.get("last_end", -inf) - TIME_TOLERANCE_S, cues.get("times", ()))
    is_sorted = (open_times[:-1] <= open_times[1:]).all()
    return bool(is_sorted and max(*times, open_times[-1]) <= intake["now"] + TIME_TOLERANCE_S)


_CUE: dict[str, Schema] = {
    **dict.fromkeys(("subject", "kind", "sensor", "group"), str),
    "memory_s": expect_number(1e-3, MAX_MEMORY_S, also=(0,)),
    "root": expect_integer(1, 4),
    "power": expect_number(0.25, 1, also=(0,)),
    "weight": expect_number(1e-3, 1e3),
}
_LAYOUT: Schema = {
    "cues": expect_list(_CUE),
    **dict.fromkeys(("step_s", "window_s", "lead_in_s"), _DURATION),
    "events": bool,
}
_EPISODE: Schema = (
    ID_SCHEMA,
    expect_array("float64", NOVELTY_EPISODE_LENGTH, low=-MAX_SECONDS, high=MAX_SECONDS),
    expect_array("float64", NOVELTY_EPISODE_LENGTH, low=0),
    expect_array("float32", NOVELTY_EPISODE_LENGTH, "cue", nan=True),
)
_NOVELTY = add_constraints(
    {"layouts": expect_list(_LAYOUT), "episodes": expect_list(_EPISODE)},
    {
        "a column for each cue of an episode's layout": lambda state: all(
            index < len(state["layouts"]) and values.shape[1] == len(state["layouts"][index]["cues"])
            for index, _, _, values in state["episodes"]
        )
    },
)
_SCALING: Schema = {
    "names": expect_list(str, "watched"),
    "table": add_constraints(
        expect_array("float64", "watched", len(TABLE_FIELDS), low=-MAX_CUE, high=MAX_CUE, nan=True),
        {"ranges that fit the values seen": is_valid_table},
    ),
    "seen_span": expect_array("float64", "watched", low=0, high=MAX_CUE),
}
_GRID = expect_array("float32", "side", "side", "dim", low=-MAX_SCALED, high=MAX_SCALED)
_MAP = expect_variants(
    {
        "weights": {"weights": _GRID, "pinned": expect_array("bool", "unit", high=1)},
        "memory": {"memory": _GRID},
    }
)
_HIERARCHY: Schema = {
    "maps": expect_list(_MAP, "map"),
    "memory": expect_array("float32", "input", low=-MAX_SCALED, high=MAX_SCALED, nan=True),
    "anchored": expect_list(
        (ID_SCHEMA, expect_array("int32", "anchor", "map"), expect_array("bool", "anchor", "input", high=1))
    ),
}
_SUPERVISOR: Schema = {
    "keys": expect_list(ID_SCHEMA, "state"),
    "counts": expect_array("float64", "state", "state", low=0, high=MAX_COUNT),
    "belief": add_constraints(
        expect_array("float64", "state", low=0, high=1),
        {"a sum of 1": lambda belief: abs(belief.sum() - 1) < 1e-6},
    ),
    "decided": expect_integer(-1, 2**31 - 1),
    "support": expect_number(0, 1),
}
_EVENTS: Schema = {
    "examples": expect_list(
        (
            ID_SCHEMA,
            expect_list(str, "example_cue"),
            expect_array("float32", "example", "example_cue", low=-MAX_CUE, high=MAX_CUE),
            expect_array("float32", "example", low=1e-6, high=MAX_COUNT),
            ID_SCHEMA,
            ID_SCHEMA,
        )
    ),
    "decided": ID_SCHEMA,
    "age_s": expect_number(0, inf),
}
_LEARNER = add_constraints(
    {
        "cues": expect_list(tuple(_CUE.values())),
        "contexts": expect_list((ID_SCHEMA, str, ID_SCHEMA)),
        "strangers": _NOVELTY,
        "events": _EVENTS,
        "scaling": _SCALING,
        "hierarchy": _HIERARCHY,
        "supervisor": _SUPERVISOR,
    },
    {
        "unique cue names": lambda state: _is_unique([f"{cue[0]}.{cue[1]}" for cue in state["cues"]]),
        "a range for each cue with a power": lambda state: (
            state["scaling"]["names"] == [f"{cue[0]}.{cue[1]}" for cue in state["cues"] if cue[6]]
        ),
        "a novelty level from 0 to 1000": lambda state: 0 <= state.get("novelty_level", 0.0) <= 1000,
        "event examples for the supervisor's contexts only": lambda state: all(
            context_id in state["supervisor"]["keys"][1:] and len(weights)
            for context_id, _, _, weights, *_ in state["events"]["examples"]
        ),
        "the same contexts in every stage": _has_consistent_contexts,
    },
)

_CHANNEL: Schema = {
    **dict.fromkeys(("name", "unit", "room"), str),
    **dict.fromkeys(("binary", "cue"), bool),
    "rate_hz": expect_number(1 / MAX_SECONDS, MAX_RATE_HZ, also=(0,)),
}
_HOLD: Schema = {
    "times": expect_array("float64", "held"),
    "values": expect_array("float32", "held", nan=True),
}
_EXTRACTORS: dict[str, Schema] = {  # By a key that only this extractor's state has.
    "last_start": {"last_start": TIME_SCHEMA},
    "last_time": {"last_time": TIME_SCHEMA, "hold": _HOLD},
    "last_end": {
        "last_end": TIME_SCHEMA,
        "times": expect_array("float64", "row", low=-MAX_SECONDS, high=MAX_SECONDS),
        "values": expect_array("float32", "row", "channel", nan=True),
        "hold": _HOLD,
    },
    "last": {
        "last": (TIME_SCHEMA, TIME_SCHEMA),
        "names": expect_list(str, "held"),
        "counts": expect_array("float32", len(SENSOR_MEMORIES_S), "held", low=0, high=MAX_COUNT),
        "hold": _HOLD,
        "rooms": expect_list(str, "room"),
        "room_counts": expect_array("float32", 2, "room", low=0, high=MAX_COUNT),
        "stays": (
            expect_number(0, MAX_CHANNELS),
            TIME_SCHEMA,
            TIME_SCHEMA,
            expect_number(1, MAX_COUNT),
            expect_number(0, inf),
        ),
    },
}
_MODEL: Schema = {
    "learner": _LEARNER,
    "intake": add_constraints(
        {
            "now": TIME_SCHEMA,
            "channels": expect_list(_CHANNEL, "channel"),
            "cues": expect_variants(_EXTRACTORS),
        },
        {"times in order, up to `now`": _has_ordered_times},
    ),
    "surroundings": (ID_SCHEMA, TIME_SCHEMA, expect_number(-MAX_SECONDS, MAX_SECONDS, also=(-inf, inf))),
}
_NUMERIC_TIME = expect_number(-MAX_SECONDS, MAX_SECONDS, also=(NEVER,))
_USAGE: Schema = {
    "daily_rises": expect_list(expect_number(0, inf)),
    **dict.fromkeys(("onset_count", "coincident_count"), expect_number(0, MAX_COUNT)),
    **dict.fromkeys(("threshold_time", "first_onset_time", "episode_start", "fall_time"), _NUMERIC_TIME),
}
_NUMERIC: Schema = {
    "times": add_constraints(
        dict.fromkeys(("now", "last_reading", "last_event", "day"), _NUMERIC_TIME),
        {"times up to `now`": lambda times: max(times["last_reading"], times["last_event"]) <= times["now"]},
    ),
    "models": expect_list((str, _USAGE)),
}


def validate_numeric_state(state: Any) -> None:
    """Raises SchemaError unless `state` is valid for `NumericStage`, which outlasts a change of settings."""
    validate_schema(state, _NUMERIC, "model.numeric")


def validate_model(model: Any) -> None:
    """Raises SchemaError unless `model` is valid in the current model version."""
    validate_schema(model, _MODEL, "model")
