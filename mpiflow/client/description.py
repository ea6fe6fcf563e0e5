"""All that Kubernetes knows of one job, put in order."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from mpiflow.client import pending, pods
from mpiflow.client.errors import NotFoundError
from mpiflow.client.job import Job
from mpiflow.client.logs import LogLine, LogReader
from mpiflow.job import names, quantities, report
from mpiflow.job.model import Manifest, parse_time
from mpiflow.job.pods import Pod
from mpiflow.job.status import Attempt, Outcome
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import KubeError, ignoring
from mpiflow.kube.resources import EVENTS

_LINES = 10  # From each end of a log.
_FIRST_BYTES = 16_384
_LOG_SECONDS = 5
# The status tells these too, and keeps them for longer than the hour that Events last.
_TOLD_BY_STATUS = ("MPIJobCreated", "MPIJobRunning", "MPIJobSucceeded", *(f"Attempt{x}" for x in Outcome))


@dataclass(frozen=True)
class Moment:
    time: datetime
    text: str


@dataclass(frozen=True)
class PodSummary:
    name: str
    role: str
    state: str
    node: str | None
    message: str


@dataclass(frozen=True)
class Description:
    job: Job
    reason: str  # Why it waits or why it failed, as one word. `job.message` has the sentence.
    timeline: list[Moment]
    pods: list[PodSummary]
    held_workers: int  # Those that still run though the job has ended,
    held_resources: dict[str, str]  # and the sum of their requests.
    warnings: list[str]  # The API server's, of the templates, unless the job succeeded.
    # If the last attempt failed, the log of the pod at fault. A short one is all in `last_output`.
    first_output: list[LogLine]
    last_output: list[LogLine]
    logs_command: str  # Prints all of that log.
    pending: list[str]  # Orders that are stored but not carried out, such as `cancel`,
    why_pending: str  # and what holds them or a new job up.


async def describe(kube: Kube, job: Job) -> Description:
    its_pods, events = await asyncio.gather(_pods(kube, job), _events(kube, job))
    first_output, last_output = await _output(kube, job, its_pods)
    warnings = [event["message"] for event in events if event.get("reason") == "TemplateWarning"]
    workers = (pod for pod in its_pods if pod.role == names.WORKER and pod.live and not pod.deleting)
    held = sum(1 for _ in workers) if job.finished else 0
    requests = (quantities.pod_requests(spec, {}) for spec in job.resolved.pod_specs[1:] if held)
    cause = job.status.verdict or job.status.condition(report.WAITING)
    requested = pending.requests(job)
    unseen = pending.outage(job, events) if job.state is None else ""
    return Description(
        job=job,
        reason=cause.reason if cause and not job.succeeded else "",
        timeline=_timeline(job, events),
        pods=[_summarise(job, pod) for pod in its_pods],
        held_workers=held,
        held_resources=quantities.format_all(quantities.times(held, quantities.total(requests))),
        warnings=[] if job.succeeded else warnings,
        first_output=first_output,
        last_output=last_output,
        logs_command=_logs_command(job, last_output[0]) if last_output else "",
        pending=requested,
        why_pending=pending.why(job, events) if requested else unseen,
    )


async def _pods(kube: Kube, job: Job) -> list[Pod]:
    with ignoring(403):  # The right to read the job is enough for the rest.
        return await pods.of(kube, job)
    return []


async def _events(kube: Kube, job: Job) -> list[Manifest]:
    with ignoring(403):
        return await kube.items(EVENTS, job.namespace, fieldSelector=f"involvedObject.uid={job.uid}")
    return []


async def _output(kube: Kube, job: Job, its_pods: list[Pod]) -> tuple[list[LogLine], list[LogLine]]:
    """Both ends of the log, since mpirun names the cause first and then gives long advice."""
    last = job.status.last_ended_attempt
    if last is None or last.outcome is not Outcome.FAILED:
        return [], []
    worker = _blamed_worker(last, its_pods)

    async def read(reader: LogReader) -> list[LogLine]:
        lines = reader.launcher(last.number) if worker is None else reader.worker(worker)
        return [line async for line in lines]

    with contextlib.suppress(KubeError, NotFoundError, TimeoutError):
        async with asyncio.timeout(_LOG_SECONDS):
            end = await read(LogReader(kube, job, None, 2 * _LINES + 1))
            if len(end) <= 2 * _LINES:
                return [], end
            start = await read(LogReader(kube, job, None, None, limit_bytes=_FIRST_BYTES))
            return start[:_LINES], end[-_LINES:]
    return [], []


def _blamed_worker(attempt: Attempt, its_pods: list[Pod]) -> int | None:
    """The worker that the attempt's cause names, unless a sound pod has taken its place."""
    crashed = (pod for pod in its_pods if pod.role == names.WORKER and (pod.exit or pod.last_crash))
    return next((pod.number for pod in crashed if pod.name in (attempt.message or "").split()), None)


def _logs_command(job: Job, line: LogLine) -> str:
    which = f"--attempt {line.attempt}" if line.attempt else f"--worker {line.pod.rpartition('-')[2]}"
    return f"mpiflow logs -n {job.namespace} {job.name} {which}"


def _timeline(job: Job, events: list[Manifest]) -> list[Moment]:
    verdict = job.status.verdict
    told = (*_TOLD_BY_STATUS, verdict.reason if verdict else "")
    remarks = (
        Moment(_event_time(event), f"{event.get('reason')}: {event.get('message', '')}")
        for event in sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))
        if event.get("reason") not in told
    )
    # Times are whole seconds. Within one, a cause such as a lost worker comes before its effect.
    moments = sorted([*remarks, *_attempts(job)], key=lambda moment: moment.time)
    if verdict:
        text = verdict.type if job.succeeded else f"{verdict.type}: {verdict.reason}"
        ended = job.status.completion_time or job.created
        moments.insert(sum(moment.time <= ended for moment in moments), Moment(ended, text))
    return [Moment(job.created, "Submitted"), *moments]


def _attempts(job: Job) -> Iterator[Moment]:
    for attempt in job.status.attempts:
        title = f"Attempt {attempt.number}"
        yield Moment(attempt.start_time, f"{title} started")
        if attempt.running_time:
            yield Moment(attempt.running_time, f"{title} is running")
        if attempt.end_time and attempt.outcome:
            why = "" if attempt.outcome is Outcome.SUCCEEDED else f": {attempt.message}"
            yield Moment(attempt.end_time, f"{title} {attempt.outcome.lower()}{why}")


def _event_time(event: Manifest) -> datetime:
    stamp = parse_time(event.get("lastTimestamp") or event.get("eventTime"))
    return stamp or datetime.fromisoformat(event["metadata"]["creationTimestamp"])


def _summarise(job: Job, pod: Pod) -> PodSummary:
    cause = pod.stop or pod.exit or pod.node_lost or pod.trouble or pod.last_crash
    if pod.deleting:
        state = "Terminating"
    elif pod.exit:
        state = "Succeeded" if pod.exit.exit_code == 0 and not pod.stop else "Failed"
    elif pod.at_gate:
        return PodSummary(pod.name, pod.role, "Held", pod.node, "it starts once the workers can be reached")
    else:
        state = "NotReady" if pod.phase == "Running" and not pod.ready_since else pod.phase
    message = cause.message if cause else ""
    attempt = next((each for each in job.status.attempts if each.pod == pod.name and each.outcome), None)
    disbelieved = attempt and state == "Succeeded" and attempt.outcome is not Outcome.SUCCEEDED
    if disbelieved or (pod.halted and pod.role == names.LAUNCHER):  # A deadline is our means of stopping it.
        state, message = "Failed" if disbelieved else state, (attempt and attempt.message) or ""
    return PodSummary(pod.name, pod.role, state, pod.node, message)
