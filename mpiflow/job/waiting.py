"""Says what a job is waiting for."""

from mpiflow.job import quotas
from mpiflow.job.agenda import Agenda
from mpiflow.job.model import format_time
from mpiflow.job.status import Cause, Status
from mpiflow.job.steps import Action

# Every start passes through these, so they are published only if they last.
WORKERS_STARTING = "WorkersStarting"
LAUNCHER_STARTING = "LauncherStarting"
PODS_STOPPING = "PodsStopping"
ORDINARY_REASONS = (WORKERS_STARTING, LAUNCHER_STARTING, PODS_STOPPING)
INVALID = "ValidationError"
GANG_UNSCHEDULABLE = "GangUnschedulable"
SCHEDULER_SILENT = "SchedulerSilent"
_SILENT_SCHEDULER_SECONDS = 30

# Why the API server would not create a pod.
QUOTA_EXCEEDED = quotas.EXCEEDED
POD_INVALID = "PodInvalid"
POD_REFUSED = "PodRefused"
POD_REFUSALS = (QUOTA_EXCEEDED, POD_INVALID, POD_REFUSED)


def explain(agenda: Agenda, status: Status) -> Cause | None:
    facts = agenda.facts
    if facts.terms.problem:
        return Cause(reason=INVALID, message=f"Found validation errors: {facts.terms.problem}")
    if agenda.refusal:
        return agenda.refusal
    if facts.terms.suspended:
        return None
    if status.open_attempt is None:
        if quota := quotas.why_backing_off(agenda.facts.status, status):
            return quota
        if status.next_attempt_time and status.next_attempt_time > agenda.now:
            message = f"attempt {status.attempt + 1} starts at {format_time(status.next_attempt_time)}"
            return Cause(reason="BackOff", message=message)
        return Cause(reason=PODS_STOPPING, message="waiting for the last attempt's pods to stop")
    if facts.gang_unavailable:
        return Cause(reason="GangSchedulerUnavailable", message=facts.gang_unavailable)
    if facts.claim_unbound and (note := agenda.note(Action.READ_CLAIM_WARNING)) and note.result.finding:
        return note.result.finding
    return _pod_trouble(agenda) or _silent_scheduler(agenda) or _progress(agenda)


def _pod_trouble(agenda: Agenda) -> Cause | None:
    facts, workers, launcher = agenda.facts, agenda.facts.workers, agenda.facts.launcher
    trouble = workers.trouble or (launcher.trouble if launcher else None)
    placeholders = agenda.note(Action.READ_PLACEHOLDERS)
    reserving = placeholders and placeholders.result.finding
    gang_waiting = reserving.message if reserving else facts.gang_waiting
    if gang_waiting and facts.awaits_placement:
        adds_more = trouble and trouble.message.partition(": ")[2] not in gang_waiting
        detail = f"; {trouble.message}" if trouble and adds_more else ""
        return Cause(reason=GANG_UNSCHEDULABLE, message=gang_waiting + detail)
    if trouble:
        return trouble.but(
            message=f"{workers.ready} of {workers.wanted} workers are ready; {trouble.message}"
        )
    note = agenda.note(Action.READ_POD_WARNING)
    slow_pod = workers.slow or (launcher.pod if launcher and launcher.slow else None)
    return (
        note.result.finding if note and note.result.finding and note.result.finding.pod == slow_pod else None
    )


def _silent_scheduler(agenda: Agenda) -> Cause | None:
    cause, patience = agenda.facts.unanswered, _SILENT_SCHEDULER_SECONDS + agenda.facts.workers.allowance
    overdue = cause and agenda.is_due(cause.time, patience, "Wait for the scheduler")
    return cause if overdue else None


def _progress(agenda: Agenda) -> Cause | None:
    workers, launcher = agenda.facts.workers, agenda.facts.launcher
    if launcher and launcher.live and launcher.stop:
        return Cause(reason=PODS_STOPPING, message=f"{launcher.stop.message}; waiting for it to stop")
    if workers.ready + workers.succeeded < workers.wanted:
        return Cause(
            reason=WORKERS_STARTING, message=f"{workers.ready} of {workers.wanted} workers are ready"
        )
    if launcher and (launcher.started or not launcher.live):
        return None
    if workers.reachable < workers.needed:
        message = f"the Service's EndpointSlices list {workers.reachable} of {workers.wanted} ready workers"
        return Cause(reason=WORKERS_STARTING, message=message)
    return Cause(reason=LAUNCHER_STARTING, message="the launcher is starting")
