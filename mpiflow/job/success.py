"""Decides whether a launcher's exit 0 means that the work is done.

Open MPI 5's mpirun exits 0 when it loses a worker, MPICH's when it is told to stop, and a script whenever
its last command does.
"""

from datetime import datetime, timedelta
from enum import Enum, auto

from mpiflow.job import survival
from mpiflow.job.agenda import Agenda
from mpiflow.job.elasticity import Elasticity
from mpiflow.job.facts import Facts, Launcher
from mpiflow.job.launcher_log import LogSummary
from mpiflow.job.model import LONG_AGO
from mpiflow.job.status import Attempt, Cause
from mpiflow.job.steps import Action

ABORTED = "Aborted"

_LOOK_AGAIN_SECONDS = 3
_SLOW_KUBELET_SECONDS = 15  # To say why a worker has exited.
# A script that goes on for longer after mpirun has reported an error has dealt with it.
_LAST_WORDS = timedelta(minutes=1)


class Verdict(Enum):
    PENDING = auto()
    DONE = auto()


def awaits_final_status(agenda: Agenda, launcher: Launcher) -> bool:
    """A kubelet that evicts a pod says so with its final phase, a second after showing the exit."""
    return launcher.about_to_end and not agenda.is_due(
        launcher.exit_noticed, _LOOK_AGAIN_SECONDS, "Wait for the launcher's final status"
    )


def awaits_workers(agenda: Agenda, launcher: Launcher) -> bool:
    """mpirun often dies before the eviction that killed it shows."""
    seconds = _SLOW_KUBELET_SECONDS if agenda.facts.workers.ending else _LOOK_AGAIN_SECONDS
    return not agenda.is_due(launcher.exit_noticed, seconds, "Look at the workers again")


def awaits_events(agenda: Agenda, launcher: Launcher) -> bool:
    """Whether it is still unclear if the launcher had been told to stop."""
    if not launcher.stop and awaits_final_status(agenda, launcher):
        return True
    note = agenda.note(Action.READ_STOP_EVENTS)
    if unread := launcher.exit_is_doubtful and (note is None or note.result.refusal is not None):
        agenda.do(Action.READ_STOP_EVENTS)
    return unread


def stop_before_exit(agenda: Agenda, launcher: Launcher) -> Cause | None:
    note = agenda.note(Action.READ_STOP_EVENTS)
    if note is None or not launcher.exit_is_doubtful:
        return launcher.stop
    return note.result.finding and (launcher.stop or note.result.finding)


def judge(agenda: Agenda, attempt: Attempt, launcher: Launcher, exit: Cause) -> Verdict | Cause:
    """For a launcher that nothing had told to stop. A cause is the exit, with why it is no success."""
    if exit.reason == "OOMKilled":  # One of its processes was, and the first one hid that.
        return exit
    if launcher.elasticity is Elasticity.ELASTIC:
        return Verdict.DONE
    facts, ended = agenda.facts, launcher.ended or agenda.now
    unfinished = exit.but(reason=ABORTED, message=f"{exit.message}, but its work cannot have finished")

    loss = survival.open_loss(facts, attempt)
    if loss and survival.awaits_proof(agenda, launcher, loss):
        return Verdict.PENDING
    loss = loss or unrecorded_crash(facts, attempt, launcher)
    if loss and LONG_AGO < loss.time <= ended:
        return unfinished

    note = agenda.note(Action.READ_LOG_TAIL)
    log = note.result.log if note else None
    if log is None and _awaits_log(agenda, launcher):
        return Verdict.PENDING
    if log and _shows_abort(log, ended, lost_a_worker=bool(attempt.worker_loss or facts.workers.early_exit)):
        return exit.but(reason=ABORTED, message=f"{exit.message}, but its log shows that mpirun aborted")
    if log and launcher.logs_aborts:  # Whatever has happened to a worker came after mpirun's end.
        return Verdict.DONE
    if loss or (launcher.elasticity is Elasticity.RIGID and _worker_left_by(facts, ended)):
        return unfinished
    if facts.workers.ending and awaits_workers(agenda, launcher):
        return Verdict.PENDING
    return Verdict.DONE


def unrecorded_crash(facts: Facts, attempt: Attempt, launcher: Launcher) -> Cause | None:
    """One that showed with the exit 0 or after it. If it came well after, the worker just went down too."""
    crash, ended = facts.workers.crash, launcher.ended or LONG_AGO
    if crash is None or crash == facts.status.last_worker_crash:
        return None
    outlived = attempt.worker_loss if attempt.outlived_loss else None
    since = max(survival.earliest_proof(outlived) if outlived else LONG_AGO, launcher.created)
    in_time = since <= crash.time <= ended + timedelta(seconds=1)
    return crash if in_time or crash.time == LONG_AGO else None


def _worker_left_by(facts: Facts, ended: datetime) -> bool:
    """sshd exits 0 on SIGTERM."""
    left = facts.workers.early_exit
    return left is not None and left.time <= ended


def _awaits_log(agenda: Agenda, launcher: Launcher) -> bool:
    """While a log cannot be read, a lost worker has time to show instead."""
    note = agenda.note(Action.READ_LOG_TAIL)
    if note and not awaits_workers(agenda, launcher):
        return False
    if note is None or agenda.is_time_to_repeat(note, "Read the launcher's log again"):
        agenda.do(Action.READ_LOG_TAIL)
    return True


def _shows_abort(log: LogSummary, ended: datetime, *, lost_a_worker: bool) -> bool:
    is_recent = log.last_abort is not None and ended - log.last_abort <= _LAST_WORDS
    return is_recent or (lost_a_worker and log.silent_abort)
