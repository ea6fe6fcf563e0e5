"""Plans what must go: past launchers, workers that are no longer wanted, and all at the end."""

from datetime import datetime

from mpiflow.job.agenda import Agenda
from mpiflow.job.facts import Terms
from mpiflow.job.parts import Part
from mpiflow.job.snapshot import Pods
from mpiflow.job.spec import CleanPodPolicy
from mpiflow.job.status import Status
from mpiflow.job.steps import Action

# A halted launcher keeps its log. One that its kubelet is not stopping by then is deleted.
_HALT_SECONDS = 5
# Sidecars such as Katib's collector finish their work after the main container does.
_SIDECAR_SECONDS = 30
_LOG_NOT_WANTED = ("Suspended", "Restarted", "SpecChanged")


def plan_leftovers(agenda: Agenda) -> None:
    """Whatever the job is doing."""
    facts, status = agenda.facts, agenda.facts.status
    agenda.do_to(Action.DELETE_PODS, Pods.OLD_LAUNCHERS)
    _stop_past_launchers(agenda)
    if not status.finished:
        agenda.do_to(Action.DELETE_PODS, Pods.UNWANTED_WORKERS)
        agenda.do_to(Action.COPY_EVICTIONS, Pods.DOUBTFUL_WORKERS)
    # A finished job waits for no worker, and deleting one must not bring its workflow back.
    give_up_time = facts.past_launcher_give_up_time if status.finished else facts.give_up_time
    if give_up_time and agenda.is_due(give_up_time, 0, "Give up on stuck pods"):
        agenda.do(Action.FORCE_DELETE_PODS, Pods.STUCK)
    agenda.do_to(Action.RELEASE_PODS, Pods.UNRELEASED_LAUNCHERS)

    attempt, batch = status.open_attempt, facts.batch_job
    if batch and not (attempt and attempt.adopted):
        if batch.protected:
            agenda.do(Action.RELEASE_BATCH_JOB)
        elif not batch.verdict and not batch.deleting and status.observed_generation:
            agenda.do(Action.DELETE_BATCH_JOB)


def _stop_past_launchers(agenda: Agenda) -> None:
    facts, last = agenda.facts, agenda.facts.status.last_ended_attempt
    if facts.count(Pods.LIVE_LAUNCHERS):
        keep_log = last and last.launch_time and last.reason not in _LOG_NOT_WANTED
        if last and last.end_time and keep_log and _halt_may_yet_work(agenda, last.end_time):
            agenda.do_to(Action.HALT_PODS, Pods.UNHALTED_LAUNCHERS)
        else:
            agenda.do_to(Action.DELETE_PODS, Pods.LIVE_LAUNCHERS)
    ended = facts.status.completion_time
    if facts.count(Pods.SIDECARS) and (
        not ended or agenda.is_due(ended, _SIDECAR_SECONDS, "Let sidecars end")
    ):
        agenda.do_to(Action.HALT_PODS, Pods.SIDECARS)


def _halt_may_yet_work(agenda: Agenda, halted: datetime) -> bool:
    """A launcher that ignores SIGTERM, as shells do, has its grace period if its kubelet is at work."""
    if not agenda.is_due(halted, _HALT_SECONDS, "Halt"):
        return True
    if (note := agenda.note(Action.READ_HALT_EVENTS)) is None:
        agenda.do(Action.READ_HALT_EVENTS)
        return True
    kill = note.result.finding
    return kill is not None and not agenda.is_due(kill.time, _HALT_SECONDS, "Halt")


def plan_between_attempts(agenda: Agenda) -> None:
    facts = agenda.facts
    agenda.do_to(Action.DELETE_PODS, Pods.DEAD_WORKERS)
    agenda.do_to(Action.DELETE_PODS, Pods.UNUSABLE_WORKERS)
    # A group with no pods can hold quota, and one that has run may not be admitted as a gang again.
    if Part.POD_GROUP in facts.stored_parts and not facts.workers.present:
        agenda.do(Action.DELETE_POD_GROUP)


def clean_pod_policy(terms: Terms, status: Status) -> CleanPodPolicy:
    """What becomes of the workers of a job that has ended."""
    policy = terms.clean_pod_policy or ("Running" if status.releases_workers else "None")
    cancelled = status.verdict is not None and status.verdict.reason == "Cancelled"
    return "Running" if cancelled and policy == "None" else policy


def plan_end(agenda: Agenda) -> None:
    facts, terms, status = agenda.facts, agenda.facts.terms, agenda.facts.status
    if Part.POD_GROUP in facts.stored_parts:
        agenda.do(Action.DELETE_POD_GROUP)
    if _has_expired(agenda):
        _plan_expiry(agenda)
        return
    policy = clean_pod_policy(terms, status)
    if policy == "All":
        agenda.do_to(Action.DELETE_PODS, Pods.ALL_WORKERS)
    elif policy == "Running":
        agenda.do_to(Action.DELETE_PODS, Pods.UNFINISHED_WORKERS)
    else:
        agenda.do_to(Action.DELETE_PODS, Pods.UNWANTED_WORKERS)
        if terms.gang_scheduled:  # They have no logs to keep, and would go on claiming room.
            agenda.do_to(Action.DELETE_PODS, Pods.UNPLACED_WORKERS)


def _has_expired(agenda: Agenda) -> bool:
    facts, ended, ttl = agenda.facts, agenda.facts.status.completion_time, agenda.facts.terms.ttl
    parts = set(facts.stored_parts) - {Part.CLAIM}
    anything_left = facts.counts or parts or facts.batch_job or facts.terms.delete_after_ttl
    if ttl is None or ended is None or not anything_left:
        return False
    return agenda.is_due(ended, ttl, "Time to live")


def _plan_expiry(agenda: Agenda) -> None:
    facts = agenda.facts
    agenda.do_to(Action.DELETE_PODS, Pods.ALL_WORKERS)
    agenda.do_to(Action.DELETE_PODS, Pods.ALL_LAUNCHERS)
    if facts.batch_job and not facts.batch_job.deleting:
        agenda.do(Action.DELETE_BATCH_JOB)
    if set(facts.stored_parts) - {Part.POD_GROUP, Part.CLAIM}:
        agenda.do(Action.DELETE_PARTS)
    if facts.terms.delete_after_ttl and not agenda.steps:
        agenda.do(Action.DELETE_JOB)
