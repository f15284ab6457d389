"""Declarative validation of nested values, such as a stored model.

A schema is a type (matched exactly), a dict of schemas (other keys are ignored), a tuple of schemas (a list
of that length), or a validator from this module. A named size must be equal wherever it occurs; one that
first occurs inside an item of `expect_list` is local to that item.

>>> validate_schema({"row": [1, 7]}, {"row": expect_list(expect_number(0, 5))}, "table")
Traceback (most recent call last):
teasense.core.schema.SchemaError: table.row.1: expected a number from 0 to 5
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from teasense.core.errors import TeasenseError

type Sizes = dict[str, int]
type Validator = Callable[[Any, Sizes], None]
type Schema = type | dict[str, Schema] | tuple[Schema, ...] | Validator


class SchemaError(TeasenseError):
    """The message has the path of the invalid value, and what was expected there."""


class _Mismatch(Exception):
    """`args` are the description of the expected value, then the keys of its path, innermost first."""


def validate_schema(value: Any, schema: Schema, name: str) -> None:
    try:
        _validate_item(value, schema, {}, name)
    except _Mismatch as mismatch:
        expected, *keys = mismatch.args
        raise SchemaError(f"{'.'.join(map(str, reversed(keys)))}: expected {expected}") from None


def expect_number(low: float, high: float, *, also: tuple[float, ...] = ()) -> Validator:
    """An int or a float from `low` to `high`, or one of `also`."""

    def validate_number(value: Any, _: Sizes) -> None:
        if type(value) not in (int, float) or not (low <= value <= high or value in also):
            raise _Mismatch(f"a number from {low:g} to {high:g}")

    return validate_number


def expect_integer(low: int, high: int) -> Validator:
    def validate_integer(value: Any, _: Sizes) -> None:
        if type(value) is not int or not low <= value <= high:
            raise _Mismatch(f"an integer from {low} to {high}")

    return validate_integer


def expect_array(
    dtype: str, *shape: int | str, low: float = -math.inf, high: float = math.inf, nan: bool = False
) -> Validator:
    """With values from `low` to `high`, or NaN if `nan`. `shape` has fixed or named sizes."""

    def validate_array(value: Any, sizes: Sizes) -> None:
        if type(value) is not np.ndarray or value.dtype != dtype or value.ndim != len(shape):
            raise _Mismatch(f"a {len(shape)}-dimensional array of {dtype}")
        for size, expected in zip(value.shape, shape, strict=True):
            _validate_size(size, expected, sizes)
        values = value.view(np.uint8) if dtype == "bool" else value  # A stored byte may be above 1.
        if ((values < low) | (values > high)).any() or (not nan and np.isnan(values).any()):
            raise _Mismatch(f"values from {low:g} to {high:g}")

    return validate_array


def expect_list(item_schema: Schema, length: str | None = None) -> Validator:
    def validate_list(value: Any, sizes: Sizes) -> None:
        if type(value) is not list:
            raise _Mismatch("a list")
        if length:
            _validate_size(len(value), length, sizes)
        for index, item in enumerate(value):
            _validate_item(item, item_schema, sizes.copy(), index)

    return validate_list


def add_constraints(schema: Schema, rules: dict[str, Callable[[Any], Any]]) -> Validator:
    """`rules` maps descriptions to predicates, which are called in order on a value that matches `schema`."""

    def validate_rules(value: Any, sizes: Sizes) -> None:
        _validate_value(value, schema, sizes)
        for description, predicate in rules.items():
            if not predicate(value):
                raise _Mismatch(description)

    return validate_rules


def expect_variants(schemas: dict[str, Schema]) -> Validator:
    """None, or a dict that matches the schema of each key of `schemas` that it has."""

    def validate_variant(value: Any, sizes: Sizes) -> None:
        if value is not None:
            _validate_value(value, dict, sizes)
            for key in schemas.keys() & value.keys():
                _validate_value(value, schemas[key], sizes)

    return validate_variant


def _validate_size(size: int, expected: int | str, sizes: Sizes) -> None:
    expected_size = sizes.setdefault(expected, size) if isinstance(expected, str) else expected
    if size != expected_size:
        raise _Mismatch(f"a size of {expected_size}, not {size}")


def _validate_item(value: Any, schema: Schema, sizes: Sizes, key: int | str) -> None:
    if type(value) is not schema:
        try:
            _validate_value(value, schema, sizes)
        except _Mismatch as mismatch:
            raise _Mismatch(*mismatch.args, key) from None


def _validate_value(value: Any, schema: Schema, sizes: Sizes) -> None:
    if isinstance(schema, type):
        if type(value) is not schema:
            raise _Mismatch(f"a {schema.__name__}")
    elif isinstance(schema, dict):
        if type(value) is not dict or not schema.keys() <= value.keys():
            raise _Mismatch(f"a dict with the keys {', '.join(schema)}")
        for key, item_schema in schema.items():
            _validate_item(value[key], item_schema, sizes, key)
    elif isinstance(schema, tuple):
        if type(value) is not list or len(value) != len(schema):
            raise _Mismatch(f"a list of {len(schema)} items")
        for index, item_schema in enumerate(schema):
            _validate_item(value[index], item_schema, sizes, index)
    else:
        schema(value, sizes)
