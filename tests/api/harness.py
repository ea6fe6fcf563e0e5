"""Drives jobs in one namespace of a light cluster, as a user and a kubelet would."""

import asyncio
import inspect
import time

from mpiflow.job import names
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import EVENTS, MPIJOBS, PODS, Resource
from mpiflow.local import simulator

# Only a guard against hanging: no test measures speed.
PATIENCE_SECONDS = 90


async def eventually(check, what=None, patience=PATIENCE_SECONDS):
    """Return the first true result of `check`, which may be async."""
    deadline = time.monotonic() + patience
    while True:
        result = check()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"never happened: {what() if callable(what) else what or check}"
        await asyncio.sleep(0.1)


def condition(status, kind):
    return next((each for each in status.get("conditions", ()) if each["type"] == kind), {})


def outcomes(status):
    return [(attempt.get("outcome"), attempt.get("reason")) for attempt in status["attempts"]]


class Space:
    def __init__(self, kube, namespace):
        self.kube, self.namespace = kube, namespace
        self.simulator = None

    async def create(self, manifest):
        metadata = {**manifest["metadata"], "namespace": self.namespace}
        return (await self.kube.create({**manifest, "metadata": metadata})).body

    async def get(self, resource, name):
        return await self.kube.get(resource, self.namespace, name)

    async def names(self, resource, **query):
        items = await self.kube.items(resource, self.namespace, **query)
        return sorted(item["metadata"]["name"] for item in items)

    async def patch(self, resource: Resource, name, patch, subresource=""):
        await self.kube.patch(resource.path(self.namespace, name, subresource), patch)

    async def delete(self, resource, name, **options):
        await self.kube.request("DELETE", resource.path(self.namespace, name), options)

    async def edit(self, name="pi", **spec):
        await self.patch(MPIJOBS, name, {"spec": spec})

    async def status(self, name="pi"):
        return (await self.get(MPIJOBS, name)).get("status", {})

    async def until(self, test, name="pi"):
        """Wait for a status that passes the test, and return it."""
        latest = {}

        async def check():
            nonlocal latest
            latest = await self.status(name)
            return latest if latest and test(latest) else None

        return await eventually(check, lambda: f"the status of {name} is {latest}")

    async def until_state(self, state, name="pi", attempt=None):
        return await self.until(
            lambda s: s.get("state") == state and attempt in (None, s.get("attempt")), name
        )

    async def until_waiting(self, reason, name="pi"):
        status = await self.until(lambda s: condition(s, "Waiting").get("reason") == reason, name)
        return condition(status, "Waiting")["message"]

    async def until_exists(self, resource, name):
        return await eventually(lambda: self.get(resource, name), f"{name} exists")

    async def until_gone(self, resource, name):
        async def check():
            return await self.get(resource, name) is None

        await eventually(check, f"{name} is gone")

    async def until_pods(self, *expected):
        async def check():
            return await self.names(PODS) == sorted(expected)

        await eventually(check, f"the pods are {expected}")

    async def worker_uids(self):
        pods = await self.kube.items(PODS, self.namespace, labelSelector=f"{names.ROLE_LABEL}=worker")
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in pods}

    async def events(self, name="pi"):
        found = await self.kube.items(EVENTS, self.namespace, fieldSelector=f"involvedObject.name={name}")
        return [event for event in found if event["involvedObject"]["kind"] == names.KIND]

    async def until_event(self, reason, name="pi"):
        async def check():
            return next((event for event in await self.events(name) if event["reason"] == reason), None)

        return await eventually(check, f"{name} has a {reason} Event")

    async def set_pod_status(self, name, status_of):
        await self.patch(PODS, name, {"status": status_of(await self.until_exists(PODS, name))}, "status")

    async def place(self, pod):
        await self.until_exists(PODS, pod)
        binding = {"metadata": {"name": pod}, "target": {"name": simulator.NODE}}
        with ignoring(409):
            await self.kube.request("POST", PODS.path(self.namespace, pod, "binding"), binding)

    async def start(self, pod):
        """Run a pod that the simulator leaves alone."""
        await self.place(pod)
        await self.set_pod_status(pod, simulator.running_status)

    async def exit(self, pod, code, reason="", **how):
        await self.set_pod_status(pod, lambda each: simulator.exited_status(each, code, reason, **how))

    async def evict(self, pod):
        """Through the Eviction API, as a drain does."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        await self.kube.request("POST", PODS.path(self.namespace, pod, "eviction"), eviction)
