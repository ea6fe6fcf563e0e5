"""What every model shares: Kubernetes' spelling of fields and of times."""

import hashlib
from datetime import UTC, datetime
from typing import Any, Self

import orjson
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

Manifest = dict[str, Any]

MAX_DEPTH = 100  # Of a manifest. The most intricate pod needs about 20.
LONG_AGO = datetime.fromtimestamp(0, UTC)


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, frozen=True
    )

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def to_manifest(self) -> Manifest:
        return self.model_dump(mode="json", exclude_defaults=True)


def parse_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def format_time(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def clip(message: str, limit: int = 1024) -> str:
    """Fit a message into an Event, whose limit is in bytes."""
    encoded = message.encode()
    return message if len(encoded) <= limit else encoded[: limit - 3].decode(errors="ignore") + "..."


def whole_number(text: str | None) -> int:
    """From a name or an annotation, which anyone may have edited."""
    return int(text) if text and text.isdecimal() and len(text) < 10 else 0
