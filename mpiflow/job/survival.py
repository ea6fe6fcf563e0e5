"""Decides whether a launcher can outlive, or has outlived, the loss of a worker."""

from datetime import datetime, timedelta

from mpiflow.job.agenda import Agenda
from mpiflow.job.elasticity import Elasticity
from mpiflow.job.facts import Facts, Launcher, Workers
from mpiflow.job.launcher_log import PROOF_GAP, LogSummary
from mpiflow.job.pods import NODE_LOST
from mpiflow.job.status import Attempt, Cause
from mpiflow.job.steps import Action

# mpirun exits within this of losing a worker, unless it hangs. The other workers can then be kept.
_ABORT_TIME = timedelta(seconds=10)
# A launcher that is still there this long after a line was not writing its last words.
_LAST_WORDS = timedelta(seconds=10)
_LONGEST_SILENCE = timedelta(minutes=5)
# Every MPI hangs on a node that has lost power, since nothing closes its connections.
_LONGEST_SILENCE_ON_A_DEAD_NODE = timedelta(minutes=1)
_CHECK_EVERY = timedelta(seconds=30)


def open_loss(facts: Facts, attempt: Attempt) -> Cause | None:
    """The lost worker that the launcher has yet to show that it can do without."""
    launcher = facts.launcher
    if launcher is None or launcher.elasticity is Elasticity.ELASTIC or attempt.outlived_loss:
        return None
    return attempt.worker_loss


def work_from(loss: Cause) -> datetime:
    """Until then the launcher's output may come from the lost worker, or from mpirun's abort."""
    return loss.time + timedelta(seconds=loss.grace_seconds) + _ABORT_TIME


def earliest_proof(loss: Cause) -> datetime:
    return work_from(loss) + PROOF_GAP + _LAST_WORDS


def with_proof(agenda: Agenda, attempt: Attempt) -> Attempt:
    """Note that the launcher has got over its loss, once the pods or its log show that."""
    loss, launcher = open_loss(agenda.facts, attempt), agenda.facts.launcher
    if not (loss and launcher) or attempt.silent_abort:
        return attempt
    if _never_felt(loss, launcher, agenda.facts.workers):
        return attempt.but(outlived_loss=True)
    read, log = _log_since(agenda, loss)
    if log is None or not _may_run_on(launcher, loss):
        return attempt
    if log.silent_abort:
        return attempt.but(silent_abort=True)
    alive = min(read, launcher.ended or read)
    return attempt.but(outlived_loss=bool(log.proving_line and alive >= log.proving_line + _LAST_WORDS))


def _never_felt(loss: Cause, launcher: Launcher, workers: Workers) -> bool:
    """The node came back with its worker, or the worker was replaced before the launcher started."""
    if workers.loss or workers.ready < workers.wanted:
        return False
    if loss.reason == NODE_LOST and workers.last_created < loss.time:
        return True
    return launcher.started is not None and max(loss.time, workers.last_ready) < launcher.started


def _log_since(agenda: Agenda, loss: Cause) -> tuple[datetime, LogSummary | None]:
    """When the log was last read for this loss, and what it showed if it could be."""
    note = agenda.note(Action.READ_LOG_SINCE_LOSS)
    return (note.time, note.result.log) if note and note.time >= work_from(loss) else (loss.time, None)


def awaits_proof(agenda: Agenda, launcher: Launcher, loss: Cause) -> bool:
    """A launcher may have run on and exited since its log was last read."""
    ended = launcher.ended or agenda.now
    unread = (
        _may_run_on(launcher, loss) and ended >= earliest_proof(loss) and _log_since(agenda, loss)[0] < ended
    )
    if unread:
        agenda.do(Action.READ_LOG_SINCE_LOSS)
    return unread


def why_stop(agenda: Agenda, attempt: Attempt, launcher: Launcher) -> Cause | None:
    """Why a live launcher is to be stopped, if it will not get over a loss."""
    if (loss := open_loss(agenda.facts, attempt)) is None:
        return None
    if _may_run_on(launcher, loss):
        why = _judge_log(agenda, attempt, launcher, loss)
    elif launcher.started and not _has_had_time_to_abort(agenda, loss):
        return None
    else:
        why = "mpirun cannot go on without it"
    if why is None or agenda.facts.terms.restart_on_worker_loss is False:
        return None
    return loss.but(message=f"{loss.message}; {why}")


def _may_run_on(launcher: Launcher, loss: Cause) -> bool:
    """A silent node may only have lost its kubelet, or its way to the API server."""
    return launcher.elasticity is Elasticity.UNKNOWN or loss.reason == NODE_LOST


def _has_had_time_to_abort(agenda: Agenda, loss: Cause) -> bool:
    """A worker that uses its grace period may be saving, with the other ranks' help."""
    since = max(loss.time + _ABORT_TIME, agenda.facts.workers.stopping_until)
    return agenda.is_due(since, 0, "Let mpirun abort")


def _judge_log(agenda: Agenda, attempt: Attempt, launcher: Launcher, loss: Cause) -> str | None:
    read, log = _log_since(agenda, loss)
    if launcher.started is None:
        return None
    if log and log.proving_line and attempt.silent_abort:  # It runs on, but its exit will prove nothing.
        return None
    if log and not log.proving_line:
        patience = _LONGEST_SILENCE_ON_A_DEAD_NODE if loss.reason == NODE_LOST else _LONGEST_SILENCE
        if read - max(log.first_line or work_from(loss), launcher.started) >= patience:
            return f"then {launcher.pod} logged no work for {patience.total_seconds():.0f} s"
    if agenda.is_due(max(earliest_proof(loss), read + _CHECK_EVERY), 0, "See if the launcher runs on"):
        agenda.do(Action.READ_LOG_SINCE_LOSS)
    return None
