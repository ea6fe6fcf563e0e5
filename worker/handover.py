"""Replaces a run that this release cannot carry on with a fresh one, which starts from the status.

The fresh run names the old one, and applies the orders that are left in its history.
"""

import asyncio
import functools
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import structlog
from pydantic import ValidationError
from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import WorkflowIdConflictPolicy
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest
from temporalio.bridge.proto.workflow_activation import RemoveFromCache, WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, WorkflowInstance, WorkflowInstanceDetails

import mpiflow
import workflows
from activities import signal_log
from mpiflow.client import temporal as place
from mpiflow.client.temporal import RPC_TIMEOUT
from mpiflow.job import record
from mpiflow.job.orders import Start
from mpiflow.job.steps import JobRef

BUILD_KEY = "build"  # In a run's memo.

_log = structlog.get_logger()
_SHORTEST_RUN = timedelta(seconds=5)  # An error that every fresh run meets must not make us spin.
_CANNOT_REPLAY = (RemoveFromCache.EvictionReason.NONDETERMINISM, RemoveFromCache.EvictionReason.FATAL)


@functools.cache
def build_id() -> str:
    """Changes with any code that a workflow may run. The SDK's default hashes every loaded module."""
    sources = hashlib.sha256()
    for package in (mpiflow, workflows):
        for path in sorted(Path(str(package.__file__)).parent.rglob("*.py")):
            sources.update(path.read_bytes())
    return f"{metadata.version('mpiflow')}+{sources.hexdigest()[:12]}"


class Handover:
    def __init__(self, client: Client, task_queue: str) -> None:
        self._client, self._task_queue = client, task_queue
        self._repairs: dict[str, asyncio.Task[None]] = {}  # By run.

    def runner(self) -> UnsandboxedWorkflowRunner:
        """For the worker. Any replica replaces the runs that fail on it."""
        loop = asyncio.get_running_loop()
        return _ReportingRunner(
            lambda workflow_id, run_id: loop.call_soon_threadsafe(self._notice_failure, workflow_id, run_id)
        )

    def _notice_failure(self, workflow_id: str, run_id: str) -> None:
        if run_id not in self._repairs:
            self._repairs[run_id] = asyncio.create_task(self._repair(workflow_id, run_id))
            self._repairs[run_id].add_done_callback(lambda _: self._repairs.pop(run_id))

    async def _repair(self, workflow_id: str, run_id: str) -> None:
        try:
            await self.replace(workflow_id, run_id, "its run cannot go on", failed=True)
        except RPCError as error:  # Temporal retries the failed task, which brings us back here.
            _log.warning("cannot replace a run", job=workflow_id, error=error.message)

    async def replace_outdated(self, run: WorkflowExecution) -> None:
        """Without waiting for it to fail, since it could answer no query until then."""
        if await run.memo_value(BUILD_KEY, None) != build_id():
            await self.replace(run.id, run.run_id, "another release began its run")

    async def replace(self, workflow_id: str, run_id: str, reason: str, *, failed: bool = False) -> None:
        """Does nothing if that run has closed, as when a query made us replay a past one."""
        handle = self._client.get_workflow_handle(workflow_id, run_id=run_id)
        first = await anext(handle.fetch_history_events(page_size=1, rpc_timeout=RPC_TIMEOUT))
        arguments = first.workflow_execution_started_event_attributes.input.payloads
        start = signal_log.decode(arguments[0]) if arguments else None
        start = start if isinstance(start, dict) else {}
        if failed and start.get("previousRun"):
            age = datetime.now(UTC) - first.event_time.ToDatetime(UTC)
            await asyncio.sleep(min(_SHORTEST_RUN - age, _SHORTEST_RUN).total_seconds())
        run = await handle.describe(rpc_timeout=RPC_TIMEOUT)
        if run.close_time:
            return
        try:
            job = JobRef.model_validate(start.get("job"))
        except ValidationError:  # The watcher knows its job, and starts the next run.
            await handle.terminate(reason=f"Handed over, since {reason}", rpc_timeout=RPC_TIMEOUT)
        else:
            request = await self._successor(run, first, job)
            await self._client.workflow_service.start_workflow_execution(
                request, retry=True, timeout=RPC_TIMEOUT
            )
        _log.info(f"handed a workflow over, since {reason}", job=workflow_id, run=run_id)

    async def _successor(
        self, run: WorkflowExecutionDescription, first: HistoryEvent, job: JobRef
    ) -> StartWorkflowExecutionRequest:
        """One request ends the old run and starts the new, so a signal always finds one of them."""
        encode = self._client.data_converter.payload_converter.to_payload
        request = StartWorkflowExecutionRequest(
            namespace=self._client.namespace,
            identity=self._client.identity,
            request_id=run.run_id,  # Two replicas that both ask get one run. The SDK cannot set this.
            workflow_id=run.id,
            workflow_id_conflict_policy=WorkflowIdConflictPolicy.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
            workflow_type=run.raw_info.type,
            task_queue=TaskQueue(name=self._task_queue),
            input=Payloads(payloads=[encode(Start(job=job, previous_run=run.run_id))]),
            user_metadata=first.user_metadata,
        )
        for key, value in (await memo_after(run, job)).items():
            request.memo.fields[key].CopyFrom(encode(value))
        for key, payload in run.raw_info.search_attributes.indexed_fields.items():
            if key in place.ATTRIBUTES:
                request.search_attributes.indexed_fields[key].CopyFrom(payload)
        return request


async def memo_after(run: WorkflowExecution | None, job: JobRef) -> dict[str, object]:
    """What a fresh run's memo takes over, so that the job's record keeps its start and its verdict."""
    memo: dict[str, object] = {BUILD_KEY: build_id()}
    if run and (past := record.read(await run.memo_value(record.MEMO_KEY, None))) and past.uid == job.uid:
        memo[record.MEMO_KEY] = past.but(start_time=past.start_time or run.start_time).to_manifest()
    return memo


class _ReportingRunner(UnsandboxedWorkflowRunner):
    """A worker has no other way to say whose workflow task has failed."""

    def __init__(self, report: Callable[[str, str], object]) -> None:
        self._report = report

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        report = functools.partial(self._report, det.info.workflow_id, det.info.run_id)
        return cast(WorkflowInstance, _ReportingInstance(super().create_instance(det), report))


class _ReportingInstance:
    def __init__(self, instance: WorkflowInstance, report: Callable[[], object]) -> None:
        self._instance, self._report = instance, report

    def activate(self, activation: WorkflowActivation) -> WorkflowActivationCompletion:
        completion = self._instance.activate(activation)
        cannot_replay = any(job.remove_from_cache.reason in _CANNOT_REPLAY for job in activation.jobs)
        if cannot_replay or completion.HasField("failed"):
            self._report()
        return completion

    def __getattr__(self, name: str) -> Any:
        return getattr(self._instance, name)
