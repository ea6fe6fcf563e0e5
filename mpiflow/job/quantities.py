"""Kubernetes quantities, and what a pod requests."""

import re
from collections.abc import Iterable, Mapping
from decimal import ROUND_CEILING, Decimal

from mpiflow.job.model import Manifest

PATTERN = r"^([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE])?$"

Resources = dict[str, Decimal]

_FACTORS: dict[str, Decimal] = {
    "": Decimal(1),
    **{suffix: Decimal(1000) ** -power for power, suffix in enumerate("mun", 1)},
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}


def parse(quantity: object) -> Decimal:
    match = re.fullmatch(PATTERN, str(quantity).strip())
    if not match:
        raise ValueError("not a quantity such as 2, 500m or 4Gi")
    return Decimal(match[1]) * _FACTORS[match[2] or ""]


def positive(quantity: object) -> object:
    if parse(quantity) <= 0:
        raise ValueError("must be more than 0")
    return quantity


def parse_all(quantities: Mapping[str, object] | None) -> Resources:
    return {name: parse(value) for name, value in (quantities or {}).items() if value is not None}


def format_all(resources: Resources) -> dict[str, str]:
    return {name: _format(amount) for name, amount in sorted(resources.items())}


def _format(amount: Decimal) -> str:
    if amount != amount.to_integral_value():
        return f"{int((amount * 1000).to_integral_value(ROUND_CEILING))}m"
    for suffix in ("Ti", "Gi", "Mi"):
        if amount and int(amount) % int(_FACTORS[suffix]) == 0:
            return f"{int(amount / _FACTORS[suffix])}{suffix}"
    return str(int(amount))


def total(parts: Iterable[Resources]) -> Resources:
    summed: Resources = {}
    for part in parts:
        for name, amount in part.items():
            summed[name] = summed.get(name, Decimal(0)) + amount
    return summed


def times(count: int, resources: Resources) -> Resources:
    return {name: count * amount for name, amount in resources.items()} if count else {}


def pod_requests(pod_spec: Manifest, overhead: Resources) -> Resources:
    """What the scheduler sets aside for a pod: the most that ever runs at once, plus overhead."""
    sidecars: list[Resources] = []
    stages: list[Resources] = []
    for container in pod_spec.get("initContainers") or []:
        if container.get("restartPolicy") == "Always":
            sidecars.append(_requests(container))
        else:
            stages.append(total([_requests(container), *sidecars]))
    stages.append(total([*map(_requests, pod_spec["containers"]), *sidecars]))
    peak = {name: max(stage.get(name, Decimal(0)) for stage in stages) for name in total(stages)}

    pod_level = pod_spec.get("resources") or {}
    requests = parse_all(pod_level.get("limits")) | peak | parse_all(pod_level.get("requests"))
    return total([requests, parse_all(pod_spec.get("overhead")) or overhead])


def _requests(container: Manifest) -> Resources:
    resources = container.get("resources") or {}
    return parse_all(resources.get("limits")) | parse_all(resources.get("requests"))
