"""Plays the part of trials' programs, and follows sweeps."""

import asyncio
import contextlib

from mpiflow.kube.resources import MPIJOBS, MPISWEEPS
from mpiflow.local import simulator
from tests.api.harness import eventually


async def report(space, job, message, code=0):
    """End the job's launcher, once it runs, with a termination message."""
    await space.until_exists(MPIJOBS, job)
    status = await space.until_state("Running", job)

    def exited(pod):
        status = simulator.exited_status(pod, code)
        status["containerStatuses"][0]["state"]["terminated"]["message"] = message
        return status

    await space.set_pod_status(status["attempts"][-1]["pod"], exited)


async def until_sweep(space, test, name="tune"):
    latest = {}

    async def check():
        nonlocal latest
        latest = (await space.get(MPISWEEPS, name)).get("status", {})
        return latest if latest and test(latest) else None

    return await eventually(check, lambda: f"the status of {name} is {latest}")


def states(status):
    return [trial["state"] for trial in status.get("trials", ())]


@contextlib.asynccontextmanager
async def on_each_new_job(space, play):
    """Run `play(job)` for every MPIJob that is made. Yields the list of those jobs."""
    made = []
    listing = await space.kube.request("GET", MPIJOBS.path(space.namespace))

    async def watch(version):
        while True:
            async for kind, job in space.kube.watch(MPIJOBS, space.namespace, version):
                version = job["metadata"]["resourceVersion"]
                if kind == "ADDED":
                    made.append(job)
                    tasks.create_task(play(job))

    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(watch(listing.version))
        yield made
        watching.cancel()


def parameters(job):
    return job["spec"]["trial"]["parameters"]
