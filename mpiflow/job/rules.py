"""What makes a job valid. The operator and `mpiflow lint` share these rules."""

import copy
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from mpiflow.job import names, quantities
from mpiflow.job.model import MAX_DEPTH, Manifest, Model, format_time
from mpiflow.job.spec import MPIJobSpec

Parsed = TypeVar("Parsed", bound=Model)
FieldPath = tuple[str | int, ...]

NAME_PATTERN = "^[a-z]([-a-z0-9]*[a-z0-9])?$"
LABEL_PATTERN = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
DOMAIN_PATTERN = rf"{LABEL_PATTERN}(\.{LABEL_PATTERN})*"
MAX_HOST_NAME = 63

_SHOWN_KEYS = 8
_PLAINER = {"model_type": "Input should be a mapping", "extra_forbidden": "unknown field"}
_Quantities = dict[str, Annotated[Any, AfterValidator(quantities.parse)] | None]


# Only the parts of a pod template that we read or extend. The API server judges the rest.
class _Resources(Model):
    requests: _Quantities | None = None
    limits: _Quantities | None = None


class _Named(Model):
    name: str


class _Container(_Named):
    command: list[str | None] | None = None
    args: list[str | None] | None = None
    env: list[_Named] | None = None
    volume_mounts: list[Manifest] | None = None
    resources: _Resources | None = None
    security_context: Manifest | None = None
    lifecycle: Manifest | None = None


class _DnsConfig(Model):
    searches: list[str] | None = None


class _PodSpec(Model):
    containers: list[_Container] = Field(min_length=1)
    init_containers: list[_Container] | None = None
    volumes: list[Manifest] | None = None
    resources: _Resources | None = None
    overhead: _Quantities | None = None
    security_context: Manifest | None = None
    dns_config: _DnsConfig | None = None
    runtime_class_name: str | None = None
    scheduler_name: str | None = None
    priority_class_name: str | None = None
    termination_grace_period_seconds: Annotated[int, Field(le=2**31 - 1, strict=True)] | None = None


class _Metadata(Model):
    labels: dict[str, str | None] | None = None
    annotations: dict[str, str | None] | None = None


class _Template(Model):
    metadata: _Metadata | None = None
    spec: _PodSpec


def check(name: str, raw_spec: object) -> tuple[MPIJobSpec, list[str]]:
    """Return the spec and its problems. Fields that cannot be read take their defaults, so that a
    job that was edited badly can still be followed to its end."""
    problems = []
    if (path := _too_deep(raw_spec, MAX_DEPTH - 1)) is not None:
        problems.append(f"spec{_spell(path[:_SHOWN_KEYS])}...: nested more than {MAX_DEPTH} deep")
        raw_spec = _cut(raw_spec, MAX_DEPTH - 1)
    spec, faults = _salvage(MPIJobSpec, raw_spec, "spec", strict=True)
    return spec, problems + faults or [*_name_problems(name, spec), *_replica_problems(spec)]


def read_status(model: type[Parsed], raw_status: object) -> tuple[Parsed, list[str]]:
    """Return all that can be read of a status, and its problems. Storing it again puts them right."""
    return _salvage(model, raw_status, "status", strict=False)


def unknown_fields(raw_spec: object) -> list[list[str]]:
    """The paths of the fields that kubectl would refuse, and other clients would lose."""
    try:
        MPIJobSpec.model_validate(raw_spec, by_name=False, extra="forbid")
    except ValidationError as error:
        return [
            list(map(str, fault["loc"])) for fault in error.errors() if fault["type"] == "extra_forbidden"
        ]
    return []


def describe(error: ValidationError, root: str) -> list[str]:
    """Name each field at fault. Values are left out, since they may be secrets."""
    problems = []
    for fault in error.errors():
        path = _spell(fault["loc"])
        message = _PLAINER.get(fault["type"], fault["msg"])
        problems.append(f"{root}{path}: {message.removeprefix('Value error, ')}".lstrip("."))
    return problems


def _spell(path: Iterable[str | int]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)


def _too_deep(value: object, levels: int) -> FieldPath | None:
    """The path of the first list or mapping that lies below that many others."""
    if not isinstance(value, dict | list):
        return None
    if not levels:
        return ()
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if not isinstance(child, str) and (path := _too_deep(child, levels - 1)) is not None:
            return key, *path
    return None


def _cut(value: object, levels: int) -> object:
    if isinstance(value, dict):
        return {key: _cut(child, levels - 1) for key, child in value.items()} if levels else None
    if isinstance(value, list):
        return [_cut(child, levels - 1) for child in value] if levels else None
    return value


def _salvage(model: type[Parsed], raw: object, root: str, *, strict: bool) -> tuple[Parsed, list[str]]:
    """Each of the model's own fields must have a default."""
    problems: list[str] = []
    while True:
        try:
            return model.model_validate(raw or {}, by_name=False, strict=strict or None), problems
        except ValidationError as error:
            problems += describe(error, root)
            raw = _repaired(raw, error)


def _repaired(raw: object, error: ValidationError) -> object:
    """A copy without the fields at fault, nor the objects that lack a required field."""
    faults: dict[FieldPath, str] = {}
    for fault in error.errors():
        path = tuple(key for key in fault["loc"] if key != "[key]")
        faults[path[:-1] if fault["type"] == "missing" else path] = fault["type"]
    repaired = copy.deepcopy(raw)
    try:
        for path in sorted(faults, reverse=True):  # So that no deletion moves what is still to come.
            parent: Any = repaired
            for key in path[:-1]:
                parent = parent[key]
            if faults[path].startswith("datetime"):  # Without its time, what has ended would run again.
                parent[path[-1]] = format_time(datetime.now(UTC))
            else:
                del parent[path[-1]]
    except (LookupError, TypeError):
        return {}
    return repaired


def _name_problems(name: str, spec: MPIJobSpec) -> Iterator[str]:
    if not name:
        yield "metadata.name: Field required"
    elif not re.fullmatch(NAME_PATTERN, name):
        yield "metadata.name: must start with a letter and hold only lower-case letters, digits and '-'"
    worker = spec.mpi_replica_specs.get("Worker")
    last_host = names.worker(name, max((worker and worker.replicas) or 0, 1) - 1)
    if len(last_host) > MAX_HOST_NAME:
        yield f"metadata.name: the host name {last_host} is longer than {MAX_HOST_NAME} characters"


def _replica_problems(spec: MPIJobSpec) -> Iterator[str]:
    path = "spec.mpiReplicaSpecs"
    launcher = spec.mpi_replica_specs.get("Launcher")
    if launcher is None:
        yield f"{path}.Launcher: Field required"
    elif launcher.replicas not in (None, 1):
        yield f"{path}.Launcher.replicas: must be 1"
    elif launcher.restart_policy == "Always":
        yield f"{path}.Launcher.restartPolicy: must be OnFailure, Never or ExitCode"
    for role in ("Launcher", "Worker"):
        replica = spec.mpi_replica_specs.get(role)
        if replica is None or (role == "Worker" and not replica.replicas):
            continue
        try:
            _Template.model_validate(replica.template, by_name=False)
        except ValidationError as error:
            yield from describe(error, f"{path}.{role}.template")
