"""Keeps the record of lost and crashed workers, so that each counts once."""

from datetime import datetime, timedelta

from mpiflow.job import success, survival
from mpiflow.job.elasticity import Elasticity
from mpiflow.job.facts import Facts
from mpiflow.job.model import LONG_AGO, clip, whole_number
from mpiflow.job.pods import NODE_LOST
from mpiflow.job.status import Attempt, Cause, Outcome, Status

# Workers that crash this close together, or this soon after a disruption, share one cause.
_SAME_CRASH = timedelta(seconds=30)
# A drained node loses many workers in a row, and the first stands for all.
_SAME_LOSS = timedelta(seconds=10)
# Kubernetes marks a node 50 s after its last heartbeat, at one of the checks that it makes every 5 s.
_NODE_DEATH_SHOWS = timedelta(minutes=1)
_UNEXPLAINED = ("Error", success.ABORTED, "Stalled")


def record(facts: Facts, status: Status, attempt: Attempt, now: datetime) -> tuple[Status, Cause | None]:
    """Return the status with any new loss or crash in it, and that cause."""
    cause: Cause | None
    if cause := _new_loss(facts, attempt, now):
        status = status.but(last_worker_loss=cause)
    elif not attempt.adopted and (cause := _new_crash(facts, attempt, now)):
        status = status.but(last_worker_crash=cause, failures=status.failures + 1)
    else:
        return status, None
    if facts.launched and not (_came_after_mpirun(facts, attempt, cause) or _may_heal(facts, attempt, cause)):
        status = status.with_attempt(attempt.but(worker_loss=cause, outlived_loss=False))
    if cause.reason != "Resized":
        status = status.but(address_change_time=now)
    return status, cause


def _may_heal(facts: Facts, attempt: Attempt, loss: Cause) -> bool:
    """A silent node may come back, which must not wipe out an earlier loss that is still open."""
    return loss.reason == NODE_LOST and survival.open_loss(facts, attempt) is not None


def _came_after_mpirun(facts: Facts, attempt: Attempt, loss: Cause) -> bool:
    """mpirun reads its hosts once, so it cannot miss a worker that the job has gained since."""
    if not (attempt.workers and facts.launcher and facts.launcher.elasticity is Elasticity.RIGID):
        return False
    index = whole_number(loss.pod.rpartition("-")[2]) if loss.pod else facts.workers.wanted
    return index >= attempt.workers


def refund(facts: Facts) -> Status | None:
    """Give back the retries of attempts that died with a worker's node, before its death showed."""
    status, death = facts.status, facts.workers.dead_node
    if death is None:
        return None
    earliest_end = max(death.time - _NODE_DEATH_SHOWS, facts.workers.dead_node_since)
    excused = {
        each.number: each.but(
            outcome=Outcome.DISRUPTED,
            reason=death.reason,
            message=clip(f"{death.message}; then {each.message}"),
            worker_loss=death,
        )
        for each in status.attempts
        if _may_have_died_of(each, death, earliest_end)
    }
    if not excused:
        return None
    attempts = tuple(excused.get(each.number, each) for each in status.attempts)
    return status.but(attempts=attempts, failures=max(status.failures - len(excused), 0))


def _may_have_died_of(attempt: Attempt, death: Cause, earliest_end: datetime) -> bool:
    if attempt.outcome is not Outcome.FAILED or attempt.worker_loss or attempt.reason not in _UNEXPLAINED:
        return False
    launched, ended = attempt.launch_time, attempt.end_time
    return bool(launched and ended and launched <= death.time and ended >= earliest_end)


def _new_loss(facts: Facts, attempt: Attempt, now: datetime) -> Cause | None:
    last = facts.status.last_worker_loss
    loss = facts.workers.loss
    if loss and last and _is_covered(loss, last):
        loss = None
    loss = loss or (_vanished(facts, attempt) if facts.launched else None)
    if loss is None:
        return None
    known = attempt.worker_loss if facts.launched else last
    if known and not known.own and known.reason != "Resized" and now - known.time < _SAME_LOSS:
        return None
    return _dated(loss, now)


def _is_covered(loss: Cause, last: Cause) -> bool:
    if loss.pod_uid == last.pod_uid:
        # A launcher may outlive a silent node by minutes, and fail only once the worker is evicted.
        return last.reason != NODE_LOST or loss.time <= last.time
    return LONG_AGO < loss.time < last.time


def _vanished(facts: Facts, attempt: Attempt) -> Cause | None:
    """A worker that went without a trace shows only in the count."""
    workers, expected = facts.workers, facts.status.workers
    if facts.launcher and attempt.launch_time is None and attempt.worker_loss is None:
        # Fewer may be wanted by now: the job was scaled down, or spare workers gave way to the launcher.
        expected = max(expected, min(facts.launcher.workers_at_creation, workers.needed))
    if workers.present >= expected or workers.failed:
        return None
    if workers.present >= workers.wanted:
        message = f"the job was scaled down to {workers.wanted} workers"
        return Cause(reason="Resized", message=message, grace_seconds=workers.grace_seconds)
    if workers.missing:
        return Cause(reason="Deleted", message=f"{workers.first_missing} vanished", pod=workers.first_missing)
    return None


def _new_crash(facts: Facts, attempt: Attempt, now: datetime) -> Cause | None:
    crash, last = facts.workers.crash, facts.status.last_worker_crash
    if crash is None or _launcher_is_leaving(facts):
        return None
    same_pod = last is not None and last.pod_uid == crash.pod_uid
    if last and same_pod and crash.time <= last.time:
        return None
    crash = _dated(crash, now)
    if crash.time < attempt.start_time and not facts.workers.crash_is_new:  # An earlier attempt's.
        return None
    disruption = attempt.worker_loss
    if disruption and not disruption.own and abs(crash.time - disruption.time) < _SAME_CRASH:
        return None
    if last is None or same_pod or facts.workers.crash_is_new or crash.time - last.time > _SAME_CRASH:
        return crash
    return None


def _launcher_is_leaving(facts: Facts) -> bool:
    """Workers may go down with a launcher that has finished or was told to stop."""
    launcher = facts.launcher
    return launcher is not None and bool(launcher.stop or (launcher.exit and launcher.exit.exit_code == 0))


def _dated(cause: Cause, now: datetime) -> Cause:
    return cause if cause.time > LONG_AGO else cause.but(time=now)
