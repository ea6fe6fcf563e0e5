"""A trial's parameters. They are text, so that they reach the ranks exactly as they were written."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

import orjson

# The kernel refuses a longer variable than 128 KiB, and all of them are in one file too.
MAX_BYTES = 100_000

_NAME = re.compile(r"[A-Za-z_][-.\w]{0,62}", re.ASCII)


def variable(name: str) -> str:
    return "MPIFLOW_PARAM_" + re.sub(r"[-.]", "_", name).upper()


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def typed(parameters: Mapping[str, str]) -> dict[str, Any]:
    """For JSON: text that spells a number or a boolean becomes one."""
    return {name: _typed(text) for name, text in parameters.items()}


def _typed(text: str) -> object:
    with contextlib.suppress(orjson.JSONDecodeError):
        value = orjson.loads(text)
        rounded = isinstance(value, float) and text.lstrip("-").isdecimal()  # Too long for an integer.
        if isinstance(value, int | float) and text == text.strip() and not rounded:
            return value
    return text


def check(parameters: dict[str, str]) -> dict[str, str]:
    owners: dict[str, str] = {}
    for name, text in parameters.items():
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} must start with a letter and hold up to 63 letters, digits and '_-.'")
        if (other := owners.setdefault(variable(name), name)) != name:
            raise ValueError(f"{other!r} and {name!r} would both be {variable(name)}")
        if "\0" in text:
            raise ValueError(f"{name!r} holds a NUL, which no environment variable can")
    if sum(len(text.encode()) for text in parameters.values()) > MAX_BYTES:
        raise ValueError(f"the values take more than {MAX_BYTES:,} bytes")
    return parameters
