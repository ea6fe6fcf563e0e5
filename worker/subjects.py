"""What a watcher watches: jobs, or sweeps."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, Generic

import structlog

from activities import publishing, removal, restores, sweep_restores
from activities.attention import Attention, Decided, Observed
from activities.sweep_view import SweepView
from activities.view import ClusterView
from mpiflow.job import names, observe, policy
from mpiflow.job.facts import Facts
from mpiflow.job.policy import Plan
from mpiflow.job.steps import JobRef
from mpiflow.job.tuning import policy as sweep_policy
from mpiflow.job.tuning.policy import SweepFacts, SweepPlan
from mpiflow.kube.cache import Key
from mpiflow.kube.errors import ApiError
from workflows import display, sweep

_log = structlog.get_logger()


class Subjects(ABC, Generic[Observed, Decided]):
    workflow_type: str
    id_prefix = ""

    def __init__(self, cluster: ClusterView, listeners: list[Callable[[Key], None]]) -> None:
        self.cluster, self.listeners = cluster, listeners
        self.attention: Attention[Observed, Decided] = Attention()
        listeners.append(self._forget_if_gone)

    def _forget_if_gone(self, key: Key) -> None:
        """On every replica, since a workflow that took a step here may end on another."""
        if not self.uid(key):
            self.attention.forget(key)

    def workflow_id(self, key: Key) -> str:
        return names.workflow_id(*key, prefix=self.id_prefix)

    @abstractmethod
    def everything(self) -> Iterable[Key]: ...

    @abstractmethod
    def uid(self, key: Key) -> str:
        """Empty if there is nothing of that name for us to run."""

    @abstractmethod
    def sight(self, key: Key, now: datetime) -> tuple[Observed, Decided] | None:
        """What the workflow would see and plan, or None if its subject is gone."""

    @abstractmethod
    def presentation(self, ref: JobRef) -> dict[str, Any]:
        """What a new workflow shows in Temporal, as arguments of its start."""

    async def tidy(self, key: Key) -> None:
        """Do what no workflow is left to do."""
        return


class Jobs(Subjects[Facts, Plan]):
    workflow_type = names.WORKFLOW_TYPE

    def __init__(self, view: ClusterView) -> None:
        super().__init__(view, view.listeners)

    def everything(self) -> Iterable[Key]:
        caches = (self.cluster.jobs, self.cluster.pods, self.cluster.batch_jobs)
        return (key for cache in caches for key in cache.groups())

    def uid(self, key: Key) -> str:
        job = self.cluster.jobs.get(key)
        return job.uid if job and job.is_ours else ""

    def sight(self, key: Key, now: datetime) -> tuple[Facts, Plan] | None:
        if (snapshot := self.cluster.snapshot(key)) is None:
            return None
        facts = observe.observe(snapshot)
        return facts, policy.decide(facts, self.attention.notes.get(key, {}), now)

    def presentation(self, ref: JobRef) -> dict[str, Any]:
        summary, memo = display.summary(ref), display.first_memo(ref)
        return {"memo": memo, "static_summary": summary, "static_details": display.HOW_TO_STEER}

    async def tidy(self, key: Key) -> None:
        with _despite_refusal():
            await restores.reclaim(self.cluster, key)
        await removal.release_orphans(self.cluster, key)
        with _despite_refusal():
            await publishing.recount_kept_workers(self.cluster, key)


class Sweeps(Subjects[SweepFacts, SweepPlan]):
    workflow_type = names.SWEEP_KIND
    id_prefix = names.SWEEP_ID_PREFIX

    def __init__(self, view: SweepView) -> None:
        super().__init__(view.cluster, view.listeners)
        self.view = view

    def everything(self) -> Iterable[Key]:
        return self.view.sweeps.groups()

    def uid(self, key: Key) -> str:
        found = self.view.sweeps.get(key)
        return found.uid if found else ""

    def sight(self, key: Key, now: datetime) -> tuple[SweepFacts, SweepPlan] | None:
        if (ledger := self.view.ledger(key)) is None:
            return None
        facts = ledger.facts()
        return facts, sweep_policy.decide(facts)

    def presentation(self, ref: JobRef) -> dict[str, Any]:
        return {
            "static_summary": display.summary(ref, names.SWEEP_KIND),
            "static_details": sweep.HOW_TO_STEER,
        }

    async def tidy(self, key: Key) -> None:
        if ledger := self.view.ledger(key):
            with _despite_refusal():
                await sweep_restores.reclaim(self.cluster.kube, ledger)


@contextlib.contextmanager
def _despite_refusal() -> Iterator[None]:
    """A refusal must not keep the workflow from being woken."""
    try:
        yield
    except ApiError as error:
        if not error.is_refusal:
            raise
        _log.warning("the API server refused a change to a job's objects", error=str(error))
