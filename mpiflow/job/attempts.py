"""Moves a job from attempt to attempt, and to its verdict: counters, back-off and limits."""

from datetime import datetime, timedelta
from itertools import takewhile

from mpiflow.job import endings, losses, names, quotas, recovery, survival
from mpiflow.job.agenda import Agenda
from mpiflow.job.endings import Ending
from mpiflow.job.facts import Facts
from mpiflow.job.model import clip, digest
from mpiflow.job.pods import NODE_PRESSURE
from mpiflow.job.snapshot import Pods
from mpiflow.job.status import Attempt, Outcome, Status

LONGEST_BACK_OFF = timedelta(minutes=5)
_QUICK_ATTEMPT = timedelta(seconds=15)  # Back-off grows while attempts are this short.
_SHORT_ATTEMPT = timedelta(minutes=5)  # disruptionLimit counts attempts that ran for less.
_FREE_QUICK_ATTEMPTS = 2


def advance(agenda: Agenda) -> Status:
    """Make at most one transition, since the facts describe the stored status and no other."""
    facts, status = agenda.facts, agenda.facts.status
    now = agenda.now.replace(microsecond=0)
    if status.finished:
        return status
    if _was_launched_by_upstream(facts):
        return _adopt(facts, now)
    if facts.traces:
        return recovery.recover(facts, facts.traces, now)
    if refunded := losses.refund(facts):
        return refunded
    if attempt := status.open_attempt:
        status, loss = losses.record(facts, status, attempt, now)
        attempt = survival.with_proof(agenda, _with_launcher(facts, status.attempts[-1], now))
        status = status.with_attempt(attempt)
        ending = endings.judge(agenda, status, attempt, loss)
        return _close(facts, status, ending, now) if ending else status

    stop = endings.requested_stop(agenda)
    if stop and stop.final_reason:
        return _finish(status.but(releases_workers=True), False, stop.final_reason, stop.cause.message, now)
    if _has_lost_launcher(agenda) and status.fenced_attempt < status.attempt:
        return _with_new_workers(status, now).but(fenced_attempt=status.attempt)
    restart = facts.terms.restart_token not in ("", status.restart_token)
    if stop or restart:
        status = status.but(next_attempt_time=None, restart_token=facts.terms.restart_token)
        if facts.workers.present or facts.workers.failed:
            return _with_new_workers(status, now)
    if not stop and _may_begin(agenda, status):
        attempt = Attempt(number=status.attempt + 1, start_time=now)
        return status.with_attempt(attempt).but(next_attempt_time=None)
    return status


def _was_launched_by_upstream(facts: Facts) -> bool:
    """mpi-operator counts a launcher from the moment that its Job exists, even a suspended one."""
    if facts.status.observed_generation:
        return False
    if facts.batch_job:
        return not facts.batch_job.suspended or facts.batch_job.verdict is not None
    if facts.traces:
        return False
    return "Launcher" in facts.status.replica_statuses and not facts.status.holds("Suspended")


def _adopt(facts: Facts, now: datetime) -> Status:
    started = facts.status.start_time or now
    attempt = Attempt(number=1, start_time=started, pod=names.launcher_host(facts.name), adopted=True)
    return facts.status.with_attempt(attempt).but(restart_token=facts.terms.restart_token)


def _with_launcher(facts: Facts, attempt: Attempt, now: datetime) -> Attempt:
    if (launcher := facts.launcher) is None:
        return attempt
    all_up = launcher.running and facts.workers.running + facts.workers.succeeded >= facts.workers.needed
    if launcher.started and not attempt.launch_time:
        attempt = attempt.but(workers=max(facts.workers.wanted, launcher.workers_at_creation))
    return attempt.but(
        pod=launcher.pod,
        launch_time=attempt.launch_time or launcher.started,
        running_time=attempt.running_time or (now if all_up else None),
    )


def _has_lost_launcher(agenda: Agenda) -> bool:
    time = agenda.facts.past_launcher_give_up_time
    return time is not None and agenda.is_due(time, 0, "Give up on the launcher")


def _may_begin(agenda: Agenda, status: Status) -> bool:
    facts = agenda.facts
    unusable = facts.count(Pods.DEAD_WORKERS) or facts.count(Pods.UNUSABLE_WORKERS) or facts.workers.leaving
    batch_job_may_run = facts.batch_job is not None and facts.batch_job.verdict is None
    if facts.terms.problem or facts.live_past_launchers or batch_job_may_run or unusable:
        return False
    return status.next_attempt_time is None or agenda.is_due(status.next_attempt_time, 0, "Back-off")


def _close(facts: Facts, status: Status, ending: Ending, now: datetime) -> Status:
    cause, terms = ending.cause, facts.terms
    attempt = status.attempts[-1].but(
        end_time=now,
        outcome=ending.outcome,
        reason=cause.reason,
        message=clip(cause.message),
        exit_code=cause.exit_code,
    )
    # A job may bring a node's pressure on itself, however long it takes to.
    counts = cause.reason == NODE_PRESSURE or now - (attempt.running_time or now) < _SHORT_ATTEMPT
    disruptions = status.disruptions if counts and ending.outcome is not Outcome.FAILED else 0
    status = status.with_attempt(attempt).but(
        failures=status.failures + (ending.outcome is Outcome.FAILED and not ending.already_counted),
        disruptions=disruptions + (counts and ending.outcome is Outcome.DISRUPTED),
        restart_token=terms.restart_token,
    )
    if verdict := _verdict(facts, status, ending):
        # Ranks may linger in workers that another attempt could not have used.
        releases = ending.replace_workers or terms.loses_room_at_end or facts.quota_contended
        status = status.but(releases_workers=status.releases_workers or releases)
        return _finish(status, ending.outcome is Outcome.SUCCEEDED, *verdict, now)

    if ending.fence:
        status = status.but(fenced_attempt=attempt.number)
    if ending.replace_workers:
        status = _with_new_workers(status, now)
    if terms.launcher_needs_its_name and attempt.launch_time:
        status = status.but(address_change_time=now)
    pause = _back_off(facts, status, ending, now)
    if ending.outcome is Outcome.STOPPED and attempt.pod is None and cause.reason not in endings.TIMEOUTS:
        # Nothing was launched and nothing went wrong, so the next attempt takes this one's number.
        status = status.but(attempts=status.attempts[:-1], attempt=attempt.number - 1)
    return status.but(next_attempt_time=(now + pause).replace(microsecond=0) if pause else None)


def _verdict(facts: Facts, status: Status, ending: Ending) -> tuple[str, str] | None:
    """The reason and message with which the job ends, if it does."""
    terms, message = facts.terms, ending.cause.message
    if ending.outcome is Outcome.SUCCEEDED:
        return "MPIJobSucceeded", f"{facts.title} successfully completed."
    if ending.final_reason:
        return ending.final_reason, message
    if ending.outcome is Outcome.FAILED and status.failures > terms.backoff_limit:
        count = f"failure {status.failures}, with backoffLimit {terms.backoff_limit}"
        return "BackoffLimitExceeded", f"{message} ({count})"
    if ending.outcome is Outcome.DISRUPTED and status.disruptions >= max(terms.disruption_limit, 1):
        count = f"{status.disruptions} attempts in a row were disrupted"
        advice = "; have its pods request what they use" if ending.cause.reason == NODE_PRESSURE else ""
        return "DisruptionLimitExceeded", f"{clip(message, 900)} ({count}{advice})"
    return None


def _with_new_workers(status: Status, now: datetime) -> Status:
    # Only names that were looked up can be in a cache, and only a launcher looks them up.
    if any(attempt.launch_time for attempt in status.attempts[-1:]):
        status = status.but(address_change_time=now)
    return status.but(worker_generation=status.worker_generation + 1)


def _back_off(facts: Facts, status: Status, ending: Ending, now: datetime) -> timedelta:
    latest_first = status.attempts[::-1]
    if ending.cause.reason == quotas.EXCEEDED:
        return quotas.BACK_OFF
    if ending.cause.reason in endings.TIMEOUTS:
        streak = len(list(takewhile(lambda each: each.reason in endings.TIMEOUTS, latest_first)))
        seconds = min((facts.terms.startup_timeout or 1) * 2**streak, LONGEST_BACK_OFF.total_seconds())
        # Two jobs that starved each other must not come back together.
        jitter = int(digest([facts.uid, status.attempt]), 16) % 1000 / 1000
        return timedelta(seconds=1 + (seconds - 1) * (0.25 + 0.75 * jitter))
    if ending.outcome is Outcome.STOPPED:
        return timedelta(0)
    streak = len(list(takewhile(_was_quick, latest_first))) - _FREE_QUICK_ATTEMPTS
    pause = min(timedelta(seconds=2**streak), LONGEST_BACK_OFF) if streak > 0 else timedelta(0)
    # Waiting out the caches also keeps a job whose own failure looks like ssh's from being excused.
    like_ssh = ending.outcome is Outcome.FAILED and endings.may_be_ssh(ending.cause)
    if (like_ssh or ending.cause.reason == endings.STALE_ADDRESS) and status.address_change_time:
        return max(pause, status.address_change_time + endings.DNS_CACHE_TIME - now)
    return pause


def _was_quick(attempt: Attempt) -> bool:
    lasted = (attempt.end_time or attempt.start_time) - attempt.start_time
    return attempt.outcome is not Outcome.STOPPED and lasted < _QUICK_ATTEMPT


def _finish(status: Status, succeeded: bool, reason: str, message: str, now: datetime) -> Status:
    status = status.without_condition("Failed").but(completion_time=now, next_attempt_time=None)
    return status.with_condition("Succeeded" if succeeded else "Failed", True, reason, message, now)
