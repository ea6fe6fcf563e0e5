"""Run Kubeflow MPIJobs on Kubernetes, each as a durable Temporal workflow."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mpiflow.client.aio import AsyncClient as AsyncClient
    from mpiflow.client.description import Description as Description
    from mpiflow.client.errors import AlreadyExistsError as AlreadyExistsError
    from mpiflow.client.errors import ClientError as ClientError
    from mpiflow.client.errors import InvalidJobError as InvalidJobError
    from mpiflow.client.errors import NotFoundError as NotFoundError
    from mpiflow.client.errors import RefusedError as RefusedError
    from mpiflow.client.errors import TemporalError as TemporalError
    from mpiflow.client.errors import WaitTimeoutError as WaitTimeoutError
    from mpiflow.client.history import PastJob as PastJob
    from mpiflow.client.job import Job as Job
    from mpiflow.client.logs import LogLine as LogLine
    from mpiflow.client.manifests import load as load
    from mpiflow.client.sweeps import Sweep as Sweep
    from mpiflow.client.sync import Client as Client
    from mpiflow.job.status import State as State
    from mpiflow.kube.errors import KubeError as KubeError

# Loaded when first used, so that the command's help and a workflow's imports stay cheap.
_HOMES = {
    "AlreadyExistsError": "client.errors",
    "AsyncClient": "client.aio",
    "Client": "client.sync",
    "ClientError": "client.errors",
    "Description": "client.description",
    "InvalidJobError": "client.errors",
    "Job": "client.job",
    "KubeError": "kube.errors",
    "LogLine": "client.logs",
    "NotFoundError": "client.errors",
    "PastJob": "client.history",
    "RefusedError": "client.errors",
    "State": "job.status",
    "Sweep": "client.sweeps",
    "TemporalError": "client.errors",
    "WaitTimeoutError": "client.errors",
    "load": "client.manifests",
}

if not TYPE_CHECKING:  # A type checker would take any name for an export.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'mpiflow' has no attribute {name!r}")
        return getattr(importlib.import_module(f"mpiflow.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
