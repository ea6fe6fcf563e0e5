"""The activities of a job's workflow. Each takes references, and is safe to repeat."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from temporalio import activity

from activities import (
    checkpoints,
    launching,
    lingering,
    logs,
    lookups,
    parts,
    probes,
    publishing,
    removal,
    results,
)
from activities.attention import Attention
from activities.orders import OrderActivities
from activities.task import Task, answer, heartbeats, key_of, retried
from activities.view import ClusterView
from mpiflow.job import building, observe, policy, steps
from mpiflow.job.facts import Facts
from mpiflow.job.snapshot import Snapshot
from mpiflow.job.status import State
from mpiflow.job.steps import (
    Action,
    JobRef,
    Lookup,
    Note,
    Poll,
    Publication,
    Step,
    StepRequest,
    StepResult,
)
from mpiflow.kube.cache import Key
from mpiflow.kube.errors import KubeError
from mpiflow.kube.resources import MPIJOBS, PODS

Handler = Callable[[Task], Awaitable[StepResult | None]]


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
    Action.DELETE_OLDEST_LAUNCHER: removal.delete_pods,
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
    Action.READ_LAST_OUTPUT: logs.read_last_output,
    Action.READ_LOG_TAIL: logs.read_tail,
    Action.READ_LOG_SINCE_LOSS: logs.read_since_loss,
    Action.READ_POD_WARNING: probes.read_pod_warning,
    Action.READ_CLAIM_WARNING: checkpoints.read_warning,
    Action.READ_METRICS: results.read_metrics,
    Action.READ_PLACEHOLDERS: probes.read_placeholders,
}
_PACED = (Action.REMIND_SCHEDULER, Action.DELETE_OLDEST_LAUNCHER)


@dataclass(frozen=True)
class JobActivities:
    view: ClusterView
    attention: Attention[Facts, policy.Plan]

    def all(self) -> list[Callable[..., Any]]:
        handlers = _REPAIRS | _COMMITMENTS | _PROBES
        return [
            self.poll,
            *OrderActivities(self.view).all(),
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
                version = await publishing.announce_and_store(self.view, job, publication)
                await self.view.reach({MPIJOBS.key: version})
        with retried(ref):
            return await self._poll(ref)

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
                if action in lingering.AFTER and not (result.lapsed or result.refusal):
                    await lingering.linger(self.view, request.job)
            if not result.versions and not self.attention.is_acting(key):
                with contextlib.suppress(KubeError, TimeoutError):
                    result = result.but(poll=await self._poll(request.job))
            return result

        return step

    async def _take(self, action: Action, handler: Handler, request: StepRequest) -> StepResult:
        await self.view.reach({MPIJOBS.key: int(request.job_version), PODS.key: request.pods_version})
        snapshot = lookups.cached_snapshot(self.view, request.job)
        if snapshot is None or snapshot.job.version != request.job_version:
            return StepResult(lapsed=True)
        if action in _COMMITMENTS and not _is_settled(action, snapshot):
            version = await self.view.kube.version_of(MPIJOBS, *key_of(request.job))
            if version != request.job_version:
                return StepResult(lapsed=True, versions={MPIJOBS.key: int(version or 0)})
        task = Task(self.view, snapshot, request)
        return (await answer(handler(task))).but(versions=task.written)

    def _copy_note(self, key: Key, step: Step, result: StepResult) -> None:
        """Of the steps that change something, the policy remembers only refusals and those that it paces."""
        seen = self.attention.seen.get(key)
        if result.lapsed or not (seen and seen.acting_on):
            return
        earlier = self.attention.notes.get(key, {}).pop(step.key, None)
        if result.refusal or step.action in _PROBES or step.action in _PACED:
            note = Note.of(result, seen.acting_on, datetime.now(UTC), earlier)
            self.attention.notes.setdefault(key, {})[step.key] = note

    async def _poll(self, ref: JobRef) -> Poll:
        if (snapshot := await lookups.confirmed_snapshot(self.view, ref)) is None:
            self.attention.found_gone(key_of(ref))
            return Poll(final_status=self.view.final_statuses.get(ref.uid))
        facts = observe.observe(snapshot)
        notes = self.attention.notes.get(key_of(ref), {})
        self.attention.polled(key_of(ref), facts, policy.decide(facts, notes, snapshot.now))
        return Poll(facts=facts)


def _is_settled(action: Action, snapshot: Snapshot) -> bool:
    """A stored outcome never changes, so a cache that shows one cannot mislead these steps."""
    return action is Action.RELEASE_PODS or (action is Action.DELETE_PODS and snapshot.job.status.finished)
