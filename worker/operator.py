"""The operator process: starts its parts in order, and stops them in reverse."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import TypeVar

import structlog
from temporalio.worker import Worker

from activities.jobs import JobActivities
from activities.sweep_view import SweepView
from activities.sweeps import SweepActivities
from activities.view import ClusterView
from mpiflow.client import installation
from mpiflow.kube import leases
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError, KubeError
from mpiflow.kube.limiter import Limiter
from worker import cluster, endpoints
from worker.budgets import BudgetController
from worker.election import Election, Lease
from worker.errors import FatalError
from worker.lifecycle import Lifecycle, Phase
from worker.metrics import Metrics
from worker.settings import Settings
from worker.subjects import Jobs, Sweeps
from worker.temporal import Temporal
from worker.watcher import Watcher
from workflows.job import MPIJobWorkflow
from workflows.sweep import MPISweepWorkflow

Result = TypeVar("Result")

_log = structlog.get_logger()
_DRAIN_SECONDS = 10


class Operator:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lifecycle = Lifecycle()
        self._metrics = Metrics(exported=bool(settings.monitoring_port))

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop` is set. Raises FatalError, alone or in a group, if a step fails."""
        try:
            async with (
                endpoints.serve(self._settings, self._lifecycle, self._metrics),
                asyncio.TaskGroup() as tasks,
            ):
                serving = tasks.create_task(self._serve())
                await stop.wait()
                self._lifecycle.enter(Phase.DRAINING)
                serving.cancel()
        finally:
            self._lifecycle.enter(Phase.STOPPED)

    async def _serve(self) -> None:
        settings = self._settings
        self._lifecycle.enter(Phase.REGISTERING)
        limiter = Limiter(settings.api_rate, settings.api_burst)
        async with (
            Kube(settings.target, limiter=limiter, on_response=self._metrics.count_request) as kube,
            Kube(settings.target) as lease_client,  # Its own, so that a busy operator keeps its Lease.
        ):
            await cluster.check_crd(kube)
            identity = await installation.identity(kube)
            temporal = await Temporal.connect(self._metrics.temporal_runtime(), identity, settings.namespace)
            election = self._election(lease_client)
            await election.wait_for_upstream()
            self._lifecycle.enter(Phase.REGISTERED)
            await self._work(kube, temporal, election)

    def _election(self, kube: Kube) -> Election:
        settings = self._settings
        name = leases.name_for(settings.namespace)
        own = Lease(kube, settings.lock_namespace or kube.default_namespace, name)
        upstream = Lease(kube, settings.lock_namespace or leases.UPSTREAM, leases.UPSTREAM)
        honoured = upstream if settings.honour_upstream_lease else None
        return Election(own, honoured, lambda: self._lifecycle.watch_problem)

    async def _work(self, kube: Kube, temporal: Temporal, election: Election) -> None:
        self._lifecycle.enter(Phase.RECOVERING)
        view = ClusterView(kube, self._settings.namespace, self._settings.options)
        jobs, sweeps = Jobs(view), Sweeps(SweepView(view, self._settings.namespace))
        self._lifecycle.caches = view.caches.values()
        self._metrics.follow(view, lambda: election.leading)
        activities = (
            JobActivities(view, jobs.attention).all() + SweepActivities(sweeps.view, sweeps.attention).all()
        )
        worker = temporal.worker([MPIJobWorkflow, MPISweepWorkflow], activities)

        async def lead() -> None:
            async with asyncio.TaskGroup() as watchers:
                watchers.create_task(BudgetController(view, self._settings.namespace).run())
                watchers.create_task(Watcher(sweeps, temporal, lambda _: None).run(lambda: None))
                await Watcher(jobs, temporal, self._metrics.set_temporal_up).run(self._enter_running)

        # The caches and the Temporal worker outlive the leadership, so that steps in hand can finish.
        async with contextlib.AsyncExitStack() as stack:
            watching = asyncio.create_task(view.run())
            stack.callback(watching.cancel)
            await _with_advice(view.filled())
            working = asyncio.create_task(worker.run())
            stack.push_async_callback(_drain, worker, working)
            stack.push_async_callback(election.resign)
            if not await _with_advice(election.try_to_lead()):
                self._enter_running()
            electing = asyncio.create_task(election.run(lead))
            stack.push_async_callback(_cancel, electing)
            done, _ = await asyncio.wait([watching, working, electing], return_when=asyncio.FIRST_COMPLETED)
            await done.pop()
            raise FatalError("a part of the operator ended by itself; see the log above")

    def _enter_running(self) -> None:
        if self._lifecycle.phase is Phase.RECOVERING:
            self._lifecycle.enter(Phase.RUNNING)


async def _with_advice(step: Awaitable[Result]) -> Result:
    try:
        return await step
    except KubeError as error:
        advice = "grant the operator's Role, or set --namespace and --lock-namespace"
        raise FatalError(f"{error}; {advice}" if isinstance(error, ApiError) else str(error)) from error


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


async def _drain(worker: Worker, working: asyncio.Task[None]) -> None:
    """Without Temporal a worker never finishes shutting down, and nothing is lost by leaving it."""
    shutdown = asyncio.create_task(worker.shutdown())
    _, pending = await asyncio.wait([working, shutdown], timeout=_DRAIN_SECONDS)
    if pending:
        _log.warning("gave up waiting for the steps in hand; they will be run again")
