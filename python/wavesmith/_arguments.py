"""Validates the arguments of the calls, so that an error names the parameter and its value."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any

MAX_REGISTER_COUNT = 0xFFFF


def create_type_error(name: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {expected}, not {type(value).__name__}")


def check_integer(name: str, value: Any, minimum: int, maximum: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise create_type_error(name, "an integer", value) from None
    if not minimum <= number <= maximum:
        raise ValueError(f"{name} must be from {minimum} to {maximum}, not {number}")
    return number


def check_limit(name: str, value: Any, minimum: int) -> int | None:
    """Check a count for which `None` means no limit."""
    return None if value is None else check_integer(name, value, minimum, MAX_REGISTER_COUNT)


def check_level(value: Any) -> int:
    return check_integer("level", value, 0, 3)


def check_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise create_type_error(name, "True or False", value)
    return bool(value)


def check_string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise create_type_error(name, "a string", value)
    return value


def check_optional_string(name: str, value: object) -> str | None:
    return None if value is None else check_string(name, value)


def check_path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise create_type_error(name, "a string or a path", value)
    return os.fsdecode(value)


def check_sequence(name: str, value: object, expected: str) -> list[object]:
    """A lone string is rejected, since it would be read as a sequence of characters."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise create_type_error(name, expected, value)
    return list(value)


def check_strings(name: str, value: object) -> list[str]:
    items = check_sequence(name, value, "a sequence of strings")
    return [check_string(f"each item of {name}", item) for item in items]


def check_paths(name: str, value: object) -> list[str]:
    items = check_sequence(name, value, "a sequence of paths")
    return [check_path(f"each item of {name}", item) for item in items]


def check_definitions(name: str, value: object) -> list[tuple[str, int]]:
    """Values have 64 bits, so one above the signed range wraps, as it does in assembly."""
    if not isinstance(value, Mapping):
        raise create_type_error(name, "a mapping from names to integers", value)
    definitions = []
    for symbol, number in value.items():
        unsigned = check_integer(f"{name}[{symbol!r}]", number, -(2**63), 2**64 - 1)
        definitions.append((check_string(f"each key of {name}", symbol), (unsigned + 2**63) % 2**64 - 2**63))
    return definitions
