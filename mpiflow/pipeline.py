"""Runs an MPIJob as one step of your own Temporal workflow.

Register `JobActivities().all()` with your worker, and await `run_job(manifest)` in the workflow. This
module imports only the SDK, so that workflows in Temporal's sandbox can import it.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

if TYPE_CHECKING:
    from mpiflow.client.aio import AsyncClient

RUN = "RunMPIJob"
CANCEL = "CancelMPIJob"

_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=30))
_NO_LIMIT = timedelta(days=3650)  # A job's own limit is its activeDeadlineSeconds.


@dataclass(frozen=True)
class JobRequest:
    manifest: dict[str, Any]
    key: str  # Unique to the step. It marks the job, so that every try of the activity finds the same one.


@dataclass(frozen=True)
class JobResult:
    namespace: str
    name: str
    uid: str
    attempts: int


async def run_job(
    manifest: dict[str, Any], *, heartbeat_timeout: timedelta = timedelta(seconds=30)
) -> JobResult:
    """Call this in a workflow. It returns when the job has succeeded; cancelling it cancels the job.

    A job that fails raises an `ActivityError`, whose cause has the job's reason as its type. After your
    worker dies, another carries on with the same job once `heartbeat_timeout` has passed.
    """
    request = JobRequest(manifest, key=workflow.uuid4().hex)
    try:
        return await workflow.execute_activity_method(
            JobActivities.run,
            request,
            start_to_close_timeout=_NO_LIMIT,
            heartbeat_timeout=heartbeat_timeout,
            retry_policy=_RETRIES,
        )
    except (ActivityError, asyncio.CancelledError) as error:
        # An activity of its own, since the first hears nothing while its worker is down.
        if is_cancelled_exception(error):
            await workflow.execute_activity_method(
                JobActivities.cancel,
                request,
                start_to_close_timeout=timedelta(seconds=30),
                retry_policy=_RETRIES,
            )
        raise


@dataclass(frozen=True)
class JobActivities:
    """They act with the Kubernetes credentials of the worker that registers them, found as kubectl would."""

    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | None = None

    def all(self) -> list[Callable[..., Any]]:
        return [self.run, self.cancel]

    @activity.defn(name=RUN)
    async def run(self, request: JobRequest) -> JobResult:
        from mpiflow.client.pipeline_step import Step

        with _final_errors():
            async with self._client() as client:
                job = await Step(client, request.manifest, request.key).run()
        result = JobResult(job.namespace, job.name, job.uid, job.status.attempt)
        if (verdict := job.status.verdict) and not job.succeeded:
            message = f"MPIJob {job.namespace}/{job.name} failed: {verdict.message}"
            raise ApplicationError(message, result, type=verdict.reason, non_retryable=True)
        return result

    @activity.defn(name=CANCEL)
    async def cancel(self, request: JobRequest) -> None:
        from mpiflow.client.errors import InvalidJobError
        from mpiflow.client.pipeline_step import Step

        with _final_errors(), contextlib.suppress(InvalidJobError):  # Such a job was never submitted.
            async with self._client() as client:
                await Step(client, request.manifest, request.key).cancel()

    def _client(self) -> "AsyncClient":
        from mpiflow.client.aio import AsyncClient

        return AsyncClient(self.namespace, context=self.context, kubeconfig=self.kubeconfig)


@contextlib.contextmanager
def _final_errors() -> Iterator[None]:
    """Temporal retries the rest, such as an API server that is down."""
    from mpiflow.client.errors import ClientError
    from mpiflow.kube.errors import ApiError

    try:
        yield
    except (ClientError, ApiError) as error:
        final = not isinstance(error, ApiError) or error.is_refusal
        raise ApplicationError(str(error), type=type(error).__name__, non_retryable=final) from None
