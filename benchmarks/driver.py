"""Plays the user: submits jobs in one namespace, and watches what becomes of them."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import Self

from mpiflow.job import names
from mpiflow.kube.cache import Cache, Key
from mpiflow.kube.client import Kube
from mpiflow.kube.config import Target
from mpiflow.kube.resources import MPIJOBS, NAMESPACES, PODS, Object, Resource
from mpiflow.local import LightCluster, simulator

_IDLE_CONTAINER = {"name": "main", "image": "example.invalid/mpi", "command": ["mpirun"]}
_LONGEST_WAIT_SECONDS = 1800


async def timed(work: Awaitable[object]) -> float:
    start = time.perf_counter()
    await work
    return time.perf_counter() - start


class Driver:
    def __init__(self, cluster: LightCluster, namespace: str, *, for_upstream: bool) -> None:
        self.kube = Kube(Target(str(cluster.kubeconfig)))
        self.namespace = namespace
        self.simulator = simulator.PodSimulator(cluster.kubeconfig, namespace)
        self._for_upstream = for_upstream
        self._stack = contextlib.AsyncExitStack()
        self._changes: dict[str, asyncio.Event] = {}

    async def __aenter__(self) -> Self:
        await self._stack.enter_async_context(self.kube)
        await self.kube.request("POST", NAMESPACES.path(), {"metadata": {"name": self.namespace}})
        accounts = await self._watch(Resource.of("v1", "ServiceAccount"), None, lambda _: "")
        await self.until("", accounts.views)  # Pods are refused until the namespace has one.
        self._jobs = await self._watch(MPIJOBS, None, lambda job: job["metadata"]["name"])
        self._pods = await self._watch(
            PODS, names.JOB_LABEL, lambda pod: pod["metadata"]["labels"][names.JOB_LABEL]
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _watch(
        self, resource: Resource, labels: str | None, job_of: Callable[[Object], str]
    ) -> Cache[Object]:
        cache: Cache[Object] = Cache(
            self.kube,
            resource,
            namespace=self.namespace,
            labels=labels,
            read=lambda item, _: item,
            group=job_of,
            on_change=self._notice,
        )
        self._stack.callback(asyncio.create_task(cache.run()).cancel)
        await cache.filled()
        return cache

    def _notice(self, key: Key) -> None:
        if change := self._changes.pop(key[1], None):
            change.set()

    async def until(self, job: str, test: Callable[[], object]) -> None:
        async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
            while not test():
                await self._changes.setdefault(job, asyncio.Event()).wait()

    def status(self, job: str) -> Object:
        status: Object = (self._jobs.get((self.namespace, job)) or {}).get("status", {})
        return status

    async def until_condition(self, job: str, kind: str) -> None:
        def holds() -> bool:
            return any(
                (c["type"], c["status"]) == (kind, "True") for c in self.status(job).get("conditions", ())
            )

        await self.until(job, holds)

    def pod_count(self, job: str) -> int:
        return len(self._pods.members((self.namespace, job)))

    def launchers(self, job: str) -> list[Object]:
        pods = self._pods.members((self.namespace, job))
        return [pod for pod in pods if pod["metadata"]["labels"][names.ROLE_LABEL] == names.LAUNCHER]

    async def submit(
        self,
        name: str,
        workers: int,
        *,
        launcher: Object = _IDLE_CONTAINER,
        worker: Object = _IDLE_CONTAINER,
        **run_policy: object,
    ) -> None:
        roles = {
            "Launcher": {"replicas": 1, "template": {"spec": {"containers": [launcher]}}},
            "Worker": {"replicas": workers, "template": {"spec": {"containers": [worker]}}},
        }
        spec: Object = {"mpiReplicaSpecs": roles, "runPolicy": {"cleanPodPolicy": "Running", **run_policy}}
        if self._for_upstream:  # The default that its own CRD would store.
            spec["launcherCreationPolicy"] = "AtStartup"
        metadata = {"name": name, "namespace": self.namespace}
        await self.kube.create(
            {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": spec}
        )

    async def start(self, name: str, workers: int, **run_policy: object) -> None:
        await self.submit(name, workers, **run_policy)
        await self.until_condition(name, "Running")

    async def finish(self, job: str) -> None:
        """End a running job's simulated launcher with exit code 0, and wait for the verdict."""

        def running() -> list[Object]:
            return [pod for pod in self.launchers(job) if pod["status"]["phase"] == "Running"]

        await self.until(job, running)
        (launcher,) = running()
        path = PODS.path(self.namespace, launcher["metadata"]["name"], "status")
        await self.kube.patch(path, {"status": simulator.exited_status(launcher, 0)})
        await self.until_condition(job, "Succeeded")

    async def run(self, name: str, workers: int, **run_policy: object) -> None:
        await self.start(name, workers, **run_policy)
        await self.finish(name)

    async def edit(self, job: str, **spec: object) -> None:
        await self.kube.patch(MPIJOBS.path(self.namespace, job), {"spec": spec})
