"""Fills in the parts of the status that describe a job: its state, conditions and counts."""

from datetime import datetime

from mpiflow.job import clearing, names, waiting
from mpiflow.job.agenda import Agenda
from mpiflow.job.facts import Facts
from mpiflow.job.model import clip
from mpiflow.job.status import Cause, Condition, Outcome, ReplicaStatus, State, Status

WAITING = "Waiting"


def describe(agenda: Agenda, status: Status) -> Status:
    facts, now = agenda.facts, agenda.now.replace(microsecond=0)
    if facts.status.finished:  # A verdict is final, whatever happens to the pods or the spec.
        return status if status.state else _summarise_verdict(status, now)

    status = status.but(observed_generation=facts.generation, observed_admission=facts.terms.admission)
    if not status.condition("Created"):
        created = Status().with_condition("Created", True, "MPIJobCreated", f"{facts.title} is created.", now)
        status = status.but(conditions=(*created.conditions, *status.conditions))
    if status.finished:
        return _describe_end(facts, status, now)

    status = _with_suspension(facts, status.without_condition("Failed"), now)
    status = _with_counts(facts, _with_activity(facts, status, now))
    cause = waiting.explain(agenda, status)
    status = _with_waiting(status, cause, now)
    if facts.quota_contended and cause and cause.reason == waiting.QUOTA_EXCEEDED:
        status = status.but(releases_workers=True)  # At its end, the others may be between two refusals.
    return status.but(state=_state(facts, status), message=clip(cause.message) if cause else _pause(facts))


def _with_suspension(facts: Facts, status: Status, now: datetime) -> Status:
    if facts.terms.suspended:
        status = status.with_condition("Suspended", True, "MPIJobSuspended", "MPIJob suspended", now)
        return status.with_condition("Running", False, "MPIJobSuspended", f"{facts.title} is suspended.", now)
    if status.holds("Suspended"):
        return status.with_condition("Suspended", False, "MPIJobResumed", "MPIJob resumed", now).but(
            start_time=now
        )
    return status if status.start_time or facts.terms.problem else status.but(start_time=now)


def _with_activity(facts: Facts, status: Status, now: datetime) -> Status:
    attempt, last = status.open_attempt, status.last_ended_attempt
    if attempt and attempt.running_time:
        status = status.with_condition_ended("Restarting", now)
        return status.with_condition("Running", True, "MPIJobRunning", f"{facts.title} is running.", now)
    if attempt and attempt.adopted:
        return status
    status = status.with_condition_ended("Running", now)
    if facts.terms.suspended or last is None or last.reason in ("Suspended", "SpecChanged"):
        return status.with_condition_ended("Restarting", now)
    message = f"Attempt {last.number} ended: {last.message}"
    return status.with_condition("Restarting", True, "MPIJobRestarting", message, now)


def _with_counts(facts: Facts, status: Status) -> Status:
    """Kueue holds a job's quota while anything is active, so pods count until they have stopped."""
    workers = facts.workers
    replicas = {
        "Worker": ReplicaStatus(active=workers.active, succeeded=workers.succeeded, failed=workers.failed)
    }
    if facts.launcher or facts.live_past_launchers or status.last_ended_attempt:
        running = facts.live_past_launchers + (facts.launcher is not None and facts.launcher.running)
        replicas["Launcher"] = ReplicaStatus(
            active=running,
            failed=_failed_launchers(facts, status),
        )
    selector = {
        names.OPERATOR_LABEL: names.OPERATOR,
        names.JOB_LABEL: facts.name,
        names.ROLE_LABEL: names.WORKER,
    }
    return status.but(
        replica_statuses=replicas,
        workers=workers.present,
        ready_workers=f"{workers.ready}/{workers.wanted}",
        selector=names.selector(selector),
    )


def _failed_launchers(facts: Facts, status: Status) -> int:
    """Pipelines end a step on `failed == 1`. mpi-operator's launcher is by default one pod that restarts
    in place, and fails only with the job."""
    return status.failures if facts.terms.counts_failed_pods else 0


def _with_waiting(status: Status, cause: Cause | None, now: datetime) -> Status:
    if cause is None:
        return status.without_condition(WAITING)
    status = status.with_condition(WAITING, True, cause.reason, cause.message, now)
    # Never last, where clients look for one of mpi-operator's conditions.
    return status.but(conditions=tuple(sorted(status.conditions, key=lambda each: each.type != WAITING)))


def _state(facts: Facts, status: Status) -> State:
    if status.holds("Running"):
        return State.RUNNING
    if (wait := status.condition(WAITING)) and wait.reason in (waiting.INVALID, waiting.POD_INVALID):
        return State.INVALID
    if facts.terms.suspended:
        return State.SUSPENDED
    return State.RESTARTING if status.holds("Restarting") else State.STARTING


def _pause(facts: Facts) -> str:
    if facts.terms.suspended and facts.terms.queued_by_kueue:
        return f"waiting for Kueue to admit it from queue {facts.terms.queue}"
    return ""


def _describe_end(facts: Facts, status: Status, now: datetime) -> Status:
    *conditions, verdict = status.without_condition(WAITING).conditions
    status = status.but(conditions=tuple(conditions))
    status = status.with_condition_ended("Running", now).with_condition_ended("Restarting", now)
    if not status.condition("Running"):
        message = f"{facts.title} is finished but Running condition was never set."
        status = status.with_condition("Running", False, "MPIJobRunning", message, now)
    last = status.last_ended_attempt
    launcher = ReplicaStatus(
        succeeded=int(bool(last and last.outcome is Outcome.SUCCEEDED)),
        failed=max(_failed_launchers(facts, status), int(verdict.type == "Failed")),
    )
    status = status.but(
        conditions=(*status.conditions, verdict),
        replica_statuses={"Launcher": launcher},
        start_time=status.start_time or now,
    )
    kept = facts.workers.running if clearing.clean_pod_policy(facts.terms, status) == "None" else 0
    return _summarise_verdict(with_kept_workers(status, kept, facts.workers.wanted), now)


def with_kept_workers(status: Status, kept: int, wanted: int) -> Status:
    """Count the workers that run on after the job's end."""
    replicas = status.replica_statuses | {"Worker": ReplicaStatus(active=kept)}
    return status.but(replica_statuses=replicas, workers=kept, ready_workers=f"{kept}/{wanted}")


def _summarise_verdict(status: Status, now: datetime) -> Status:
    verdict = status.verdict or Condition(type="Failed", status="True")
    message = verdict.message if verdict.type == "Failed" else ""
    return status.but(
        state=State(verdict.type), message=message, completion_time=status.completion_time or now
    )
