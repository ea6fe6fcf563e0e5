"""The job's whole policy, as one pure function from facts to a plan."""

from dataclasses import dataclass
from datetime import datetime

from mpiflow.job import attempts, building, clearing, quotas, report, waiting
from mpiflow.job.agenda import Agenda, Alarm
from mpiflow.job.facts import Facts
from mpiflow.job.status import Status
from mpiflow.job.steps import Notes, Step
from mpiflow.job.tuning import metrics


@dataclass(frozen=True)
class Plan:
    status: Status
    # The status changed in a way that must be stored before any step is taken.
    publish_first: bool
    steps: tuple[Step, ...]  # Independent of each other.
    pressing: bool  # Otherwise what is left is progress, which can wait a moment and be merged.
    alarm: Alarm | None

    def has_progress(self, stored: Status) -> bool:
        return bool(self.steps) or self.status != stored

    def rewords_trouble(self, stored: Status) -> bool:
        """As when another quota refuses a pod. Only a step's answer shows it, so no watcher can."""
        wait = self.status.condition(report.WAITING)
        is_trouble = wait is not None and wait.reason not in waiting.ORDINARY_REASONS
        return is_trouble and self.status.message != stored.message

    @property
    def done(self) -> bool:
        return self.status.finished and not (self.publish_first or self.steps or self.alarm)


def decide(facts: Facts, notes: Notes, now: datetime) -> Plan:
    agenda = Agenda(facts, notes, now)
    advanced = metrics.with_result(agenda, attempts.advance(agenda))

    # Steps follow only from what is stored, so a crash between deciding and acting loses nothing.
    stored = facts.status
    clearing.plan_leftovers(agenda)
    if stored.finished:
        clearing.plan_end(agenda)
    elif attempt := stored.open_attempt:
        building.plan_attempt(agenda, attempt)
        quotas.plan_room(agenda)
    else:
        clearing.plan_between_attempts(agenda)
        building.plan_parts(agenda, with_group=False)

    status = report.describe(agenda, advanced)
    publish_first = facts.traces is not None and not stored.finished
    publish_first |= _milestones(status) != _milestones(stored) or status.workers < stored.workers
    steps = () if publish_first else tuple(dict.fromkeys(agenda.steps))
    return Plan(status, publish_first, steps, publish_first or agenda.pressing, agenda.alarm)


def _milestones(status: Status) -> object:
    """All of a status but its running commentary."""
    conditions = [
        (condition.type, condition.status, condition.reason)
        for condition in status.conditions
        if condition.reason not in waiting.ORDINARY_REASONS
    ]
    attempt = status.attempts[-1].but(pod=None) if status.attempts else None
    holds_quota = status.holds("Suspended") and any(each.active for each in status.replica_statuses.values())
    quota = (holds_quota, status.releases_workers)
    counters = (status.failures, status.worker_generation, status.fenced_attempt, status.restart_token)
    losses = (status.last_worker_loss, status.last_worker_crash)
    return status.state, status.next_attempt_time, conditions, attempt, quota, counters, losses
