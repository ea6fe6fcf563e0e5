"""The asyncio client. The blocking client and the command are thin layers over it."""

import asyncio
import builtins
import contextlib
import os
import uuid
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Self

import tenacity

from mpiflow.client import description, history, manifests, trials, watching
from mpiflow.client.description import Description
from mpiflow.client.errors import (
    AlreadyExistsError,
    ClientError,
    InvalidJobError,
    NotFoundError,
    RefusedError,
    WaitTimeoutError,
)
from mpiflow.client.history import PastJob
from mpiflow.client.job import Job
from mpiflow.client.logs import LogLine, LogReader
from mpiflow.client.sweeps import SweepVerbs
from mpiflow.job import checkpoints, names, orders
from mpiflow.job.model import Manifest
from mpiflow.job.orders import Order
from mpiflow.job.status import State
from mpiflow.kube.client import Kube
from mpiflow.kube.config import Target
from mpiflow.kube.errors import ApiError, ignoring
from mpiflow.kube.resources import CLAIMS, MPIJOBS

_MERGE_PATCH = "application/merge-patch+json"


class AsyncClient(SweepVerbs):
    """Runs and steers MPIJobs with your own Kubernetes credentials. Use it with `async with`.

    Unset arguments follow kubectl. A method that takes a job takes its name in the client's namespace,
    or a `Job`, which stands for that very job and never for a later one of the same name.
    """

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
    ) -> None:
        self.kube = Kube(Target(os.fspath(kubeconfig) if kubeconfig else None, context))
        self._namespace = namespace

    async def __aenter__(self) -> Self:
        await self.kube.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.kube.__aexit__()

    @property
    def namespace(self) -> str:
        return self._namespace or self.kube.default_namespace

    def namespace_for(self, manifest: Manifest) -> str:
        """Where a manifest goes. As in kubectl, it may not contradict a namespace that was asked for."""
        own: str | None = (manifest.get("metadata") or {}).get("namespace")
        if own and self._namespace and own != self._namespace:
            raise InvalidJobError(f"the manifest's namespace is {own}, but {self._namespace} was asked for")
        return own or self.namespace

    async def submit(self, manifest: Manifest, *, replace: bool = False, dry_run: bool = False) -> Job:
        """Create a job. With `replace`, first delete the one that has its name, if the new one is valid.

        The new job takes over the old one's checkpoint claim.
        """
        manifest = manifests.checked(manifest)
        manifest["metadata"]["namespace"] = self.namespace_for(manifest)
        try:
            return await self._create(manifest, dry_run)
        except AlreadyExistsError:  # The API server says so only of a manifest that it would accept.
            if not replace:
                raise
        await manifests.vet_rendered_pods(self.kube, manifest)
        metadata = manifest["metadata"]
        if found := await self.kube.get(MPIJOBS, metadata["namespace"], metadata["name"]):
            old = Job(found)
            if old.resolved.spec.checkpoint or manifest["spec"].get("checkpoint") is not None:
                await self._spare_claim(old, dry_run)
            if not dry_run:
                await self.delete(old)
        return Job(manifest) if dry_run else await self._create(manifest, dry_run)

    async def _create(self, manifest: Manifest, dry_run: bool) -> Job:
        namespace = manifest["metadata"]["namespace"]
        return Job(await manifests.create(self.kube, MPIJOBS, namespace, manifest, dry_run))

    async def _spare_claim(self, job: Job, dry_run: bool) -> None:
        # A job that cannot be deleted must keep its claim.
        await self.kube.delete(MPIJOBS.path(job.namespace, job.name), job.uid, dryRun=["All"])
        try:
            if patch := checkpoints.sparing(await self.kube.get(CLAIMS, job.namespace, job.name), job.uid):
                query = {"dryRun": "All"} if dry_run else {}
                await self.kube.patch(CLAIMS.path(job.namespace, job.name), patch, strategic=True, **query)
        except ApiError as error:
            if not error.is_refusal:
                raise
            raise RefusedError(
                f"{job.name} was not replaced, since its checkpoint claim could not be kept: {error}; "
                "to start without its checkpoints, delete the job first"
            ) from error

    async def submit_trial(
        self,
        trial: Manifest,
        parameters: Mapping[str, object] | None = None,
        *,
        metrics: Sequence[str] = (),
        id: str | None = None,
        dry_run: bool = False,
    ) -> Job:
        """Create a trial's MPIJob. Repeated with the same `id`, it returns the job that it made before."""
        manifest = trials.job_for(trials.with_metrics(trial, metrics), parameters, id)
        namespace = self.namespace_for(manifest)
        if trial.keys() & {"template", "kind"}:
            await trials.vet_pods(self.kube, namespace, manifest)
        try:
            return await self.submit(manifest, dry_run=dry_run)
        except AlreadyExistsError as error:
            made = await self.kube.get(MPIJOBS, namespace, manifest["metadata"]["name"])
            submitted = manifest["metadata"]["annotations"][names.SUBMITTED_ANNOTATION]
            # The stored spec will not do, since defaults, Kueue and resizes change it.
            if made and Job(made).resolved.annotations.get(names.SUBMITTED_ANNOTATION) == submitted:
                return Job(made)
            raise AlreadyExistsError(f"{error}, with other parameters or another spec") from None

    async def run_trial(
        self,
        trial: Manifest,
        parameters: Mapping[str, object] | None = None,
        *,
        metrics: Sequence[str] = (),
        id: str | None = None,
        timeout: float | None = None,
    ) -> Job:
        """Submit a trial and return it once it has ended, with its `metrics` if it succeeded."""
        job = await self.submit_trial(trial, parameters, metrics=metrics, id=id)
        return await self.wait(job, timeout=timeout)

    async def get(self, job: str | Job) -> Job:
        """The job as it is now."""
        namespace, name = (self.namespace, job) if isinstance(job, str) else (job.namespace, job.name)
        manifest = await self.kube.get(MPIJOBS, namespace, name) if name else None
        if manifest is None:
            raise NotFoundError(f"there is no MPIJob {name!r} in namespace {namespace}")
        if isinstance(job, Job) and job.uid != manifest["metadata"]["uid"]:
            raise job.deleted_error()
        return Job(manifest)

    async def list(self, *, all_namespaces: bool = False, selector: str | None = None) -> builtins.list[Job]:
        """Jobs by namespace and name. `selector` is a label selector, as in `team=vision`."""
        namespace = None if all_namespaces else self.namespace
        return [Job(item) for item in await self.kube.items(MPIJOBS, namespace, labelSelector=selector)]

    async def describe(self, job: str | Job) -> Description:
        """The job with its timeline, its pods, and why it waits or failed."""
        return await description.describe(self.kube, await self.get(job))

    async def history(
        self, name: str | None = None, *, all_namespaces: bool = False, limit: int = 50
    ) -> builtins.list[PastJob]:
        """Recent jobs, deleted ones included. Only this method needs Temporal: set TEMPORAL_ADDRESS."""
        return await history.past_jobs(None if all_namespaces else self.namespace, name, limit)

    async def logs(
        self,
        job: str | Job,
        *,
        follow: bool = False,
        attempt: int | None = None,
        worker: int | None = None,
        container: str | None = None,
        tail: int | None = None,
    ) -> AsyncGenerator[LogLine]:
        """The log of an attempt's launcher, by default the latest's, or that of a worker by its index.

        With `follow`, wait for it and go on through later attempts until the job has ended.
        """
        if attempt is not None and worker is not None:
            raise ClientError("choose an attempt or a worker: one worker's log may span several attempts")
        reader = LogReader(self.kube, await self.get(job), container, tail)
        if worker is None:
            lines = reader.follow_launchers(attempt) if follow else reader.launcher(attempt)
        else:
            lines = reader.follow_worker(worker) if follow else reader.worker(worker)
        async with contextlib.aclosing(lines):
            async for line in lines:
                yield line

    async def watch(self, job: str | Job) -> AsyncGenerator[Job]:
        """Yield the job at each change, until it has ended. Outlasts restarts of the API server."""
        first = await self.get(job)
        async with contextlib.aclosing(watching.follow(self.kube, MPIJOBS, first.manifest)) as versions:
            async for manifest in versions:
                yield (latest := Job(manifest))
                if latest.finished:
                    return
        raise first.deleted_error()

    async def wait(
        self,
        job: str | Job,
        *,
        state: State | str | None = None,
        timeout: float | None = None,
        on_change: Callable[[Job], object] = lambda job: None,
    ) -> Job:
        """Return the job once it is in `state` or has ended either way. Raises if it turns Invalid."""
        wanted = State(state) if state else None
        latest = None
        try:
            async with asyncio.timeout(timeout), contextlib.aclosing(self.watch(job)) as versions:
                async for latest in versions:
                    on_change(latest)
                    if wanted and latest.state is wanted:
                        break
                    _raise_if_invalid(latest)
        except TimeoutError:
            name, now = job if isinstance(job, str) else job.name, f"; {latest.summary}" if latest else ""
            raise WaitTimeoutError(f"gave up waiting for {name} after {timeout:g} s{now}") from None
        assert latest is not None
        return latest

    async def suspend(self, job: str | Job) -> Job:
        """Stop the job's pods until it is resumed."""
        return await self._order(job, Order(verb="suspend"))

    async def resume(self, job: str | Job) -> Job:
        """Start a suspended job again. One in a Kueue queue is refused: Kueue decides when it runs."""
        return await self._order(job, Order(verb="resume"))

    async def scale(self, job: str | Job, workers: int) -> Job:
        """Change the number of workers."""
        return await self._order(job, Order(verb="scale", workers=workers))

    async def restart(self, job: str | Job) -> Job:
        """Replace all of the job's pods, at no cost in retries."""
        return await self._order(job, Order(verb="restart", token=str(uuid.uuid4())))

    async def cancel(self, job: str | Job, *, by: str = "a user") -> Job:
        """Stop the job's pods for good. It ends Failed, with the reason Cancelled."""
        return await self._order(job, Order(verb="cancel", source=by))

    @tenacity.retry(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.status == 409),
        wait=tenacity.wait_random_exponential(0.02, max=1),
        stop=tenacity.stop_after_attempt(12),
        reraise=True,
    )
    async def _order(self, job: str | Job, order: Order) -> Job:
        live = await self.get(job)
        try:
            patch = orders.patch_for(live.resolved, order)
        except orders.OrderRefusedError as error:
            raise RefusedError(f"cannot {order.verb} {live.name}: {error}") from None
        patch.setdefault("metadata", {})["resourceVersion"] = live.resolved.version
        path = MPIJOBS.path(live.namespace, live.name)
        return Job((await self.kube.request("PATCH", path, patch, content_type=_MERGE_PATCH)).body)

    async def delete(self, job: str | Job, *, wait: bool = True) -> None:
        """Delete the job and all that it made. With `wait`, return once its name is free."""
        live = await self.get(job)
        await self.kube.delete(
            MPIJOBS.path(live.namespace, live.name), live.uid, propagationPolicy="Background"
        )
        if wait:
            with ignoring(404), contextlib.suppress(NotFoundError):
                async for _ in watching.follow(self.kube, MPIJOBS, (await self.get(live)).manifest):
                    pass


def _raise_if_invalid(job: Job) -> None:
    judged = job.status.observed_generation == job.manifest["metadata"]["generation"]
    if judged and job.state is State.INVALID:
        raise InvalidJobError(f"{job.name} cannot run until it is corrected: {job.message}")
