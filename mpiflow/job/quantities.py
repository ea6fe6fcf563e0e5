"""Kubernetes quantities, and what a pod requests."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction

from mpiflow.job.model import Manifest

PATTERN = r"^([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE])?$"

Resources = dict[str, int]  # In thousandths, to which the API server rounds a pod's quantities up.

_ONE = 1000
_FACTORS: dict[str, Fraction] = {
    "": Fraction(1),
    **{suffix: Fraction(1, 1000**power) for power, suffix in enumerate("mun", 1)},
    **{suffix: Fraction(1000**power) for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": Fraction(1024**power) for power, suffix in enumerate("KMGTPE", 1)},
}


def parse(quantity: object) -> int:
    match = re.fullmatch(PATTERN, str(quantity).strip())
    if not match:
        raise ValueError("not a quantity such as 2, 500m or 4Gi")
    return math.ceil(Fraction(match[1]) * _FACTORS[match[2] or ""] * _ONE)


def checked(quantity: object) -> object:
    parse(quantity)
    return quantity


def positive(quantity: object) -> object:
    if parse(quantity) <= 0:
        raise ValueError("must be more than 0")
    return quantity


def parse_all(quantities: Mapping[str, object] | None) -> Resources:
    return {name: parse(value) for name, value in (quantities or {}).items() if value is not None}


def format_all(resources: Resources) -> dict[str, str]:
    return {name: _format(amount) for name, amount in sorted(resources.items())}


def _format(amount: int) -> str:
    for suffix in ("Ti", "Gi", "Mi", ""):
        count, rest = divmod(amount, _FACTORS[suffix] * _ONE)
        if not rest and (count or not suffix):
            return f"{count}{suffix}"
    return f"{amount}m"


def total(parts: Iterable[Resources]) -> Resources:
    summed: Counter[str] = Counter()
    for part in parts:
        summed.update(part)
    return dict(summed)


def times(count: int, resources: Resources) -> Resources:
    return {name: count * amount for name, amount in resources.items()}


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
    peak = {name: max(stage.get(name, 0) for stage in stages) for name in total(stages)}

    # A limit on the whole pod stands in only where no container asks, or for huge pages,
    # which cannot be overcommitted.
    pod_level = pod_spec.get("resources") or {}
    limits = parse_all(pod_level.get("limits"))
    binding = {name: limit for name, limit in limits.items() if name.startswith("hugepages-")}
    requests = limits | peak | binding | parse_all(pod_level.get("requests"))
    return total([requests, parse_all(pod_spec.get("overhead")) or overhead])


def _requests(container: Manifest) -> Resources:
    resources = container.get("resources") or {}
    return parse_all(resources.get("limits")) | parse_all(resources.get("requests"))
