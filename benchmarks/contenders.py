"""The operators in the race, each run under a service account whose writes the API server logs."""

import asyncio
import contextlib
import itertools
import json
import os
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import yaml
from temporalio.client import Client, WorkflowHandle

from benchmarks.driver import Driver
from benchmarks.latency import delayed
from mpiflow.job import names
from mpiflow.local import LightCluster
from mpiflow.local.operator import Operator
from mpiflow.local.process import Server

_ACCOUNT = "contender"
_LIMITS = ("kube-api-qps", "kube-api-burst", "controller-queue-rate-limit", "controller-queue-burst")
_LIFTED = (*(f"--{limit}=5000" for limit in _LIMITS), "--threadiness=16")
_heats = itertools.count(1)


@dataclass(frozen=True)
class Contender:
    name: str
    binary: Path | None = None  # mpi-operator's.
    flags: tuple[str, ...] = ()


MPIFLOW = Contender("mpiflow")
SHIPPED, LIFTED = "mpi-operator, shipped", "mpi-operator, limits lifted"


def lineup(upstream: Path | None) -> list[Contender]:
    rivals = [Contender(LIFTED, upstream, _LIFTED), Contender(SHIPPED, upstream)] if upstream else []
    return [MPIFLOW, *rivals]


def audit_flags(folder: Path) -> list[str]:
    rules = [
        {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
        {
            "level": "Metadata",
            "users": [f"system:serviceaccount:default:{_ACCOUNT}"],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        },
    ]
    policy = {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": rules,
    }
    (folder / "audit.json").write_text(json.dumps(policy))
    return [f"--audit-policy-file={folder / 'audit.json'}", f"--audit-log-path={folder / 'audit.log'}"]


def prepare(cluster: LightCluster) -> None:
    cluster.install_crds()
    cluster.kubectl("create", "serviceaccount", _ACCOUNT)
    account = f"--serviceaccount=default:{_ACCOUNT}"
    cluster.kubectl("create", "clusterrolebinding", _ACCOUNT, "--clusterrole=cluster-admin", account)
    time.sleep(5)  # Until a CRD is this old, the API server delays each creation by 2 s.


@dataclass(frozen=True)
class Heat:
    """One contender, alone in a new namespace."""

    cluster: LightCluster
    operator: Server
    driver: Driver

    def writes(self) -> int:
        """By the operator, so far."""
        return (
            (self.cluster.state_dir / "audit.log")
            .read_bytes()
            .count(f'"namespace":"{self.driver.namespace}"'.encode())
        )

    def cpu_seconds(self) -> dict[str, float]:
        pids = {**self.cluster.pids, "operator": self.operator.pid, "driver": os.getpid()}
        fields = {
            name: Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            for name, pid in pids.items()
        }
        return {
            name: (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK") for name, stat in fields.items()
        }

    def cpu_since(self, before: dict[str, float]) -> dict[str, float]:
        return {name: seconds - before[name] for name, seconds in self.cpu_seconds().items()}

    async def workflow(self, name: str, prefix: str = "") -> WorkflowHandle[object, object]:
        client = await Client.connect(self.cluster.temporal_address)
        return client.get_workflow_handle(names.workflow_id(self.driver.namespace, name, prefix))

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self.operator.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


@contextlib.asynccontextmanager
async def heat(cluster: LightCluster, contender: Contender, round_trip: float = 0) -> AsyncIterator[Heat]:
    namespace = f"heat-{next(_heats)}"
    async with contextlib.AsyncExitStack() as stack:
        driver = await stack.enter_async_context(
            Driver(cluster, namespace, for_upstream=bool(contender.binary))
        )
        server = (
            await stack.enter_async_context(delayed(cluster.api_url, round_trip))
            if round_trip
            else cluster.api_url
        )
        env = {**cluster.env, "KUBECONFIG": str(_kubeconfig(cluster, server))}
        flags = (f"--namespace={namespace}", f"--lock-namespace={namespace}", *contender.flags)
        log = cluster.state_dir / "logs" / f"{namespace}.log"
        if contender.binary:
            operator = Server(
                contender.name,
                [contender.binary, *flags],
                log=log,
                env=env,
                is_ready=lambda: "Started workers" in log.read_text(),
            )
        else:
            operator = Operator(env, *flags, "--monitoring-port=0", log=log)  # The default, for both.
        await asyncio.to_thread(operator.start)
        stack.callback(operator.kill)
        yield Heat(cluster, operator, driver)


def _kubeconfig(cluster: LightCluster, server: str) -> Path:
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = server
    config["users"][0]["user"] = {
        "token": cluster.kubectl("create", "token", _ACCOUNT, "--duration=6h").strip()
    }
    path = cluster.state_dir / "kubeconfig-contender"
    path.write_text(yaml.safe_dump(config))
    return path
