"""Decides whether a launcher can outlive, or has outlived, the loss of a worker."""

from datetime import datetime, timedelta

from mpiflow.job.agenda import Agenda
from mpiflow.job.elasticity import Elasticity
from mpiflow.job.facts import Facts, Launcher
from mpiflow.job.pods import NODE_LOST
from mpiflow.job.status import Attempt, Cause
from mpiflow.job.steps import Action

# mpirun exits within this of losing a worker, unless it hangs. The other workers can then be kept.
_ABORT_TIME = timedelta(seconds=10)
# A launcher that is still there this long after a line was not writing its last words.
PROOF_TIME = timedelta(seconds=20)
_LONGEST_SILENCE = timedelta(minutes=5)
# Every MPI hangs on a node that has lost power, since nothing closes its connections.
_LONGEST_SILENCE_ON_A_DEAD_NODE = timedelta(minutes=1)
_CHECK_SECONDS = 30


def open_loss(facts: Facts, attempt: Attempt) -> Cause | None:
    """The lost worker that the launcher has yet to show that it can do without."""
    loss, launcher, workers = attempt.worker_loss, facts.launcher, facts.workers
    if not (loss and launcher) or attempt.outlived_loss or launcher.elasticity is Elasticity.ELASTIC:
        return None
    node_is_back = loss.reason == NODE_LOST and not workers.loss and workers.last_created < loss.time
    return None if node_is_back else loss


def proof_starts(loss: Cause) -> datetime:
    """Until then the launcher's output may come from the lost worker, or from mpirun's abort."""
    return loss.time + timedelta(seconds=loss.grace_seconds) + _ABORT_TIME


def with_proof(agenda: Agenda, attempt: Attempt) -> Attempt:
    """Note that the launcher ran on, once its log shows that."""
    loss, launcher = open_loss(agenda.facts, attempt), agenda.facts.launcher
    if not (loss and launcher and _may_run_on(launcher, loss)):
        return attempt
    note = agenda.note(Action.READ_LOG_SINCE_LOSS)
    log = note.result.log if note else None
    if not (note and log and log.first_line) or log.silent_abort or log.first_line < proof_starts(loss):
        return attempt
    alive = min(note.time, launcher.ended or note.time)
    return attempt.but(outlived_loss=alive >= log.first_line + PROOF_TIME)


def awaits_proof(agenda: Agenda, launcher: Launcher, loss: Cause) -> bool:
    """A launcher may have run on and exited while no operator looked."""
    ended = launcher.ended or agenda.now
    if not _may_run_on(launcher, loss) or ended < proof_starts(loss) + PROOF_TIME:
        return False
    note = agenda.note(Action.READ_LOG_SINCE_LOSS)
    if unread := note is None or note.time < ended:
        agenda.do(Action.READ_LOG_SINCE_LOSS)
    return unread


def why_stop(agenda: Agenda, attempt: Attempt, launcher: Launcher) -> Cause | None:
    """Why a live launcher is to be stopped, if it will not get over a loss."""
    if (loss := open_loss(agenda.facts, attempt)) is None:
        return None
    if _may_run_on(launcher, loss):
        why = _judge_log(agenda, launcher, loss) if launcher.started else None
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


def _judge_log(agenda: Agenda, launcher: Launcher, loss: Cause) -> str | None:
    start, note = proof_starts(loss), agenda.note(Action.READ_LOG_SINCE_LOSS)
    next_check = start + PROOF_TIME
    if note and note.time >= next_check:
        log = note.result.log
        patience = _LONGEST_SILENCE_ON_A_DEAD_NODE if loss.reason == NODE_LOST else _LONGEST_SILENCE
        if log and log.first_line and log.silent_abort:  # It runs on, but its exit will prove nothing.
            return None
        if log and log.first_line is None and note.time - start >= patience:
            return f"then {launcher.pod} logged nothing for {patience.total_seconds():.0f} s"
        next_check = note.time + timedelta(seconds=_CHECK_SECONDS)
    if agenda.is_due(next_check, 0, "See if the launcher runs on"):
        agenda.do(Action.READ_LOG_SINCE_LOSS)
    return None
