"""Keeps jobs from starving each other under a ResourceQuota, which admits pods one at a time."""

from datetime import datetime, timedelta

from mpiflow.job.agenda import Agenda
from mpiflow.job.snapshot import Pods
from mpiflow.job.status import Attempt, Cause, Status
from mpiflow.job.steps import Action, Step

EXCEEDED = "QuotaExceeded"
BACK_OFF = timedelta(seconds=10)
# The first job in line may never fit, so it too makes way in the end.
_LONGEST_TURN = timedelta(minutes=5)
_LAUNCHERS = (Action.CREATE_LAUNCHER, Action.CREATE_HELD_LAUNCHER)
_CREATIONS = (Action.CREATE_WORKERS, *_LAUNCHERS)


def waiting_since(status: Status) -> datetime | None:
    """A job's place in its namespace's line, if a quota holds it up."""
    wait, attempt = status.condition("Waiting"), status.open_attempt
    if wait is None or wait.reason != EXCEEDED:
        return None
    return attempt.start_time if attempt else status.next_attempt_time


def why_give_way(agenda: Agenda, attempt: Attempt) -> Cause | None:
    """A job that has only some of its pods gives them back to one that has waited longer."""
    facts, refusal = agenda.facts, _refusal(agenda, attempt, _CREATIONS)
    if not (refusal and facts.workers.present and facts.quota_contended) or facts.launched:
        return None
    if facts.workers.present >= facts.workers.needed and not _refusal(agenda, attempt, _LAUNCHERS):
        return None  # It has its minAvailable.
    has_had_its_turn = agenda.now - (facts.workers.first_created or agenda.now) >= _LONGEST_TURN
    return refusal if facts.behind_for_quota or has_had_its_turn else None


def why_backing_off(stored: Status, status: Status) -> Cause | None:
    """A job that has given way stays in line."""
    wait = stored.condition("Waiting")
    if wait and wait.reason == EXCEEDED and status.next_attempt_time:
        return Cause(reason=EXCEEDED, message=wait.message)
    return None


def plan_room(agenda: Agenda) -> None:
    """`count/pods` counts even the launchers that are kept for their logs. One goes at each refusal."""
    notes = filter(None, map(agenda.note, _CREATIONS))
    refusals = [n.time for n in notes if n.result.refusal and "count/pods=" in n.result.refusal.message]
    step = Step(action=Action.DELETE_OLDEST_LAUNCHER, pods=Pods.OLDEST_LAUNCHER)
    last = agenda.note(step.key)
    if refusals and agenda.refusal and (last is None or last.time < max(refusals)):
        agenda.do_to(step.action, Pods.OLDEST_LAUNCHER)


def _refusal(agenda: Agenda, attempt: Attempt, steps: tuple[Action, ...]) -> Cause | None:
    notes = (note for note in map(agenda.note, steps) if note and note.time >= attempt.start_time)
    latest = max(notes, key=lambda note: note.time, default=None)
    refusal = latest.result.refusal if latest else None
    return refusal if refusal and refusal.reason == EXCEEDED else None
