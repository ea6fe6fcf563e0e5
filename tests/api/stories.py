"""Things that happen to a job, each with the one right outcome. They follow the pods, not the operator."""

import asyncio
from collections import defaultdict

import tenacity

from mpiflow.job import names
from mpiflow.job.parts import controller_uid
from mpiflow.kube.cache import Cache
from mpiflow.kube.errors import ApiError, KubeError, ignoring
from mpiflow.kube.resources import MPIJOBS, PODS, SERVICES
from mpiflow.local import simulator
from tests.api.harness import eventually, outcomes
from tests.builders import mpijob, template

SUCCEEDED = ("Succeeded", "Completed")
_PATIENCE_SECONDS = 600  # Only a guard against hanging, through many outages on a loaded machine.


class Ledger:
    """An async context manager that watches jobs and pods, and notes every launcher that ever ran."""

    def __init__(self, space):
        self.space = space
        self.runs = defaultdict(set)  # By the job's UID.
        self.overlaps = set()
        self.jobs, self.pods = (
            Cache(
                space.kube,
                resource,
                namespace=space.namespace,
                read=lambda each, _: each,
                group=lambda each: controller_uid(each["metadata"]) or "",
                on_change=on_change,
            )
            for resource, on_change in ((MPIJOBS, lambda _: None), (PODS, self._note))
        )

    async def __aenter__(self):
        self._watches = asyncio.gather(self.jobs.run(), self.pods.run())
        return self

    async def __aexit__(self, *_):
        self._watches.cancel()
        await asyncio.gather(self._watches, return_exceptions=True)

    def _note(self, group):
        launchers = [pod for pod in self.pods.members(group) if _is_launcher(pod)]
        phases = {pod["metadata"]["uid"]: pod["status"]["phase"] for pod in launchers}
        self.runs[group[1]] |= {uid for uid, phase in phases.items() if phase != "Pending"}
        if list(phases.values()).count("Running") > 1:
            self.overlaps.add(launchers[0]["metadata"]["name"])


def _is_launcher(pod):
    return pod["metadata"]["labels"][names.ROLE_LABEL] == names.LAUNCHER


# The API server may be restarting.
persistently = tenacity.retry(
    retry=tenacity.retry_if_exception_type(KubeError),
    wait=tenacity.wait_fixed(0.5),
    stop=tenacity.stop_after_delay(_PATIENCE_SECONDS),
    reraise=True,
)


class Play:
    """One job, for a story to be played on."""

    def __init__(self, ledger, name, **run_policy):
        self.name, self.uid = name, None
        self._ledger, self._space, self._run_policy = ledger, ledger.space, run_policy

    @property
    def status(self):
        job = self._ledger.jobs.get((self._space.namespace, self.name))
        return job.get("status", {}) if job and job["metadata"]["uid"] == self.uid else {}

    @persistently
    async def submit(self, run_policy=(), **spec):
        run_policy = {"backoffLimit": 0, **self._run_policy, **dict(run_policy)}
        try:
            await self._space.create(mpijob(self.name, run_policy=run_policy, **spec))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        self.uid = (await self._space.get(MPIJOBS, self.name))["metadata"]["uid"]

    async def until(self, test):
        await eventually(test, lambda: f"{self.name} got on; its status is {self.status}", _PATIENCE_SECONDS)

    async def until_running(self, pod):
        def is_running():
            own = self._ledger.pods.members((self._space.namespace, self.uid))
            return (f"{self.name}-{pod}", "Running") in (
                (p["metadata"]["name"], p["status"]["phase"]) for p in own
            )

        await self.until(is_running)

    @persistently
    async def exit(self, pod, code, reason=""):
        await self.until_running(pod)
        await self._space.exit(f"{self.name}-{pod}", code, reason)

    async def start(self, pod):
        await self._space.start(f"{self.name}-{pod}")

    @persistently
    async def evict(self, pod):
        with ignoring(404):
            await self._space.evict(f"{self.name}-{pod}")

    @persistently
    async def delete(self, resource, suffix=""):
        with ignoring(404):
            await self._space.delete(resource, self.name + suffix)

    @persistently
    async def edit(self, **run_policy):
        await self._space.edit(self.name, runPolicy=run_policy)

    @persistently
    async def spoil_service(self):
        """Return once it has been repaired."""
        await self._space.patch(SERVICES, self.name, {"spec": {"selector": {"spoilt": "yes"}}})

        async def is_repaired():
            return "spoilt" not in (await self._space.get(SERVICES, self.name))["spec"]["selector"]

        await self.until(is_repaired)

    async def ends_with(self, *expected):
        await self.until(lambda: "completionTime" in self.status)
        assert outcomes(self.status) == list(expected), f"{self.name}: {self.status}"
        assert self.status["state"] == ("Succeeded" if expected[-1] == SUCCEEDED else "Failed")


async def success(job):
    await job.submit(exit_code=0)
    await job.ends_with(SUCCEEDED)


async def collected_launcher(job):
    await job.submit()
    await job.exit("launcher", 0)
    await job.delete(PODS, "-launcher")
    await job.ends_with(SUCCEEDED)


async def failure(job):
    await job.submit({"backoffLimit": 1}, exit_code=3)
    await job.ends_with(("Failed", "Error"), ("Failed", "Error"))


async def crashed_worker(job):
    await job.submit()
    await job.until_running("launcher")
    await job.exit("worker-1", 137, "OOMKilled")
    await job.ends_with(("Failed", "OOMKilled"))


async def drained_worker(job):
    await job.submit({"restartOnWorkerLoss": False})  # An outage may delay the launcher's exit for long.
    await job.until_running("launcher")
    await job.evict("worker-0")
    await job.exit("launcher", 205)
    await job.exit("launcher-2", 0)
    await job.until(lambda: "completionTime" in job.status)
    # The worker may have gone before any operator saw why.
    reason = job.status["attempts"][0]["reason"]
    await job.ends_with(
        ("Disrupted", "Deleted" if reason == "Deleted" else "EvictionByEvictionAPI"), SUCCEEDED
    )


async def evicted_mpich_launcher(job):
    await job.submit(launcher={"template": template({simulator.STOP_CODE: "0"})}, mpiImplementation="MPICH")
    await job.until_running("launcher")
    await job.evict("launcher")
    await job.exit("launcher-2", 0)
    await job.ends_with(("Disrupted", "EvictionByEvictionAPI"), SUCCEEDED)


async def suspension(job):
    await job.submit()
    await job.until_running("launcher")
    await job.edit(suspend=True)
    await job.until(lambda: job.status.get("state") == "Suspended")
    await job.edit(suspend=False)
    await job.exit("launcher-2", 0)
    await job.ends_with(("Stopped", "Suspended"), SUCCEEDED)


async def slow_start(job):
    await job.submit(exit_code=0, worker={"template": template({simulator.MANUAL: ""})})
    await job.start("worker-0")
    await job.until(lambda: job.status.get("readyWorkers") == "1/2")
    await job.start("worker-1")
    await job.ends_with(SUCCEEDED)


async def edited_service(job):
    await job.submit()
    await job.until_running("launcher")
    await job.spoil_service()
    await job.exit("launcher", 0)
    await job.ends_with(SUCCEEDED)


async def same_name_again(job):
    await job.submit()
    await job.until_running("launcher")
    await job.delete(MPIJOBS)
    await success(job)


STORIES = (
    success,
    collected_launcher,
    failure,
    crashed_worker,
    drained_worker,
    evicted_mpich_launcher,
    suspension,
    edited_service,
    same_name_again,
)
