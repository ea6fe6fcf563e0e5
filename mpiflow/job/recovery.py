"""Rebuilds a status that has lost our fields, as when a client built on mpi-operator's types writes it."""

from datetime import datetime

from mpiflow.job import names
from mpiflow.job.facts import Facts, Traces
from mpiflow.job.model import whole_number
from mpiflow.job.pods import Pod
from mpiflow.job.snapshot import Snapshot
from mpiflow.job.status import Attempt, Cause, Status


def traces(snapshot: Snapshot) -> Traces | None:
    """None unless we have run the job. Its first status is stored before anything is made for it."""
    job = snapshot.job
    if job.status.observed_generation:
        return None
    pods = [pod for pod in snapshot.pods if pod.job_uid == job.uid]
    if not (pods or snapshot.parts):
        return None
    last = next((pod for pod in reversed(pods) if pod.role == names.LAUNCHER), None)
    return Traces(
        # A suspension deletes the launcher. The next must still know that it is not the first.
        attempt=(last.number or 0) if last else int("Launcher" in job.status.replica_statuses),
        attempt_is_open=last is not None and last.has_finalizer and not last.halted,
        worker_loss=_replacement(pods, last) if last else None,
        failures=_highest(pods, names.FAILURES_ANNOTATION),
        worker_generation=_highest(pods, names.GENERATION_ANNOTATION),
        fenced_attempt=max((whole_number(part.fence) for part in snapshot.parts), default=0),
    )


def _replacement(pods: list[Pod], launcher: Pod) -> Cause | None:
    """A worker that is younger than the launcher, in a place that was filled when it was made."""
    places, started = whole_number(launcher.stamps.get(names.WORKERS_ANNOTATION)), launcher.started
    workers = (pod for pod in pods if pod.role == names.WORKER and (pod.number or 0) < places)
    newest = max(workers, key=lambda pod: pod.created, default=None)
    if not (started and newest and newest.created > started):
        return None
    return Cause(
        reason="Deleted", message=f"{newest.name} was replaced", pod=newest.name, time=newest.created
    )


def _highest(pods: list[Pod], annotation: str) -> int:
    return max((whole_number(pod.stamps.get(annotation)) for pod in pods), default=0)


def recover(facts: Facts, traces: Traces, now: datetime) -> Status:
    status = facts.status.but(
        attempt=traces.attempt,
        failures=traces.failures,
        worker_generation=traces.worker_generation,
        fenced_attempt=traces.fenced_attempt,
        restart_token=facts.terms.restart_token,
    )
    if not traces.attempt_is_open:
        return status
    running = status.condition("Running") if status.holds("Running") else None
    since = running.last_transition_time if running else None
    pod = names.launcher(facts.name, traces.attempt)
    return status.with_attempt(
        Attempt(
            number=traces.attempt,
            start_time=since or now,
            running_time=since,
            pod=pod,
            worker_loss=traces.worker_loss,
        )
    )
