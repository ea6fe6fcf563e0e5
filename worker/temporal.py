"""The operator's place in Temporal: its claim on the namespace, its task queue and its workflows."""

import asyncio
import contextlib
import dataclasses
import functools
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any, Self

import structlog
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.failure.v1 import Failure
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import (
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDConflictPolicy,
    WorkflowIDReusePolicy,
)
from temporalio.converter import DefaultFailureConverter, PayloadConverter
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.runtime import Runtime
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from mpiflow.client import installation
from mpiflow.client import temporal as place
from mpiflow.client.errors import TemporalError
from mpiflow.client.temporal import CLAIM_ID, RPC_TIMEOUT
from mpiflow.job import steps
from mpiflow.job.orders import Start
from mpiflow.job.steps import Lookup
from worker import handover
from worker.errors import FatalError
from worker.subjects import Subjects
from workflows import display, payloads

_log = structlog.get_logger()
# A server on SQL learns of new search attributes within 2 s. The development server does at once.
_ATTRIBUTES_LAG_SECONDS = 4
_WORKFLOW_THREADS = 2
_PROBE_TIMEOUT = timedelta(seconds=2)  # A command waits 5 s to learn of an outage.
NO_ANSWER = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)


class _Failures(DefaultFailureConverter):
    """A job's verdict is no crash of ours, and in the UI a stack trace would bury its cause."""

    def to_failure(
        self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
    ) -> None:
        super().to_failure(exception, payload_converter, failure)
        if isinstance(exception, ApplicationError) and exception.__cause__ is None:
            failure.stack_trace = ""


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise


class Temporal:
    def __init__(self, client: Client, cluster: dict[str, str], watched_namespace: str | None) -> None:
        self.client = client
        self.task_queue = ""
        self._cluster = cluster
        self._watched_namespace = watched_namespace
        self._has_attributes = False
        self._next_look_for_attributes = 0.0

    @classmethod
    async def connect(cls, runtime: Runtime, cluster: dict[str, str], watched_namespace: str | None) -> Self:
        identity = f"mpiflow@{socket.gethostname()}:{os.getpid()}"
        converter = dataclasses.replace(payloads.CONVERTER, failure_converter_class=_Failures)
        options = {"data_converter": converter, "runtime": runtime, "identity": identity}
        try:
            async with place.connect(**options) as client, asyncio.timeout(RPC_TIMEOUT.total_seconds()):
                temporal = cls(client, cluster, watched_namespace)
                await temporal.register()
        except TemporalError as error:
            raise FatalError(str(error)) from error
        return temporal

    async def register(self) -> None:
        """Also after Temporal has come back empty."""
        cluster = await self._claim_namespace()
        self.task_queue = self.task_queue or place.task_queue(cluster, self._watched_namespace)
        self._has_attributes = await self._register_attributes()

    async def _claim_namespace(self) -> dict[str, str]:
        """Workflow ids do not name the cluster, so two clusters would steer each other's jobs."""
        await self.client.start_workflow(
            "MPIFlowCluster",
            id=CLAIM_ID,
            task_queue=CLAIM_ID,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_delay=timedelta(days=36500),  # It is a marker, and never runs.
            memo={"cluster": self._cluster},
            static_summary="Marks this namespace as serving one Kubernetes cluster",
        )
        holder = await place.claimant(self.client)
        if not installation.is_same_cluster(self._cluster, holder):
            raise FatalError(
                f"Temporal namespace {self.client.namespace} already serves another Kubernetes cluster; set "
                "TEMPORAL_NAMESPACE, or if that cluster is gone run: "
                f"temporal workflow terminate -w {CLAIM_ID}"
            )
        return holder

    async def _register_attributes(self) -> bool:
        operator, namespace = self.client.operator_service, self.client.namespace
        with contextlib.suppress(RPCError):  # Many may not; an administrator may have done it for us.
            known = await operator.list_search_attributes(ListSearchAttributesRequest(namespace=namespace))
            keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
            if missing := {name: keyword for name in place.ATTRIBUTES if name not in known.custom_attributes}:
                await operator.add_search_attributes(
                    AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
                )
            give_up = time.monotonic() + _ATTRIBUTES_LAG_SECONDS
            while time.monotonic() < give_up:
                if not await place.why_attributes_fail(self.client):
                    return True
                await asyncio.sleep(0.25)
        if problem := await place.why_attributes_fail(self.client):
            _log.warning("running without search attributes until they work", error=problem)
        return not problem

    async def _may_use_attributes(self) -> bool:
        """They can come late: Elasticsearch takes a minute, and an administrator any time."""
        if not self._has_attributes and time.monotonic() > self._next_look_for_attributes:
            self._next_look_for_attributes = time.monotonic() + _ATTRIBUTES_LAG_SECONDS
            self._has_attributes = not await place.why_attributes_fail(self.client)
        return self._has_attributes

    @functools.cached_property
    def _handover(self) -> handover.Handover:
        return handover.Handover(self.client, self.task_queue)

    def worker(self, workflows: Sequence[type], activities: Sequence[Callable[..., Any]]) -> Worker:
        return Worker(
            self.client,
            task_queue=self.task_queue,
            workflows=workflows,
            activities=activities,
            build_id=handover.build_id(),
            unsandboxed_workflow_runner=self._handover.runner(),
            max_cached_workflows=256,  # Each takes about 200 kB. Others replay when they are woken.
            max_concurrent_workflow_tasks=200,
            # Workflow code never blocks, so more threads would add only their own heaps.
            workflow_task_executor=ThreadPoolExecutor(_WORKFLOW_THREADS),
            max_concurrent_local_activities=600,
            # How long the jobs of a killed replica wait before another takes them.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(seconds=2),
        )

    async def start(self, subjects: Subjects[Any, Any], lookup: Lookup) -> bool:
        """False means that the job's workflow is running already."""
        if await self._start(subjects, lookup, after=None):
            return True
        last = await self._describe(subjects.workflow_id((lookup.job.namespace, lookup.job.name)))
        return last.close_time is not None and await self._start(subjects, lookup, after=last)

    async def _start(
        self, subjects: Subjects[Any, Any], lookup: Lookup, after: WorkflowExecutionDescription | None
    ) -> bool:
        """An id that has had a run is refused unless `after` is that run, whose orders may be pending."""
        job = lookup.job
        cut_short = after and after.status is not WorkflowExecutionStatus.COMPLETED
        shown = subjects.presentation(job)
        shown["memo"] = shown.get("memo", {}) | await handover.memo_after(after, job)
        reuse = WorkflowIDReusePolicy.ALLOW_DUPLICATE if after else WorkflowIDReusePolicy.REJECT_DUPLICATE
        searchable = await self._may_use_attributes()
        attributes = [SearchAttributePair(display.NAMESPACE, job.namespace)] if searchable else []
        try:
            await self.client.start_workflow(
                subjects.workflow_type,
                Start(**dict(lookup), previous_run=after.run_id if after and cut_short else None),
                id_reuse_policy=reuse,
                id=subjects.workflow_id((job.namespace, job.name)),
                task_queue=self.task_queue,
                search_attributes=TypedSearchAttributes(attributes),
                request_eager_start=True,
                rpc_timeout=RPC_TIMEOUT,
                **shown,
            )
        except WorkflowAlreadyStartedError:
            return False
        except RPCError as error:
            if error.status is RPCStatusCode.INVALID_ARGUMENT:  # It has lost our search attributes.
                await self.register()
            raise
        return True

    async def wake(self, subjects: Subjects[Any, Any], lookup: Lookup) -> bool:
        """False means that no workflow is running. This never starts one, so a late event cannot
        revive a job that has just finished."""
        handle = self.client.get_workflow_handle(
            subjects.workflow_id((lookup.job.namespace, lookup.job.name))
        )
        with _unless_gone():
            await handle.signal(steps.WAKE, lookup, rpc_timeout=RPC_TIMEOUT)
            return True
        return False

    async def take_over_if_stranded(self, workflow_id: str) -> bool:
        """Replace a run that an operator of another scope began, on a task queue that nobody polls now."""
        run = await self._describe(workflow_id)
        if run.task_queue == self.task_queue or await place.is_polled(self.client, run.task_queue):
            return False
        await self._handover.replace(workflow_id, run.run_id, f"nothing polls {run.task_queue}")
        return True

    async def take_over_outdated(self, workflow_type: str) -> None:
        """One at a time, so that an upgrade does not hold up the jobs that have work to do."""
        async for run in self.client.list_workflows(self._running(workflow_type), rpc_timeout=RPC_TIMEOUT):
            with _unless_gone():
                await self._handover.replace_outdated(run)

    async def _describe(self, workflow_id: str) -> WorkflowExecutionDescription:
        return await self.client.get_workflow_handle(workflow_id).describe(rpc_timeout=RPC_TIMEOUT)

    async def outage(self) -> RPCError | None:
        """One try. A refusal is an answer, since not every server lets us ask."""
        try:
            await self.client.service_client.check_health(retry=False, timeout=_PROBE_TIMEOUT)
        except RPCError as error:
            return error if error.status in NO_ANSWER else None
        return None

    async def count_running(self, workflow_type: str) -> int:
        return (
            await self.client.count_workflows(self._running(workflow_type), rpc_timeout=RPC_TIMEOUT)
        ).count

    async def running_ids(self, workflow_type: str) -> set[str]:
        return {
            run.id
            async for run in self.client.list_workflows(self._running(workflow_type), rpc_timeout=RPC_TIMEOUT)
        }

    def _running(self, workflow_type: str) -> str:
        return (
            f"WorkflowType = '{workflow_type}' AND TaskQueue = '{self.task_queue}' "
            "AND ExecutionStatus = 'Running'"
        )
