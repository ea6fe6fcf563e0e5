"""Keeps a companion beside each PodDisruptionBudget that miscounts a job. See mpiflow/job/budgets.py."""

import asyncio
from collections.abc import Callable

import structlog

from activities.task import record
from activities.view import ClusterView
from mpiflow.job import budgets, names
from mpiflow.job.budgets import Budget, LabelledPod, Miscount
from mpiflow.kube.cache import Cache, Key
from mpiflow.kube.errors import KubeError
from mpiflow.kube.resources import DISRUPTION_BUDGETS, PODS

_log = structlog.get_logger()

_PAUSE_SECONDS = 0.2
_PAUSE_PER_POD_SECONDS = 0.0005
_RETRY_SECONDS = 5


class BudgetController:
    """Runs on the replica that holds the Lease. Without the right to watch budgets it finds none."""

    def __init__(self, view: ClusterView, namespace: str | None) -> None:
        self._view = view
        self._budgets: Cache[Budget] = Cache(
            view.kube,
            DISRUPTION_BUDGETS,
            namespace=namespace,
            read=lambda manifest, _: Budget.read(manifest),
            group=lambda _: "",
            on_change=self._notice,
            optional=True,
        )
        self._tasks = asyncio.TaskGroup()
        self._with_jobs = {namespace for namespace, _ in view.jobs.groups()}
        self._changed: dict[str, asyncio.Event] = {}  # For each namespace that is being followed.

    async def run(self) -> None:
        async with self._tasks:
            self._view.listeners.append(self._notice)
            try:
                await self._budgets.run()
            finally:
                self._view.listeners.remove(self._notice)

    def _notice(self, key: Key) -> None:
        """A namespace costs nothing until it has both a job and a budget that could miscount."""
        namespace = key[0]
        if self._view.jobs.get(key):
            self._with_jobs.add(namespace)
        if changed := self._changed.get(namespace):
            changed.set()
        elif (found := self._budgets.members((namespace, ""))) and (
            namespace in self._with_jobs or any(budget.is_companion for budget in found)
        ):
            changed = self._changed[namespace] = asyncio.Event()
            self._tasks.create_task(self._follow(namespace, changed))

    async def _follow(self, namespace: str, changed: asyncio.Event) -> None:
        companions = _Companions(self._view, self._budgets, namespace, changed.set)
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(companions.pods.run())
            await companions.pods.filled()
            while self._budgets.members((namespace, "")):
                changed.clear()
                try:
                    done = await companions.reconcile()
                except Exception:  # One namespace's budgets must not stop the operator.
                    _log.exception("cannot check the disruption budgets", namespace=namespace)
                    done = False
                pause = _PAUSE_SECONDS + len(companions.pods.views()) * _PAUSE_PER_POD_SECONDS
                await asyncio.sleep(pause if done else _RETRY_SECONDS)
                if done:
                    await changed.wait()
            del self._changed[namespace]
            watching.cancel()


class _Companions:
    """Those of one namespace."""

    def __init__(
        self, view: ClusterView, all_budgets: Cache[Budget], namespace: str, on_change: Callable[[], None]
    ) -> None:
        self._view, self._budgets, self._namespace = view, all_budgets, namespace
        # The operator's own cache of pods keeps no labels, to save memory.
        self.pods: Cache[LabelledPod] = Cache(
            view.kube,
            PODS,
            namespace=namespace,
            read=lambda manifest, _: LabelledPod.read(manifest),
            group=lambda pod: pod.job,
            on_change=lambda _: on_change(),
            labels=names.selector({names.OPERATOR_LABEL: names.OPERATOR}),
            optional=True,
        )
        self._told: dict[str, set[str]] = {}  # By companion, the UIDs of the jobs that have had their Event.

    async def reconcile(self) -> bool:
        """False means that it should be tried again."""
        found = list(self._budgets.members((self._namespace, "")))
        stored = {budget.name: budget for budget in found if budget.is_companion}
        known = ((self._view.jobs.get(key), self.pods.members(key)) for key in self.pods.groups())
        jobs = [(job, pods) for job, pods in known if job and job.is_ours and not job.status.finished]
        miscounts = (budgets.miscount(budget, jobs) for budget in found if not budget.is_companion)
        wanted = {each.companion_name: each for each in miscounts if each}
        self._told = {name: self._told.get(name, set()) for name in wanted}

        done = True
        for name in sorted(wanted.keys() | stored.keys()):
            try:
                if name in wanted:
                    await self._apply(wanted[name], stored.get(name))
                else:
                    await self._view.kube.delete(
                        DISRUPTION_BUDGETS.path(self._namespace, name), stored[name].uid
                    )
            except KubeError as error:
                _log.warning(
                    "cannot write a disruption budget", name=f"{self._namespace}/{name}", error=str(error)
                )
                done = False
        return done

    async def _apply(self, miscount: Miscount, stored: Budget | None) -> None:
        kube, companion = self._view.kube, miscount.companion
        if stored is None:
            await self._budgets.reach((await kube.create(companion)).version)
        elif stored.spec != companion["spec"]:
            companion["metadata"]["resourceVersion"] = stored.version
            await self._budgets.reach((await kube.replace(companion)).version)
        told = self._told[miscount.companion_name]
        for job in miscount.jobs:
            if job.uid not in told:
                await record(kube, job, miscount.event)
                told.add(job.uid)
