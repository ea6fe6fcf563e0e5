"""Gang schedulers. Each is one file in this folder with one `Backend`; nothing else names it."""

import importlib
import pkgutil

from mpiflow.job import names
from mpiflow.job.gangs.base import Backend, Gang, Overheads, Standing
from mpiflow.job.model import Manifest, digest
from mpiflow.job.mpijob import MPIJob

__all__ = [
    "BACKENDS",
    "GROUP_APIS",
    "TIMEOUT_REASONS",
    "Backend",
    "Gang",
    "Overheads",
    "Standing",
    "backend_for",
    "enlist",
    "is_gang_scheduled",
    "placeholders",
    "stamp",
]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

BACKENDS = tuple(kind() for kind in sorted(Backend.__subclasses__(), key=lambda kind: kind.order))
GROUP_APIS = tuple(backend.group_api for backend in BACKENDS if backend.group_api)
TIMEOUT_REASONS = tuple(backend.timeout_reason for backend in BACKENDS if backend.timeout_reason)


def backend_for(job: MPIJob) -> Backend | None:
    return next((backend for backend in BACKENDS if backend.applies_to(job)), None)


def is_gang_scheduled(job: MPIJob) -> bool:
    """Any scheduler but the default may be waiting to see the whole job, launcher included."""
    schedulers = {spec.get("schedulerName") or "default-scheduler" for spec in job.pod_specs}
    return backend_for(job) is not None or bool(schedulers - {"default-scheduler"})


def placeholders(job: MPIJob) -> str | None:
    backend = backend_for(job)
    return backend.placeholders(job) if backend else None


def enlist(gang: Gang, role: str, pod: Manifest) -> None:
    if backend := backend_for(gang.job):
        backend.enlist(gang, role, pod)
        pod["metadata"]["annotations"][names.GANG_ANNOTATION] = stamp(gang, role)


def stamp(gang: Gang, role: str) -> str:
    """A digest of what a pod is told about its gang. One that waits on old terms may wait for ever."""
    blank: Manifest = {"metadata": {"labels": {}, "annotations": {}}, "spec": {}}
    if backend := backend_for(gang.job):
        backend.enlist(gang, role, blank)
    return digest(blank)
