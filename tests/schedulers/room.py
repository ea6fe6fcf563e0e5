"""Nodes of a fixed size, and jobs that compete for them."""

import pytest

from mpiflow.job import names
from mpiflow.kube.resources import PODS, Resource
from tests.api.harness import Space, condition, eventually
from tests.builders import mpijob, template

NODES = Resource("v1", "Node", "nodes", namespaced=False)
every_launcher_policy = pytest.mark.parametrize("policy", [None, "AtStartup", "WaitForWorkersReady"])


class Room(Space):
    """Every pod takes one device, as it would a GPU. The device is this test's own, so that even a
    scheduler's sums over the whole cluster see nothing of other tests."""

    def __init__(self, kube, namespace, scheduler):
        super().__init__(kube, namespace)
        self.scheduler = scheduler
        self.device = f"example.com/{namespace}"

    async def add_node(self, devices, name="a", labels=None, taints=()):
        name = f"{self.namespace}-{name}"
        size = {"cpu": "64", "memory": "256Gi", "pods": "110", self.device: str(devices)}
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
            "status": {
                "capacity": size,
                "allocatable": size,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }
        await self.kube.create(node)
        # A new node is tainted as not ready, and no node controller runs here.
        await self.kube.patch(NODES.path(name=name), {"spec": {"taints": list(taints)}})
        return name

    async def submit(self, name="pi", *, workers=3, labels=None, pods=None, scheduling=None, **spec):
        role = {"template": template(pods, resources={"limits": {self.device: 1}})}
        scheduling = {"scheduler": self.scheduler, **(scheduling or {})}
        run_policy = {"cleanPodPolicy": "All", "schedulingPolicy": scheduling, **spec.pop("run_policy", {})}
        job = mpijob(name, workers=workers, launcher=role, worker=role, run_policy=run_policy, **spec)
        job["metadata"]["labels"] = labels or {}
        await self.create(job)

    async def pods(self, job=None):
        selector = job and f"{names.JOB_LABEL}={job}"
        return await self.kube.items(PODS, self.namespace, labelSelector=selector)

    async def holders(self):
        """The names of all pods that take up room, a scheduler's placeholders included."""
        holding = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
        return await self.names(PODS, fieldSelector=holding)

    async def until_holders(self, *expected):
        async def check():
            nonlocal latest
            latest = await self.holders()
            return latest == sorted(expected)

        latest = None
        await eventually(check, lambda: f"the room is held by {expected}, not by {latest}")

    async def until_unschedulable(self, name="pi"):
        """Wait for the scheduler's word in the job's status, and return it."""

        def says_why(status):
            return condition(status, "Waiting").get("reason") in ("GangUnschedulable", "Unschedulable")

        return (await self.until(says_why, name))["message"]

    async def until_one_runs(self, *jobs):
        async def check():
            return [job for job in jobs if (await self.status(job)).get("state") == "Running"]

        (first,) = await eventually(check, f"one of {jobs} runs")
        return first

    async def finish(self, name="pi"):
        status = await self.until_state("Running", name)
        await self.exit(status["attempts"][-1]["pod"], 0)
        return await self.until_state("Succeeded", name)


def pods_of(job, workers=3, attempt=1):
    return [names.launcher(job, attempt), *(names.worker(job, index) for index in range(workers))]
