"""A stored model that was altered and has a valid CRC: the profile's is rebuilt, the board's is refused."""

import struct
from functools import cache, reduce
from math import inf, nan
from operator import getitem
from random import Random

import numpy as np
import pytest
from tools.fuzz.models import TARGETS
from tools.fuzz.simulated import (
    create_taught_board_recogniser,
    create_taught_home_recogniser,
    simulate_board_readings,
)

from teasense import Recogniser, TeasenseError
from teasense.daemon.source_state import load_model_rooms
from teasense.storage.blobs import append_checksum, pack_blob, unpack_blob
from teasense_board.model import HEADER

EXTREME_NUMBERS = (0, -1, 2, 1e-320, 1e5, 1e15, -1e15, 3e38, nan, inf, -inf)
WRONG_TYPES = (None, "x", [], {}, True, 10**400)
MUTATION_COUNT = 80


@cache
def get_seed(target_name):
    return TARGETS[target_name].generate_seeds()[0]


def replace_value(model, path, value):
    """`path` ends at a value, or at an array that is then filled."""
    parent = reduce(getitem, path[:-1], model)
    if (
        isinstance(old := parent[path[-1]], np.ndarray)
        and type(value) in (int, float)
        and not abs(value) > 1e39
    ):
        with np.errstate(all="ignore"):
            value = np.full(old.shape, value).astype(old.dtype)
    parent[path[-1]] = value


def list_paths(value, path=()):
    """Yield the key path of each nested value. In a list of over 8 items, visit only the first."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys[:1] if isinstance(value, list) and len(keys) > 8 else keys:
        yield (*path, key)
        yield from list_paths(value[key], (*path, key))


def reopen_with_value(recogniser, path, value):
    recogniser.save()
    model = recogniser.profile.load_model()
    replace_value(model, [int(key) if key.isdigit() else key for key in path.split(".")], value)
    recogniser.profile.database.set_metadata("model", append_checksum(pack_blob(model)))
    return Recogniser(recogniser.profile)


@pytest.mark.parametrize(
    "create_recogniser", [Recogniser, create_taught_board_recogniser, create_taught_home_recogniser]
)
def test_valid_model_is_not_rebuilt(create_recogniser, caplog):
    with create_recogniser() as original:
        original.save()
        assert pack_blob(Recogniser(original.profile).learner.get_state()) == pack_blob(
            original.learner.get_state()
        )
    assert not caplog.text


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("learner.cues.0.7", nan),
        ("learner.cues.0.3", "other group"),
        ("learner.contexts.0.0", 99),
        ("learner.scaling.table", inf),
        ("learner.scaling.table", nan),
        ("learner.hierarchy.maps", []),
        ("learner.hierarchy.maps.0.weights", 1e15),
        ("learner.hierarchy.maps.0.pinned", 1),
        ("learner.hierarchy.anchored", []),
        ("learner.hierarchy.anchored.0.1", 100_000),
        ("learner.hierarchy.anchored.0.1", -1),
        ("learner.supervisor.counts", -1),
        ("learner.supervisor.belief", 0),
        ("learner.supervisor.support", nan),
        ("intake.now", "x"),
        ("intake.cues.last_end", 1e9),
        ("intake.cues.times", -1e9),
        ("surroundings.2", None),
    ],
)
def test_invalid_model_is_rebuilt_from_labels(path, value, caplog):
    with create_taught_board_recogniser() as original:
        assert reopen_with_value(original, path, value).feed(simulate_board_readings()).contexts[3::8] == [
            "still",
            "shaken",
        ]
    assert "made again" in caplog.text


def test_rooms_of_invalid_model_are_ignored():
    with create_taught_home_recogniser() as original:
        reopen_with_value(original, "intake.channels.0.room", 5)
        assert load_model_rooms(original.profile) == {}


@pytest.mark.parametrize("target_name", ["model", "home-model"])
def test_mutated_model_is_used_or_rebuilt(target_name):
    random = Random(target_name)
    for path in random.sample(list(list_paths(unpack_blob(get_seed(target_name)))), MUTATION_COUNT):
        model = unpack_blob(get_seed(target_name))
        replace_value(model, path, random.choice(EXTREME_NUMBERS + WRONG_TYPES))
        TARGETS[target_name].check_input(pack_blob(model))


@pytest.mark.parametrize(
    ("section", "offset", "field_format", "value"),
    [
        pytest.param("header", 16, "H", 0xFFFF, id="neighbours"),
        pytest.param("header", 18, "H", 0, id="zero power"),
        pytest.param("header", 18, "H", 0xFFFF, id="power"),
        pytest.param("header", 22, "I", 2**31, id="missing cost"),
        pytest.param("header", 26, "I", 2**31, id="new rejection threshold"),
        pytest.param("scales", 0, "f", nan, id="scale"),
        pytest.param("scales", 4, "f", inf, id="offset"),
        pytest.param("names", 0, "B", 0x0D, id="control character"),
        pytest.param("table", 10, "H", 0xE000, id="start"),
        pytest.param("table", 14, "H", 65, id="step"),
        pytest.param("table", 16, "H", 0xFFFF, id="share"),
        pytest.param("thresholds", 4, "i", -1, id="rejection threshold"),
    ],
)
def test_board_model_with_out_of_range_field_is_rejected(section, offset, field_format, value):
    data = bytearray(get_seed("board-model"))
    input_count, _, names_size = struct.unpack_from(HEADER, data)[3:6]
    section_offsets = {"header": 0, "scales": struct.calcsize(HEADER), "names": data.index(b"unknown")}
    section_offsets["table"] = section_offsets["names"] + names_size
    section_offsets["thresholds"] = section_offsets["table"] + 18 * input_count
    struct.pack_into(f"<{field_format}", data, section_offsets[section] + offset, value)
    with pytest.raises(TeasenseError, match="push it again"):
        TARGETS["board-model"].run(bytes(data))
