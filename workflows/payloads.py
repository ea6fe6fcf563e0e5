"""How models are written into histories."""

from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticJSONPlainPayloadConverter
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    DefaultPayloadConverter,
    JSONPlainPayloadConverter,
)

from mpiflow.job.model import Model


class _BriefJson(PydanticJSONPlainPayloadConverter):
    """Leaves defaults out, which halves a history. A stored field's default must never change."""

    def to_payload(self, value: Any) -> Payload | None:
        return super().to_payload(value.to_manifest() if isinstance(value, Model) else value)


class _Payloads(CompositePayloadConverter):
    def __init__(self) -> None:
        standard = DefaultPayloadConverter.default_encoding_payload_converters
        super().__init__(*(_BriefJson() if isinstance(c, JSONPlainPayloadConverter) else c for c in standard))


CONVERTER = DataConverter(payload_converter_class=_Payloads)
