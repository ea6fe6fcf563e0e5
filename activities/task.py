"""What every step is handed, and the few moves that steps share."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeVar

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from activities import restores
from activities.view import ClusterView
from mpiflow.job import names, parts
from mpiflow.job.crd import INSTALL_CRDS
from mpiflow.job.events import Event, ObjectVersion
from mpiflow.job.model import Manifest, Model, clip
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.pods import Pod
from mpiflow.job.restores import is_restored
from mpiflow.job.snapshot import Snapshot
from mpiflow.job.status import Cause
from mpiflow.job.steps import JobRef, StepRequest, StepResult, Versions
from mpiflow.kube.cache import Key
from mpiflow.kube.client import Kube, Reply
from mpiflow.kube.errors import ApiError, KubeError, ignoring
from mpiflow.kube.resources import PODS, Resource

Item = TypeVar("Item")

_log = structlog.get_logger()
# Half of the client's limit, so that a huge job always leaves room for the others.
_SIDE_BY_SIDE = 32
_HEARTBEAT_SECONDS = 1
_NAME_TAKEN = "ErrResourceExists"


class RefusedError(Exception):
    """The cluster said no. The workflow shows why, and asks again later."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.cause = Cause(reason=reason, message=clip(message))


@dataclass
class Task:
    view: ClusterView
    snapshot: Snapshot
    request: StepRequest
    written: Versions = field(default_factory=dict)
    _is_clear: bool = field(default=False, init=False)  # Of restored pods. A step checks once.

    @property
    def kube(self) -> Kube:
        return self.view.kube

    @property
    def job(self) -> MPIJob:
        return self.snapshot.job

    @property
    def key(self) -> Key:
        return self.job.namespace, self.job.name

    @property
    def pods(self) -> list[Pod]:
        """The pods that the step names. Under a job that goes on, any that changed since the poll
        are spared, so that the workflow sees what happened to them first."""
        selected = self.snapshot.select(self.request.pods) if self.request.pods else ()
        if self.job.status.finished:
            return list(selected)
        return [pod for pod in selected if pod.version <= self.request.pods_version]

    def wrote(self, resource: Resource, version: int | str) -> None:
        self.written[resource.key] = max(self.written.get(resource.key, 0), int(version))

    async def patch(self, resource: Resource, name: str, uid: str, patch: Manifest) -> None:
        """Patch that very object, if it is still there."""
        patch = patch | {"metadata": {"uid": uid, **patch.get("metadata", {})}}
        with ignoring(404, 409):
            reply = await self.kube.patch(resource.path(self.job.namespace, name), patch, strategic=True)
            self.wrote(resource, reply.version)

    async def delete(self, resource: Resource, name: str, uid: str, **options: object) -> None:
        await self.kube.delete(resource.path(self.job.namespace, name), uid, **options)
        await self.view.shows_deletion(self.key, resource, name, uid)

    async def create(self, manifest: Manifest) -> Reply | None:
        """None means that the name is taken."""
        if manifest["kind"] == PODS.kind and not self._is_clear:
            await self.clear_restored()
        try:
            reply = await self.kube.create(manifest)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            return None
        self.wrote(Resource.of(manifest["apiVersion"], manifest["kind"]), reply.version)
        return reply

    async def clear_restored(self) -> None:
        """The job starts nothing while pods from a backup may run, since both would write its checkpoints."""
        if pods := await restores.reclaim(self.view, self.key):
            raise RefusedError(_NAME_TAKEN, f"waiting for the restored pod {pods[0]} to stop")
        self._is_clear = True

    async def fetch_own(self, manifest: Manifest) -> Manifest | None:
        """The live object of that name. One that the job does not own is never touched."""
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        live = await self.kube.get(Resource.of(manifest["apiVersion"], kind), self.job.namespace, name)
        if live and parts.controller_uid(live["metadata"]) != self.job.uid:
            message = f'Resource "{name}" of Kind "{kind}" already exists and is not managed by MPIJob'
            owners = live["metadata"].get("ownerReferences", ())
            if is_restored(live["metadata"], self.job.name, self.job.uid):
                await self.clear_restored()
                raise RefusedError(_NAME_TAKEN, f"waiting for the restored {kind} {name} to be replaced")
            if any((each["kind"], each["name"]) == (names.KIND, self.job.name) for each in owners):
                message = f"waiting for {kind} {name}, of an earlier job of this name, to be removed"
            raise RefusedError(_NAME_TAKEN, message)
        return live

    async def for_each(self, items: Iterable[Item], act: Callable[[Item], Awaitable[object]]) -> None:
        """Act side by side. A refusal or an edit to the job stops it; a few lost requests do not."""
        queue = iter(items)
        failures: list[Exception] = []

        async def lane() -> None:
            written_earlier: Versions = {}
            for item in queue:
                refused = any(isinstance(failure, RefusedError) for failure in failures)
                if refused or len(failures) >= _SIDE_BY_SIDE or self.job_has_changed():
                    return
                try:
                    # Writing faster than a watch delivers would put every other job's news behind ours.
                    await self.view.reach(written_earlier)
                    written_earlier = dict(self.written)
                    await act(item)
                except (KubeError, RefusedError, TimeoutError) as failure:
                    failures.append(failure)

        async with asyncio.TaskGroup() as lanes:
            for _ in range(_SIDE_BY_SIDE):
                lanes.create_task(lane())
        if failures:
            raise next((failure for failure in failures if isinstance(failure, RefusedError)), failures[0])

    def job_has_changed(self) -> bool:
        now = self.view.jobs.get(self.key)
        return now is None or now.version != self.job.version


async def record(kube: Kube, job: MPIJob | ObjectVersion, event: Event) -> None:
    """An Event that is refused, as in a namespace that is going, must not hold the job up."""
    try:
        await kube.create(event.to_manifest(job, datetime.now(UTC)))
    except ApiError as error:
        if error.is_refusal:
            _log.warning("an Event was refused", reason=event.reason, error=str(error))
        elif error.reason != "AlreadyExists":
            raise


async def store_status(kube: Kube, resource: Resource, key: Key, version: str, status: Model) -> Reply | None:
    """None means that the object has changed since that version, or is gone."""
    patch: list[Manifest] = [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
        {"op": "add", "path": "/status", "value": status.to_manifest()},
    ]
    try:
        with ignoring(404, 409):
            # Strict, since a CRD that dropped our fields would make us forget what we have run.
            return await kube.patch(resource.path(*key, "status"), patch, fieldValidation="Strict")
    except ApiError as error:
        if "unknown field" not in str(error):
            raise
        # As when a GitOps tool puts an old CRD back. The error quotes the object, which no history may.
        message = f"the installed {resource.kind} CRD would drop mpiflow's fields; run: {INSTALL_CRDS}"
        raise KubeError(message) from None
    return None


async def answer(step: Awaitable[StepResult | None]) -> StepResult:
    """A refusal is a result, for the workflow to show and to wait out."""
    try:
        return await step or StepResult()
    except RefusedError as refusal:
        return StepResult(refusal=refusal.cause)
    except ApiError as error:
        if not error.is_refusal:
            raise
        return StepResult(refusal=Cause(reason="RequestRefused", message=clip(str(error))))


def key_of(ref: JobRef) -> Key:
    return ref.namespace, ref.name


@contextlib.contextmanager
def heartbeats() -> Iterator[None]:
    """By the clock: every wait in a step has a time limit, but some are longer than a heartbeat's."""

    async def beat() -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            activity.heartbeat()

    with contextlib.ExitStack() as stack:
        if not activity.info().is_local:
            stack.callback(asyncio.create_task(beat()).cancel)
        yield


@contextlib.contextmanager
def retried(ref: JobRef) -> Iterator[None]:
    """Hand trouble with the cluster to Temporal's retries, as one line rather than a traceback."""
    with structlog.contextvars.bound_contextvars(job=f"{ref.namespace}/{ref.name}"):
        try:
            yield
        except (KubeError, TimeoutError) as error:
            message = clip(str(error) or "the operator's cache is behind the API server")
            _log.warning(
                "a step failed and will be retried", step=activity.info().activity_type, error=message
            )
            benign = ApplicationErrorCategory.BENIGN
            raise ApplicationError(message, type=type(error).__name__, category=benign) from None
