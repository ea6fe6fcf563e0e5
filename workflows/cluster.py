"""The workflow's side of the activities: how each is run and retried, and what it last said."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, FailureError

from mpiflow.job import steps
from mpiflow.job.facts import Facts
from mpiflow.job.model import Model, clip
from mpiflow.job.status import Cause, Status
from mpiflow.job.steps import Lookup, Note, Notes, Poll, Step, StepResult, Versions

Result = TypeVar("Result")

# Quick retries cover a lost request. Longer waits are the workflow's, so that signals get through.
_QUICKLY = RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_attempts=4)
# A local activity costs no round trip to Temporal, but holds up signals and cannot heartbeat.
_LARGEST_LOCAL_STEP = 64
_LOCAL_TIMEOUT = timedelta(seconds=45)


class ClusterTroubleError(Exception):
    """An activity has used up its quick retries."""


class Link:
    """Names the job or sweep, and carries the versions that its next poll must show."""

    def __init__(self, start: Lookup) -> None:
        self.job = start.job
        self._versions = dict(start.versions)

    def expect(self, versions: Versions) -> None:
        """The next poll must show at least these."""
        for kind, version in versions.items():
            self._versions[kind] = max(self._versions.get(kind, 0), version)

    def lookup(self) -> Lookup:
        versions, self._versions = self._versions, {}
        return Lookup(job=self.job, versions=versions)

    async def poll_with(self, activity: str, result_type: type[Result]) -> Result:
        lookup = self.lookup()
        try:
            return await run_activity(activity, lookup, result_type)
        except ClusterTroubleError:
            self.expect(lookup.versions)
            raise


class Cluster(Link):
    def __init__(self, start: Lookup) -> None:
        super().__init__(start)
        self.notes: Notes = {}
        self.final_status: Status | None = None  # Once the job is gone, if it had just ended.

    def _facts_of(self, poll: Poll) -> Facts | None:
        self.final_status = self.final_status or poll.final_status
        return poll.facts

    async def poll(self) -> Facts | None:
        return self._facts_of(await self.poll_with(steps.POLL, Poll))

    async def publish(self, facts: Facts, status: Status) -> Facts | None:
        publication = steps.Publication(job=self.job, job_version=facts.version, status=status)
        summary = clip(f"{status.state}: {status.message}".removesuffix(": "), 150)
        return self._facts_of(await run_activity(steps.publishing(status.state), publication, Poll, summary))

    async def perform(self, facts: Facts, planned: Sequence[Step]) -> Facts | None:
        """Take steps side by side, and return the facts after them."""
        results = [await each for each in workflow.as_completed([self._perform(facts, s) for s in planned])]
        # Local steps run on one replica, whose caches then show what all of them wrote.
        caught_up = all(map(_is_local, planned)) and not any(result.versions for result in results)
        return self._facts_of(results[-1].poll) if caught_up and results[-1].poll else await self.poll()

    async def _perform(self, facts: Facts, step: Step) -> StepResult:
        request = steps.StepRequest(
            job=self.job, job_version=facts.version, pods_version=facts.pods_version, pods=step.pods
        )
        try:
            local = _is_local(step)
            result = await run_activity(step.action, request, StepResult, _summary(facts, step), local=local)
        except ClusterTroubleError as error:
            result = StepResult(
                refusal=Cause(reason=steps.REQUEST_FAILED, message=clip(f"{step.action}: {error}"))
            )
        self.expect(result.versions)
        if not result.lapsed:
            earlier = self.notes.get(step.key)
            self.notes[step.key] = Note.of(result.but(poll=None), facts, workflow.now(), earlier)
        return result


async def run_activity(
    activity: str,
    request: Model,
    result_type: type[Result],
    summary: str | None = None,
    *,
    local: bool = True,
) -> Result:
    result: Result
    try:
        if local:
            result = await workflow.execute_local_activity(
                str(activity),
                request,
                result_type=result_type,
                summary=summary,
                retry_policy=_QUICKLY,
                start_to_close_timeout=_LOCAL_TIMEOUT,
                local_retry_threshold=timedelta(seconds=1),
            )
        else:
            result = await workflow.execute_activity(
                str(activity),
                request,
                result_type=result_type,
                summary=summary,
                retry_policy=_QUICKLY,
                start_to_close_timeout=timedelta(hours=1),
                heartbeat_timeout=timedelta(seconds=15),
            )
    except FailureError as error:  # A local activity's failure comes unwrapped.
        cause = error.cause if isinstance(error, ActivityError) else error
        raise ClusterTroubleError(cause.message if isinstance(cause, FailureError) else str(error)) from error
    return result


def _is_local(step: Step) -> bool:
    return step.size <= _LARGEST_LOCAL_STEP


def _summary(facts: Facts, step: Step) -> str | None:
    if step.pods:
        return f"{step.pods} ({step.size})"
    if step.action is steps.Action.CREATE_WORKERS:
        return f"{step.size} of {facts.workers.wanted}"
    return f"attempt {facts.status.attempt}" if "Launcher" in step.action else None
