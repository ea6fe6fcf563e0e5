"""Past jobs, from Temporal, which remembers them after Kubernetes has deleted them."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from mpiflow.client.errors import ClientError
from mpiflow.job import names, record
from mpiflow.job.record import MEMO_KEY, Record

if TYPE_CHECKING:
    from temporalio.client import WorkflowExecution


@dataclass(frozen=True)
class PastJob:
    namespace: str
    name: str
    uid: str
    state: str  # Succeeded, Failed, Deleted, or the state of a job that goes on.
    reason: str
    message: str
    attempts: int | None  # Known once it has ended.
    start_time: datetime
    end_time: datetime | None
    workflow_id: str
    run_id: str


async def past_jobs(namespace: str | None, name: str | None, limit: int) -> list[PastJob]:
    """The most recent, latest first. None stands for every namespace, or every name."""
    from mpiflow.client import temporal  # The SDK is slow to load, and no other verb needs it.

    query, jobs = _query(namespace, name), dict[str, PastJob]()
    async with temporal.connect() as client:
        async for run in client.list_workflows(query, page_size=200, rpc_timeout=temporal.RPC_TIMEOUT):
            job = await _read(run)
            # Runs come latest first. A job has several if its history grew long or its run was replaced.
            if name in (None, job.name) and job.uid not in jobs:
                jobs[job.uid] = job
            if len(jobs) == limit:
                break
    return sorted(jobs.values(), key=lambda job: job.start_time, reverse=True)


def _query(namespace: str | None, name: str | None) -> str:
    """By the workflow's id, which works where our search attributes are not registered."""
    for word in filter(None, (namespace, name)):
        if not re.fullmatch(r"[-a-z0-9.]+", word):
            raise ClientError(f"{word!r} is not a Kubernetes name")
    terms = [f"WorkflowType = '{names.WORKFLOW_TYPE}'"]
    if namespace and name:
        terms.append(f"WorkflowId = '{names.workflow_id(namespace, name)}'")
    elif namespace:
        terms.append(f"WorkflowId STARTS_WITH '{namespace}/'")
    return " AND ".join(terms)


async def _read(run: "WorkflowExecution") -> PastJob:
    past = record.read(await run.memo_value(MEMO_KEY, None)) or Record(uid=run.run_id)
    namespace, _, name = run.id.partition("/")
    attributes = {pair.key.name: pair.value for pair in run.typed_search_attributes}
    # A run that closed with no outcome was terminated, and its job was gone before another could start.
    latest = "Unknown" if run.close_time else str(attributes.get(names.STATE_ATTRIBUTE, "Active"))
    return PastJob(
        namespace=namespace,
        name=name,
        uid=past.uid,
        state=past.outcome or latest,
        reason=past.reason,
        message=past.message,
        attempts=past.attempts if past.outcome else None,
        start_time=past.start_time or run.start_time,
        end_time=past.end_time or run.close_time,
        workflow_id=run.id,
        run_id=run.run_id,
    )
