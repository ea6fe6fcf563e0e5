"""Runs many tries at once: starts each job, deals its fault, and follows it to its end."""

import asyncio
import collections
import contextlib
import signal
import time
import uuid

from mpiflow.job import names
from mpiflow.kube.client import Kube
from mpiflow.kube.config import Target
from mpiflow.kube.errors import ApiError, UnreachableError, ignoring
from mpiflow.kube.resources import MPIJOBS, PODS
from mpiflow.local import LocalClusterError
from tests.pods.matrix import cells
from tests.pods.matrix.evidence import Evidence, pod_state

_BUSY_SECONDS = 15  # A job that takes longer after its fault only waits, and lets another start.
_IGNORED_AFTER_STEPS = 20


async def run(cluster, tries, *, parallel, patience, on_result=lambda evidence: None):
    """`tries` are pairs of a cell and a number. A power cut leaves the second node off."""
    namespace = f"matrix-{uuid.uuid4().hex[:8]}"
    cluster.kubectl("create", "namespace", namespace)
    cluster.kubectl.apply(_in_namespace(namespace, cells.SCRIPTS))
    async with Kube(Target(str(cluster.kubeconfig))) as kube:
        runner = _Runner(cluster, kube, namespace, parallel, patience, on_result)
        return await runner.run([Evidence(cell, number) for cell, number in tries])


def _in_namespace(namespace, manifest):
    return {**manifest, "metadata": {**manifest["metadata"], "namespace": namespace}}


class _Runner:
    def __init__(self, cluster, kube, namespace, parallel, patience, on_result):
        self.cluster, self.kube, self.namespace = cluster, kube, namespace
        self.slots = asyncio.Semaphore(parallel)
        self.patience = patience
        self.on_result = on_result
        self.latest = {}  # Pods and jobs, by name.
        self.states = collections.defaultdict(list)  # By a pod's UID, with times.

    async def run(self, tries):
        jobs = [_Try(self, f"try-{index}", evidence) for index, evidence in enumerate(tries)]
        to_cut = [job for job in jobs if job.cell.fault == "powercut"]
        async with asyncio.TaskGroup() as group:
            watches = [group.create_task(self._watch(resource)) for resource in (PODS, MPIJOBS)]
            if to_cut:  # First, so that the other tries fill the minutes until Kubernetes evicts the pods.
                await self._cut_power_under(to_cut)
            await asyncio.gather(*(job.finish() if job in to_cut else self._run_one(job) for job in jobs))
            for watch in watches:
                watch.cancel()
        return tries

    async def _cut_power_under(self, jobs):
        async def start(job):
            async with self.slots:
                await job.start()

        label = f"{cells.LAUNCHER_NODE_LABEL}=true"
        await self.kubectl("label", "node", cells.CUT_NODE, label)
        await asyncio.gather(*map(start, jobs))
        for job in jobs:
            job.fault_time = time.monotonic()
        await asyncio.to_thread(self.cluster.servers[cells.CUT_NODE].kill)
        await self.kubectl("cordon", cells.CUT_NODE)  # Else new pods go there until it shows as dead.
        await self.kubectl("label", "node", cells.SAFE_NODE, label)

    async def _run_one(self, job):
        async with self.slots:
            await job.start()
            try:
                await job.deal_fault()
            except (ApiError, LocalClusterError) as error:  # One try is lost, and not the whole run.
                job.evidence.error = str(error)
            finishing = asyncio.create_task(job.finish())
            await asyncio.wait([finishing], timeout=_BUSY_SECONDS)
        await finishing

    async def _watch(self, resource):
        while True:
            with ignoring(410), contextlib.suppress(UnreachableError):
                listing = await self.kube.request("GET", resource.path(self.namespace))
                for found in listing.body["items"]:
                    self._record(resource, found)
                async for change, found in self.kube.watch(resource, self.namespace, listing.version):
                    if change != "BOOKMARK":
                        self._record(resource, found, gone=change == "DELETED")

    def _record(self, resource, found, gone=False):
        self.latest[found["metadata"]["name"]] = found
        if resource is PODS:
            states, state = self.states[found["metadata"]["uid"]], pod_state(found, gone)
            if not states or states[-1][1] != state:
                states.append((time.monotonic(), state))

    async def kubectl(self, *args):
        return await asyncio.to_thread(self.cluster.kubectl, f"--namespace={self.namespace}", *args)


class _Try:
    def __init__(self, runner, name, evidence):
        self.runner, self.name, self.evidence = runner, name, evidence
        self.kube, self.cell = runner.kube, evidence.cell
        self.path = MPIJOBS.path(runner.namespace, name)
        self.launcher = self.victim = self.following = None
        self.fault_time = self.steps_at_fault = 0

    @property
    def status(self):
        return self.runner.latest.get(self.name, {}).get("status", {})

    @property
    def steps(self):
        return self.evidence.log.count(" on 2 ranks")

    async def start(self):
        """Return once both ranks are at work."""
        await self.kube.create(_in_namespace(self.runner.namespace, self.cell.manifest(self.name)))
        latest, launcher = self.runner.latest, names.launcher(self.name, 1)
        if await self._until(lambda: launcher in latest and latest[launcher]["status"]["phase"] != "Pending"):
            self.following = asyncio.create_task(self._follow(launcher))
            await self._until(lambda: self.steps >= 2 or self.following.done())
        if self.steps < 2:
            self.evidence.error = "The ranks did not start."
            return
        self.launcher = latest[launcher]
        pods = [latest[names.worker(self.name, index)] for index in (1, 0)]
        if self.cell.role == "launcher":
            pods = [self.launcher]
        if self.cell.fault == "powercut":
            pods = [pod for pod in pods if pod["spec"]["nodeName"] == cells.CUT_NODE]
        self.victim = pods[0]

    async def deal_fault(self):
        if self.evidence.error:
            return
        self.fault_time, self.steps_at_fault = time.monotonic(), self.steps
        name = self.victim["metadata"]["name"]
        path = PODS.path(self.runner.namespace, name)
        match self.cell.fault:
            case "eviction":
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
                await self.kube.request("POST", f"{path}/eviction", eviction)
            case "deletion":
                await self.kube.request("DELETE", path)
            case "scaledown":
                await self.kube.patch(self.path, {"spec": {"mpiReplicaSpecs": {"Worker": {"replicas": 1}}}})
            case "sigkill" | "sigterm":
                node = self.runner.cluster.servers[self.victim["spec"]["nodeName"]]
                container = self.victim["status"]["containerStatuses"][0]["containerID"]
                number = signal.Signals[self.cell.fault.upper()]
                await asyncio.to_thread(node.signal_container, container, number)
            case "oom":
                # Killing frees none of a file in memory, so the kernel goes on, largest process first.
                fill = ("dd", "if=/dev/zero", f"of={cells.MEMORY_PATH}/fill", "bs=64K")
                with contextlib.suppress(LocalClusterError):  # It is killed too.
                    await self.runner.kubectl("exec", name, "--", *fill)

    async def finish(self):
        evidence = self.evidence
        if not evidence.error:
            await self._until(lambda: self.status.get("completionTime") or self._ignored_the_signal())
            evidence.seconds = round(time.monotonic() - self.fault_time, 1)
            evidence.unharmed = self._ignored_the_signal()
            await asyncio.sleep(2)  # A loss can show after the job's end.
            evidence.launcher, evidence.victim = self._states(self.launcher), self._states(self.victim)
        evidence.status = self.status
        if evidence.status.get("state") == "Succeeded":
            chunks = self.kube.stream(self._log_path(evidence.status["attempts"][-1]["pod"]), {})
            with contextlib.suppress(ApiError):  # A launcher that is gone has left no marker.
                evidence.last_log = b"".join([chunk async for chunk in chunks]).decode(errors="replace")
        if self.following:
            self.following.cancel()
        await self.kube.request("DELETE", self.path)
        self.runner.on_result(evidence)

    def _ignored_the_signal(self):
        """As a shell does that is a container's first process."""
        went_on = self.steps > self.steps_at_fault + _IGNORED_AFTER_STEPS
        signalled = (self.cell.role, self.cell.fault) == ("launcher", "sigterm")
        return signalled and went_on and self.status["attempt"] == 1

    def _states(self, pod):
        states = self.runner.states[pod["metadata"]["uid"]]
        return [
            {"at": round(at - self.fault_time, 2), **state} for at, state in states if at > self.fault_time
        ]

    def _log_path(self, pod):
        return PODS.path(self.runner.namespace, pod, "log")

    async def _follow(self, pod):
        with contextlib.suppress(ApiError, UnreachableError):
            async for chunk in self.kube.stream(self._log_path(pod), {"follow": "true"}):
                self.evidence.log += chunk.decode(errors="replace")

    async def _until(self, condition):
        deadline = time.monotonic() + self.runner.patience
        while not condition() and time.monotonic() < deadline:  # noqa: ASYNC110 - it reads only memory
            await asyncio.sleep(0.2)
        return condition()
