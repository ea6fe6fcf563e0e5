"""The activities of a sweep's workflow. Each takes references, and is safe to repeat."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from temporalio import activity

from activities import checkpoints, proposals, sweep_restores
from activities.attention import Attention
from activities.sweep_view import SweepView
from activities.task import RefusedError, answer, key_of, retried, store_status
from mpiflow.job import names, orders
from mpiflow.job.checkpoints import may_hold_data
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.parts import controller_uid
from mpiflow.job.steps import JobRef, Lookup, StepResult, Versions
from mpiflow.job.tuning import policy, tensorboard
from mpiflow.job.tuning.ledger import Ledger, with_standing
from mpiflow.job.tuning.policy import SweepAction, SweepFacts, SweepPlan, SweepPoll, SweepRequest
from mpiflow.job.tuning.spec import SweepSpec
from mpiflow.job.tuning.status import SweepStatus
from mpiflow.job.tuning.sweep import MPISweep
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError, ignoring
from mpiflow.kube.resources import CLAIMS, MPIJOBS, MPISWEEPS, Resource

_Handler = Callable[[Ledger, SweepRequest], Awaitable[Versions]]


@dataclass(frozen=True)
class SweepActivities:
    view: SweepView
    attention: Attention[SweepFacts, SweepPlan]

    @property
    def _kube(self) -> Kube:
        return self.view.cluster.kube

    def all(self) -> list[Callable[..., Any]]:
        handlers: dict[SweepAction, _Handler] = {
            SweepAction.TENSORBOARD: self._create_tensorboard,
            SweepAction.PROPOSE: self._propose,
            SweepAction.DISCARD: self._discard_jobs,
            SweepAction.CREATE: self._create_trials,
            SweepAction.CANCEL: self._cancel_trials,
        }
        steps = (self._step(str(name), handler) for name, handler in handlers.items())
        return [self.poll, self.publish, *steps]

    @activity.defn(name=policy.POLL)
    async def poll(self, lookup: Lookup) -> SweepPoll:
        key = key_of(lookup.job)
        with retried(lookup.job):
            await self.view.cluster.reach(lookup.versions)
            if (ledger := await self._ledger(lookup.job)) is None:
                self.attention.found_gone(key)
                return SweepPoll()
        facts = ledger.facts()
        self.attention.polled(key, facts, policy.decide(facts))
        return SweepPoll(facts=facts)

    @activity.defn(name=policy.PUBLISH)
    async def publish(self, request: SweepRequest) -> StepResult:
        """A refusal fails it, and so is logged, since no status can then show it."""
        assert request.standing
        with retried(request.sweep), self.attention.acting(key_of(request.sweep)):
            # The cache is enough here: the write itself checks the version.
            if (ledger := await self._unchanged_ledger(request, request.version)) is None:
                return StepResult(lapsed=True)
            now = _now()
            status = with_standing(ledger.status(now), request.standing, now)
            return StepResult(versions=await self._store(ledger.sweep, status))

    def _step(self, name: str, handler: _Handler) -> Callable[..., Any]:
        @activity.defn(name=name)
        async def step(request: SweepRequest) -> StepResult:
            key = key_of(request.sweep)

            async def act(ledger: Ledger) -> StepResult:
                return StepResult(versions=await handler(ledger, request))

            with retried(request.sweep), self.attention.acting(key):
                # A cache that lags could show a trial as proposed that has long since run.
                version = await self._kube.version_of(MPISWEEPS, *key)
                if (ledger := await self._unchanged_ledger(request, version)) is None:
                    return StepResult(lapsed=True)
                return await answer(act(ledger))

        return step

    async def _unchanged_ledger(self, request: SweepRequest, latest: str | None) -> Ledger | None:
        """None if the sweep has changed since the request was decided on."""
        await self.view.cluster.reach({MPISWEEPS.key: int(latest or 0)})
        ledger = await self._ledger(request.sweep)
        return ledger if ledger and latest == ledger.sweep.version == request.version else None

    async def _ledger(self, ref: JobRef) -> Ledger | None:
        """A cache's word is enough for what is there, but not for what is gone."""
        key = key_of(ref)
        ledger = self.view.ledger(key)
        if ledger is None or ledger.sweep.uid != ref.uid:
            await self._catch_up_with(MPISWEEPS, *key)
            ledger = self.view.ledger(key)
        if ledger and ledger.written_off:
            await asyncio.gather(*(self._catch_up_with(MPIJOBS, key[0], name) for name in ledger.written_off))
            ledger = Ledger(ledger.sweep, ledger.find_job)
        return ledger if ledger and ledger.sweep.uid == ref.uid else None

    async def _catch_up_with(self, resource: Resource, namespace: str, name: str) -> None:
        version = await self._kube.version_of(resource, namespace, name)
        await self.view.cluster.reach({resource.key: int(version or 0)})

    async def _propose(self, ledger: Ledger, request: SweepRequest) -> Versions:
        """Parameters are stored before their job is made, so no crash loses or redraws a trial that ran."""
        try:
            drawn = await asyncio.to_thread(
                proposals.propose, _spec(ledger), ledger.sweep.seed, ledger.trials, request.size
            )
        except ImportError as error:
            message = f"the operator cannot propose trials ({error}); install it as mpiflow[sweeps]"
            raise RefusedError("OptunaMissing", message) from error
        return await self._store(ledger.sweep, ledger.status(_now(), drawn))

    async def _create_trials(self, ledger: Ledger, request: SweepRequest) -> Versions:
        jobs = [ledger.sweep.trial_job(_spec(ledger), number) for number in ledger.uncreated[: request.size]]
        # One goes alone, so that a refusal costs one request.
        versions = [await self._create(ledger.sweep, job) for job in jobs[:1]]
        versions += await asyncio.gather(*(self._create(ledger.sweep, job) for job in jobs[1:]))
        return {MPIJOBS.key: max(versions, default=0)}

    async def _discard_jobs(self, ledger: Ledger, request: SweepRequest) -> Versions:
        await asyncio.gather(*map(self._discard, ledger.discardable[: request.size]))
        return {}

    async def _discard(self, job: MPIJob) -> None:
        """One that has changed since we looked may have launched, and so is looked at again."""
        key, unchanged = (job.namespace, job.name), {"uid": job.uid, "resourceVersion": job.version}
        path = MPIJOBS.path(*key)
        if await self._kube.delete(path, job.uid, preconditions=unchanged, propagationPolicy="Background"):
            await self.view.cluster.shows_deletion(key, MPIJOBS, job.name, job.uid)
        else:
            await self._catch_up_with(MPIJOBS, *key)

    async def _cancel_trials(self, ledger: Ledger, request: SweepRequest) -> Versions:
        versions = await asyncio.gather(*map(self._cancel, ledger.uncancelled[: request.size]))
        return {MPIJOBS.key: max(versions, default=0)}

    async def _cancel(self, job: MPIJob) -> int:
        try:
            patch = orders.patch_for(job, orders.Order(verb="cancel", source="its sweep"))
        except orders.OrderRefusedError as error:
            raise RefusedError("CannotCancel", f"cannot cancel {job.name}: {error}") from error
        patch["metadata"]["uid"] = job.uid
        with ignoring(404, 409):
            return (await self._kube.patch(MPIJOBS.path(job.namespace, job.name), patch)).version
        return 0

    async def _create_tensorboard(self, ledger: Ledger, _: SweepRequest) -> Versions:
        sweep, storage = ledger.sweep, _spec(ledger).tensorboard
        assert storage
        claim, deployment = tensorboard.manifests(sweep, storage, self.view.cluster.options.tensorboard_image)
        await sweep_restores.reclaim_tensorboard(self._kube, sweep)
        if sweep.status.tensorboard_digest:
            await self._discard_outdated_claim(sweep, claim)
        for manifest in (claim, deployment):
            await self._create(sweep, manifest)
        made = {"tensorboard": tensorboard.name(sweep), "tensorboard_digest": sweep.tensorboard_digest}
        return await self._store(sweep, sweep.status.but(**made))

    async def _discard_outdated_claim(self, sweep: MPISweep, wanted: Manifest) -> None:
        """A claim's spec cannot be edited, so one that has not bound is made again."""
        name = wanted["metadata"]["name"]
        live = await self._kube.get(CLAIMS, sweep.namespace, name)
        if not live or controller_uid(live["metadata"]) != sweep.uid or may_hold_data(live):
            return
        stamp = live["metadata"].get("annotations", {}).get(names.STORAGE_ANNOTATION)
        if stamp != wanted["metadata"]["annotations"][names.STORAGE_ANNOTATION]:
            await checkpoints.delete_empty(self._kube, live)
            raise RefusedError("ClaimOutdated", f"waiting for the unbound claim {name} to be deleted")

    async def _create(self, sweep: MPISweep, manifest: Manifest) -> int:
        """Return its version, whether this try made it or an earlier one."""
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        try:
            return (await self._kube.create(manifest, fieldValidation="Strict")).version
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        live = await self._kube.get(Resource.of(manifest["apiVersion"], kind), sweep.namespace, name)
        if live is None or not (
            controller_uid(live["metadata"]) == sweep.uid or tensorboard.is_orphan(sweep, live["metadata"])
        ):
            raise RefusedError("ErrResourceExists", f"{kind} {name} exists already, and is not this sweep's")
        return int(live["metadata"]["resourceVersion"])

    async def _store(self, sweep: MPISweep, status: SweepStatus) -> Versions:
        key = sweep.namespace, sweep.name
        if reply := await store_status(self._kube, MPISWEEPS, key, sweep.version, status):
            return {MPISWEEPS.key: reply.version}
        await self._catch_up_with(MPISWEEPS, *key)
        return {}


def _spec(ledger: Ledger) -> SweepSpec:
    assert ledger.sweep.spec, "the policy plans no such step for an invalid sweep"
    return ledger.sweep.spec


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
