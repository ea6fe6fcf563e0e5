"""Decodes the API server's JSON, whatever one object in it holds.

The API server stores values nested 10,000 deep. orjson reads 1,024 levels and writes 254, and Python's
own copies and comparisons give up in between. Nothing that leaves this module is too deep for any of them.
"""

import contextlib
import re
from typing import Any

import orjson

DEEPEST = 200
_DEEPEST_WRITTEN = 254
# Up to and including the next bracket that is not in a string.
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])')


def decode(content: bytes) -> Any:
    """Lists and mappings that lie DEEPEST levels down come back empty. Raises ValueError if it is no JSON."""
    with contextlib.suppress(orjson.JSONDecodeError):
        if _is_shallow(decoded := orjson.loads(content)):
            return decoded
    # Keys in managedFields come back as they were sent, even if they are not UTF-8.
    return orjson.loads(_without_depths(content).decode(errors="replace"))


def _is_shallow(value: object) -> bool:
    """Letting orjson write it is many times faster than walking it in Python."""
    for _ in range(_DEEPEST_WRITTEN - DEEPEST):
        value = [value]
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return False
    return True


def _without_depths(content: bytes) -> bytes:
    kept: list[bytes] = []
    depth = position = start = 0
    while match := _NEXT_BRACKET.match(content, position):
        position = match.end()
        if match[1] in b"[{":
            depth += 1
            if depth == DEEPEST:
                kept.append(content[start:position])
        else:
            if depth == DEEPEST:
                start = position - 1
            depth -= 1
    return b"".join([*kept, content[start:]])
