"""The activities of a job's workflow. Each takes references, and is safe to repeat."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import structlog
from temporalio import activity

from activities import checkpoints, launching, parts, probes, removal, results
from activities.attention import Attention
from activities.task import Task, answer, heartbeats, key_of, record, retried, store_status
from activities.view import ClusterView
from mpiflow.job import building, events, names, observe, orders, policy, steps
from mpiflow.job.facts import Facts
from mpiflow.job.model import Manifest, clip
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.parts import controller_uid
from mpiflow.job.snapshot import Snapshot
from mpiflow.job.status import Cause, State
from mpiflow.job.steps import (
    Action,
    JobRef,
    Lookup,
    Note,
    Poll,
    Publication,
    SignalRequest,
    Step,
    StepRequest,
    StepResult,
)
from mpiflow.kube.cache import Key
from mpiflow.kube.errors import ApiError, KubeError
from mpiflow.kube.resources import BATCH_JOBS, MPIJOBS, PODS, Resource

Handler = Callable[[Task], Awaitable[StepResult | None]]

_log = structlog.get_logger()
_TRIES_FOR_WARNINGS = 4
_WARNING_SECONDS = 3

_REPAIRS: dict[Action, Handler] = {
    action: partial(parts.ensure, part) for part, action in building.PART_ACTIONS.items()
}
_REPAIRS[Action.CLAIM] = checkpoints.ensure
# These start or destroy something, so they first check that the live job is still the one polled.
_COMMITMENTS: dict[Action, Handler] = {
    Action.CREATE_WORKERS: launching.create_workers,
    Action.CREATE_LAUNCHER: partial(launching.create_launcher, held=False),
    Action.CREATE_HELD_LAUNCHER: partial(launching.create_launcher, held=True),
    Action.OPEN_GATE: launching.open_gate,
    Action.ADOPT_BATCH_JOB: launching.adopt_batch_job,
    Action.DELETE_PODS: removal.delete_pods,
    Action.HALT_PODS: removal.halt_pods,
    Action.RELEASE_PODS: removal.release_pods,
    Action.FORCE_DELETE_PODS: removal.force_delete_pods,
    Action.RELEASE_BATCH_JOB: removal.release_batch_job,
    Action.DELETE_BATCH_JOB: removal.delete_batch_job,
    Action.REMIND_SCHEDULER: parts.touch_group,
    Action.DELETE_POD_GROUP: parts.delete_group,
    Action.DELETE_PARTS: parts.delete_all,
    Action.DELETE_JOB: removal.delete_job,
}
_PROBES: dict[Action, Handler] = {
    Action.VET_LAUNCHER: launching.vet_launcher,
    Action.READ_STOP_EVENTS: probes.read_stop_events,
    Action.READ_HALT_EVENTS: probes.read_halt_events,
    Action.COPY_EVICTIONS: probes.copy_evictions,
    Action.READ_NODE_LEASES: probes.read_node_leases,
    Action.READ_LAST_OUTPUT: probes.read_last_output,
    Action.READ_POD_WARNING: probes.read_pod_warning,
    Action.READ_CLAIM_WARNING: checkpoints.read_warning,
    Action.READ_METRICS: results.read_metrics,
    Action.READ_PLACEHOLDERS: probes.read_placeholders,
}


@dataclass(frozen=True)
class JobActivities:
    view: ClusterView
    attention: Attention[Facts, policy.Plan]

    def all(self) -> list[Callable[..., Any]]:
        handlers = _REPAIRS | _COMMITMENTS | _PROBES
        return [
            self.poll,
            self.obey,
            *map(self._publisher, State),
            *(self._step(*each) for each in handlers.items()),
        ]

    @activity.defn(name=steps.POLL)
    async def poll(self, lookup: Lookup) -> Poll:
        with retried(lookup.job):
            await self.view.reach(lookup.versions)
            return await self._poll(lookup.job)

    def _publisher(self, state: State) -> Callable[..., Any]:
        @activity.defn(name=steps.publishing(state))
        async def publish(publication: Publication) -> Poll:
            return await self.publish(publication)

        return publish

    async def publish(self, publication: Publication) -> Poll:
        """Store a status unless the job has changed since it was worked out, then poll."""
        ref = publication.job
        with retried(ref), self.attention.acting(key_of(ref)):
            await self.view.reach({MPIJOBS.key: int(publication.job_version)})
            job = self.view.jobs.get(key_of(ref))
            if job and job.version == publication.job_version:
                await self.view.reach({MPIJOBS.key: await self._announce_and_store(job, publication)})
        with retried(ref):
            return await self._poll(ref)

    async def _announce_and_store(self, job: MPIJob, publication: Publication) -> int:
        """An Event that a crash repeats is dropped as a duplicate."""
        announced = list(events.announce(job, publication.status))
        # A crash must not lose a warning, so those go first. The rest are not worth a delay.
        await asyncio.gather(*(self._insist_on(job, event) for event in announced if event.warning))
        rest = (record(self.view.kube, job, event) for event in announced if not event.warning)
        version, _ = await asyncio.gather(self._store(job, publication), asyncio.gather(*rest))
        return version

    async def _insist_on(self, job: MPIJob, event: events.Event) -> None:
        """Events often have an etcd of their own, whose outage must not hold the job up."""
        for _ in range(_TRIES_FOR_WARNINGS):
            with contextlib.suppress(KubeError, TimeoutError):
                await asyncio.wait_for(record(self.view.kube, job, event), _WARNING_SECONDS)
                return
        _log.warning("could not record an Event", reason=event.reason)

    async def _store(self, job: MPIJob, publication: Publication) -> int:
        key = key_of(publication.job)
        if reply := await store_status(self.view.kube, MPIJOBS, key, job.version, publication.status):
            if publication.status.state != job.status.state:
                _log.info(f"job is {publication.status.state}", message=publication.status.message)
            return reply.version
        live = await self._live_job(publication.job)
        return int(live.version) if live else 0

    @activity.defn(name=steps.OBEY)
    async def obey(self, request: SignalRequest) -> StepResult:
        """Write a signal's order to the MPIJob, or record why it changes nothing."""
        with retried(request.job):
            if (job := await self._live_job(request.job)) is None:
                return StepResult(refusal=Cause(reason="SignalIgnored", message="the job is gone"))
            complaint = request.complaint
            if order := request.order:
                try:
                    patch = orders.patch_for(job, order)
                    patch.setdefault("metadata", {})["resourceVersion"] = job.version
                    reply = await self.view.kube.patch(MPIJOBS.path(job.namespace, job.name), patch)
                    return StepResult(versions={MPIJOBS.key: reply.version})
                except (orders.OrderRefusedError, ApiError) as error:
                    if isinstance(error, ApiError) and not error.is_refusal:
                        raise
                    complaint = f"{order.verb} changed nothing: {error}"
            cause = Cause(reason="SignalIgnored", message=clip(complaint or ""))
            await record(self.view.kube, job, events.Event(cause.reason, cause.message, warning=True))
            return StepResult(refusal=cause)

    def _step(self, action: Action, handler: Handler) -> Callable[..., Any]:
        @activity.defn(name=action.value)
        async def step(request: StepRequest) -> StepResult:
            key = key_of(request.job)
            with retried(request.job), self.attention.acting(key), heartbeats():
                result = await self._take(action, handler, request)
                self._copy_note(key, Step(action=action, pods=request.pods), result)
                with contextlib.suppress(TimeoutError):  # The step is done; the next poll can wait for it.
                    await self.view.reach(result.versions)
                    result = result.but(versions={})
            if not result.versions and not self.attention.is_acting(key):
                with contextlib.suppress(KubeError, TimeoutError):
                    result = result.but(poll=await self._poll(request.job))
            return result

        return step

    async def _take(self, action: Action, handler: Handler, request: StepRequest) -> StepResult:
        await self.view.reach({MPIJOBS.key: int(request.job_version), PODS.key: request.pods_version})
        snapshot = self._snapshot(request.job)
        if snapshot is None or snapshot.job.version != request.job_version:
            return StepResult(lapsed=True)
        if action in _COMMITMENTS and not _is_settled(action, snapshot):
            version = await self.view.kube.version_of(MPIJOBS, *key_of(request.job))
            if version != request.job_version:
                return StepResult(lapsed=True, versions={MPIJOBS.key: int(version or 0)})
        task = Task(self.view, snapshot, request)
        return (await answer(handler(task))).but(versions=task.written)

    def _copy_note(self, key: Key, step: Step, result: StepResult) -> None:
        """Of the steps that change something, the policy remembers only refusals and reminders."""
        seen = self.attention.seen.get(key)
        if result.lapsed or not (seen and seen.acting_on):
            return
        earlier = self.attention.notes.get(key, {}).pop(step.key, None)
        if result.refusal or step.action in _PROBES or step.action is Action.REMIND_SCHEDULER:
            note = Note.of(result, seen.acting_on, datetime.now(UTC), earlier)
            self.attention.notes.setdefault(key, {})[step.key] = note

    async def _poll(self, ref: JobRef) -> Poll:
        """A cache's word is enough for what is there, but not for what is gone."""
        snapshot = self._snapshot(ref)
        if snapshot is None and (job := await self._live_job(ref)):
            await self.view.reach({MPIJOBS.key: int(job.version)})
            snapshot = self._snapshot(ref)
        if snapshot and (
            versions := await self._find_launcher(snapshot) or await self._find_worker(snapshot)
        ):
            await self.view.reach(versions)
            snapshot = self._snapshot(ref)
        if snapshot is None:
            self.attention.forget(key_of(ref))
            return Poll(final_status=self.view.final_statuses.get(ref.uid))
        facts = observe.observe(snapshot)
        notes = self.attention.notes.get(key_of(ref), {})
        self.attention.polled(key_of(ref), facts, policy.decide(facts, notes, snapshot.now))
        return Poll(facts=facts)

    async def _find_launcher(self, snapshot: Snapshot) -> steps.Versions:
        """Look for a launcher that the status knows and the cache does not, and restore its labels."""
        job, attempt = snapshot.job, snapshot.job.status.open_attempt
        if (
            not attempt
            or not attempt.pod
            or (snapshot.batch_launcher if attempt.adopted else snapshot.launcher)
        ):
            return {}
        if attempt.adopted:
            return await self._relabel(job, BATCH_JOBS, attempt.pod, {"app": job.name})
        own = {**job.own_labels, names.ROLE_LABEL: names.LAUNCHER, names.ATTEMPT_LABEL: str(attempt.number)}
        return await self._relabel(job, PODS, attempt.pod, own)

    async def _find_worker(self, snapshot: Snapshot) -> steps.Versions:
        """The same for a worker, since one that seems to have vanished may restart the launcher."""
        job, missing = snapshot.job, snapshot.missing_indexes
        if not (snapshot.launcher and missing and len(snapshot.intact_crew) < job.status.workers):
            return {}
        own = {**job.own_labels, names.ROLE_LABEL: names.WORKER}
        return await self._relabel(job, PODS, names.worker(job.name, missing[0]), own)

    async def _relabel(self, job: MPIJob, resource: Resource, name: str, labels: Manifest) -> steps.Versions:
        live = await self.view.kube.get(resource, job.namespace, name)
        if live is None or controller_uid(live["metadata"]) != job.uid:
            return {}
        metadata = {"uid": live["metadata"]["uid"], "labels": labels}
        reply = await self.view.kube.patch(resource.path(job.namespace, name), {"metadata": metadata})
        return {resource.key: reply.version}

    def _snapshot(self, ref: JobRef) -> Snapshot | None:
        snapshot = self.view.snapshot(key_of(ref))
        return snapshot if snapshot and snapshot.job.uid == ref.uid else None

    async def _live_job(self, ref: JobRef) -> MPIJob | None:
        manifest = await self.view.kube.get(MPIJOBS, ref.namespace, ref.name)
        job = MPIJob.read(manifest, self.view.options) if manifest else None
        return job if job and job.uid == ref.uid and not job.deleting else None


def _is_settled(action: Action, snapshot: Snapshot) -> bool:
    """A stored outcome never changes, so a cache that shows one cannot mislead these steps."""
    return action is Action.RELEASE_PODS or (action is Action.DELETE_PODS and snapshot.job.status.finished)
