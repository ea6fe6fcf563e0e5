"""The job behind one step of a user's pipeline, as `mpiflow.pipeline`'s activities see it."""

import asyncio
import contextlib

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus

from mpiflow.client import manifests
from mpiflow.client.aio import AsyncClient
from mpiflow.client.errors import AlreadyExistsError, InvalidJobError, NotFoundError, RefusedError
from mpiflow.client.job import Job
from mpiflow.job.model import Manifest, digest
from mpiflow.kube.resources import MPIJOBS

STEP_ANNOTATION = "mpiflow.io/pipeline-step"
_HEARTBEAT_SECONDS = 1


class Step:
    def __init__(self, client: AsyncClient, manifest: Manifest, key: str) -> None:
        self._client, self._key = client, key
        self._manifest = manifests.checked(manifest)
        metadata = self._manifest["metadata"]
        # A name that the API server made up could not be found again after a lost reply.
        self._name = metadata["name"] = metadata.get("name") or f"{metadata['generateName']}{digest(key)[:8]}"
        metadata["annotations"] = (metadata.get("annotations") or {}) | {STEP_ANNOTATION: key}
        self._namespace = client.namespace_for(manifest)
        # Heartbeats hand this to the next try, and the Temporal UI shows it.
        self._progress: dict[str, str] = next(iter(activity.info().heartbeat_details), {})

    async def run(self) -> Job:
        """Submit the job unless an earlier try has, and wait for its end."""
        beating = asyncio.create_task(self._beat())
        try:
            job = await self._find() or await self._submit()
            return await self._client.wait(job, on_change=self._report)
        except InvalidJobError:
            await self.cancel()  # Nobody waits for it any more, so it must not start after an edit.
            raise
        except asyncio.CancelledError:
            if await _is_abandoned():
                await self.cancel()
            raise
        finally:
            beating.cancel()

    async def cancel(self) -> None:
        if job := await self._find():
            with contextlib.suppress(RefusedError, NotFoundError):  # It has ended meanwhile.
                await self._client.cancel(job, by=f"workflow {activity.info().workflow_id}")

    async def _find(self) -> Job | None:
        live = await self._client.kube.get(MPIJOBS, self._namespace, self._name)
        is_ours = live and live["metadata"].get("annotations", {}).get(STEP_ANNOTATION) == self._key
        return Job(live) if live and is_ours else None

    async def _submit(self) -> Job:
        if self._progress:  # Running it again could undo what someone meant, or repeat finished work.
            raise NotFoundError(f"MPIJob {self._namespace}/{self._name} was deleted")
        try:
            return await self._client.submit(self._manifest)
        except AlreadyExistsError as error:
            if job := await self._find():  # The request of an earlier try has just arrived.
                return job
            raise AlreadyExistsError(f"{error}; use metadata.generateName for a new job each time") from None

    def _report(self, job: Job) -> None:
        self._progress = {"job": f"{job.namespace}/{job.name}", "status": job.summary}
        activity.heartbeat(self._progress)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            activity.heartbeat(self._progress)


async def _is_abandoned() -> bool:
    """Temporal also cancels an activity that will go on elsewhere: at a shutdown, a time-out or a pause."""
    why, info = activity.cancellation_details(), activity.info()
    if why and why.not_found and info.workflow_id:
        run = activity.client().get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
        return (await run.describe()).status is not WorkflowExecutionStatus.RUNNING
    return why is not None and why.cancel_requested
