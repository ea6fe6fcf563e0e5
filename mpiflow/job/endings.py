"""Decides whether the open attempt is over, and whose doing that is."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from mpiflow.job import gangs, quotas, success, survival
from mpiflow.job.agenda import Agenda
from mpiflow.job.facts import Launcher
from mpiflow.job.model import LONG_AGO
from mpiflow.job.pods import NODE_LOST
from mpiflow.job.status import Attempt, Cause, Outcome, Status
from mpiflow.job.steps import Action

# A launcher that fails this soon after losing a worker is taken to have failed because of it.
LOSS_EXCUSES = timedelta(minutes=5)
DNS_CACHE_TIME = timedelta(seconds=30)
_AFTER_GRACE = timedelta(minutes=1)
_SSH_GIVES_UP = timedelta(minutes=6)
_WRAPPER_GIVES_UP = timedelta(minutes=1)
_SSH_FAILED = 255
_SIGNAL_CODES = range(129, 160)

WORKERS_NOT_READY = "WorkersNotReady"
STALE_ADDRESS = "StaleAddress"
STARTUP_TIMEOUT = "StartupTimeout"
# These end an attempt that only waited, and that waits again after a back-off.
TIMEOUTS = (STARTUP_TIMEOUT, *gangs.TIMEOUT_REASONS)


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    cause: Cause
    replace_workers: bool = False
    already_counted: bool = False
    fence: bool = False  # The launcher may still be running, out of sight.
    final_reason: str | None = None  # Ends the job, whatever retries it has left.


def judge(agenda: Agenda, status: Status, attempt: Attempt, new_loss: Cause | None) -> Ending | None:
    """None means that the attempt goes on, or that the evidence is not in yet."""
    ending = _judge_adopted(agenda) if attempt.adopted else _judge_own(agenda, status, attempt, new_loss)
    if ending and ending.cause.reason in gangs.TIMEOUT_REASONS:
        return Ending(Outcome.STOPPED, ending.cause, replace_workers=True)
    return ending


def _judge_own(agenda: Agenda, status: Status, attempt: Attempt, new_loss: Cause | None) -> Ending | None:
    launcher = agenda.facts.launcher
    exit, stop = (launcher.exit, launcher.stop) if launcher else (None, None)
    if launcher and exit and exit.exit_code == 0:
        if success.awaits_events(agenda, launcher):
            return None
        if not (stop := success.stop_before_exit(agenda, launcher)):
            verdict = success.judge(agenda, attempt, launcher, exit)
            if not isinstance(verdict, Cause):
                return Ending(Outcome.SUCCEEDED, exit) if verdict is success.Verdict.DONE else None
            exit = verdict
    if ending := requested_stop(agenda):
        return ending
    if launcher is None and attempt.pod:
        cause = Cause(reason="Deleted", message=f"{attempt.pod} vanished", pod=attempt.pod)
        launched = attempt.launch_time is not None
        return Ending(Outcome.DISRUPTED, cause, replace_workers=launched, fence=launched)
    if launcher and stop:
        return _judge_stopped(agenda, launcher, stop)
    if launcher and not launcher.held and (late := agenda.facts.workers.past_exit):
        cause = late.but(reason=WORKERS_NOT_READY, message=f"{late.message} before this attempt began")
        return Ending(Outcome.DISRUPTED, cause, replace_workers=launcher.running)
    if launcher and exit:
        return _judge_failure(agenda, status, attempt, launcher, exit)
    return (
        _judge_workers(agenda, status, attempt, new_loss)
        or _judge_survival(agenda, attempt)
        or _judge_quota(agenda, attempt)
        or _judge_time(agenda, attempt)
    )


def requested_stop(agenda: Agenda) -> Ending | None:
    """What the user or the run policy asks for, whatever the pods are doing."""
    facts, terms, status = agenda.facts, agenda.facts.terms, agenda.facts.status
    if terms.cancelled:
        return _stopped("Cancelled", terms.cancelled, final=True)
    if terms.suspended:
        return _stopped("Suspended", "the job was suspended")
    clock_runs = terms.deadline is not None and not status.holds("Suspended")
    if clock_runs and status.start_time and agenda.is_due(status.start_time, terms.deadline or 0, "Deadline"):
        return _stopped("DeadlineExceeded", f"the job passed its deadline of {terms.deadline} s", final=True)
    if status.open_attempt is None:
        return None
    if terms.restart_token not in ("", status.restart_token) and not terms.problem:
        return _stopped("Restarted", "a restart was requested")
    if terms.adaptive and facts.launcher and facts.launcher.started and facts.launcher.outdated:
        return _stopped(
            "Resized", "the adaptive trial was resized or edited, and goes on from its checkpoint"
        )
    # Kueue rewrites the templates when it admits a job, which takes a suspend and a resume.
    outdated = facts.workers.outdated or (facts.launcher is not None and facts.launcher.outdated)
    moved = terms.queued_by_kueue and terms.admission != status.observed_admission
    if moved and outdated and facts.generation - status.observed_generation >= 2:
        return _stopped("Suspended", "Kueue evicted the job and admitted it again")
    return None


def _stopped(reason: str, message: str, *, final: bool = False) -> Ending:
    cause = Cause(reason=reason, message=message)
    return Ending(Outcome.STOPPED, cause, replace_workers=True, final_reason=reason if final else None)


def _judge_adopted(agenda: Agenda) -> Ending | None:
    batch = agenda.facts.batch_job
    if batch and batch.verdict:
        outcome = Outcome.SUCCEEDED if batch.verdict.exit_code == 0 else Outcome.FAILED
        return Ending(outcome, batch.verdict, final_reason=batch.verdict.reason)
    if ending := requested_stop(agenda):
        return ending
    if batch is None or batch.deleting:
        message = "mpi-operator's launcher Job was deleted before its outcome was recorded"
        return Ending(
            Outcome.FAILED, Cause(reason="LauncherLost", message=message), final_reason="LauncherLost"
        )
    return None


def _judge_stopped(agenda: Agenda, launcher: Launcher, stop: Cause) -> Ending | None:
    # Its exit may yet turn out to be from before the request.
    if launcher.live and not (
        launcher.give_up_time and agenda.is_due(launcher.give_up_time, 0, "Give up on the launcher")
    ):
        return None
    cause = stop.but(exit_code=launcher.exit.exit_code if launcher.exit else None)
    outcome = Outcome.FAILED if stop.own else Outcome.DISRUPTED
    return Ending(outcome, cause, _replaces_workers(agenda, launcher))


def _replaces_workers(agenda: Agenda, stopped: Launcher) -> bool:
    """Ranks outlive an mpirun that was killed, and YuniKorn takes a gang that it has failed only anew."""
    return stopped.started is not None or agenda.facts.terms.gang_scheduled


def _judge_failure(
    agenda: Agenda, status: Status, attempt: Attempt, launcher: Launcher, exit: Cause
) -> Ending | None:
    facts = agenda.facts
    killed = exit.exit_code in _SIGNAL_CODES or exit.reason == "OOMKilled"
    if not exit.own:
        return Ending(Outcome.DISRUPTED, exit, replace_workers=True)
    ended = launcher.ended or agenda.now

    if exit.reason != "OOMKilled" and launcher.started:
        if loss := _recent_loss(agenda, attempt, ended):
            cause = loss.but(message=f"{loss.message}; then {exit.message}")
            if loss.own:
                return Ending(Outcome.FAILED, cause, replace_workers=killed, already_counted=True)
            return Ending(Outcome.DISRUPTED, cause.but(exit_code=exit.exit_code), replace_workers=killed)
        if exit.exit_code == 0 and (crash := success.unrecorded_crash(facts, attempt, launcher)):
            return Ending(Outcome.FAILED, crash.but(message=f"{crash.message}; then {exit.message}"))
        if excuse := _unreachable_workers(agenda, status, attempt, launcher, exit, ended):
            return Ending(Outcome.DISRUPTED, excuse)

    if success.awaits_final_status(agenda, launcher):
        return None
    retried = not facts.terms.retry_signals_only or not exit.exit_code or exit.exit_code >= 128
    if exit.reason != "OOMKilled" and launcher.started and facts.workers.wanted:
        if success.awaits_workers(agenda, launcher):
            return None
        if not retried or status.failures >= facts.terms.backoff_limit:
            # Before a final verdict, rule out a dead node, which takes most of a minute to show.
            note = agenda.note(Action.READ_NODE_LEASES)
            if note is None or note.result.inconclusive or note.result.refusal:
                if note is None or agenda.is_time_to_repeat(note, "Wait for the nodes' heartbeats"):
                    agenda.do(Action.READ_NODE_LEASES)
                return None
            if note.result.finding:
                return Ending(Outcome.DISRUPTED, note.result.finding, replace_workers=True)
    return Ending(
        Outcome.FAILED, exit, replace_workers=killed, final_reason=None if retried else "MPIJobFailed"
    )


def _recent_loss(agenda: Agenda, attempt: Attempt, ended: datetime) -> Cause | None:
    loss = attempt.worker_loss
    if loss and (_excuses(loss, ended) or survival.open_loss(agenda.facts, attempt)):
        return loss
    showing = agenda.facts.workers.loss
    if showing and (showing.reason == NODE_LOST or _excuses(showing, ended)):
        return showing
    return None


def _excuses(loss: Cause, ended: datetime) -> bool:
    """A worker with a long grace period may save for all of it, and take mpirun down only then."""
    return ended - loss.time <= max(LOSS_EXCUSES, timedelta(seconds=loss.grace_seconds) + _AFTER_GRACE)


def _unreachable_workers(
    agenda: Agenda, status: Status, attempt: Attempt, launcher: Launcher, exit: Cause, ended: datetime
) -> Cause | None:
    """An excuse for a launcher that we started while it could not have reached its workers."""
    workers, previous = agenda.facts.workers, status.last_ended_attempt
    too_early = workers.ready < workers.needed or ended < workers.last_ready
    if starts_at_once(agenda, previous) and attempt.running_time is None and too_early:
        return exit.but(reason=WORKERS_NOT_READY, message=f"{exit.message} before its workers were up")

    changed, started = status.address_change_time, launcher.started
    if not (previous and changed and started):
        return None
    in_time = started - changed < DNS_CACHE_TIME
    # A hasty launcher that starts late meets no old address, but may give up on a slow sshd.
    if not (in_time or launcher.hasty):
        return None
    # Wrappers such as horovodrun hide ssh's exit code, so after a lost worker any code may mean it.
    after_loss = previous.outcome is Outcome.DISRUPTED and previous.worker_loss is not None
    hidden = after_loss and exit.exit_code not in _SIGNAL_CODES and ended - started < _WRAPPER_GIVES_UP
    shown = may_be_ssh(exit) and ended - started < _SSH_GIVES_UP
    if (shown or hidden) and previous.reason != STALE_ADDRESS:
        when = "while" if in_time else "with ssh's tries cut short, in case"
        message = f"{exit.message} {when} DNS caches could still hold a replaced pod's address"
        return exit.but(reason=STALE_ADDRESS, message=message)
    return None


def may_be_ssh(exit: Cause) -> bool:
    """Whether mpirun may have failed to reach a host. A script hides its exit code, but not its words."""
    return exit.exit_code == _SSH_FAILED or exit.reason == success.ABORTED


def may_meet_stale_address(status: Status, now: datetime) -> bool:
    """Whether a launcher made now should give up on ssh early. That failure is then excused."""
    changed, previous = status.address_change_time, status.last_ended_attempt
    if not (changed and previous) or previous.reason == STALE_ADDRESS:
        return False
    return now - changed < DNS_CACHE_TIME


def starts_at_once(agenda: Agenda, previous: Attempt | None) -> bool:
    """AtStartup covers a start and a resume. A retry has nothing to gain by racing its workers."""
    at_startup = agenda.facts.terms.launcher_creation == "AtStartup"
    return at_startup and (previous is None or previous.outcome is Outcome.STOPPED)


def _judge_workers(agenda: Agenda, status: Status, attempt: Attempt, new_loss: Cause | None) -> Ending | None:
    facts, workers, launcher = agenda.facts, agenda.facts.workers, agenda.facts.launcher
    launched = facts.launched
    started = launcher is not None and launcher.started is not None
    restart = launched and facts.terms.restart_on_worker_loss

    if new_loss and new_loss.own:
        if restart or not launched or status.failures > facts.terms.backoff_limit:
            return Ending(Outcome.FAILED, new_loss, replace_workers=started, already_counted=True)
    elif new_loss and restart:
        return Ending(Outcome.DISRUPTED, new_loss, replace_workers=started)
    if started:
        return None

    if workers.outdated or (launcher and launcher.outdated):
        cause = Cause(
            reason="SpecChanged", message="the job's spec or SSH key changed, so its pods are replaced"
        )
        return Ending(Outcome.STOPPED, cause, replace_workers=workers.outdated)
    # A launcher that joins a gang after its scheduler has failed it is never placed.
    waits_for_gang = facts.terms.gang_scheduled and launcher is not None and not launcher.scheduled
    if launched and not waits_for_gang:
        return None
    if workers.refused and workers.loss:  # Ending the attempt brings back-off and a limit.
        return Ending(Outcome.DISRUPTED, workers.loss, replace_workers=facts.terms.gang_scheduled)
    if workers.early_exit and workers.wanted - workers.succeeded < workers.needed:
        message = f"{workers.early_exit.message} before mpirun started; a worker must keep running"
        return Ending(Outcome.FAILED, workers.early_exit.but(reason="WorkerExited", message=message), True)
    return None


def _judge_survival(agenda: Agenda, attempt: Attempt) -> Ending | None:
    launcher = agenda.facts.launcher
    if launcher is None or (loss := survival.why_stop(agenda, attempt, launcher)) is None:
        return None
    return _ended_by_loss(loss, replace_workers=_replaces_workers(agenda, launcher))


def _ended_by_loss(loss: Cause, *, replace_workers: bool) -> Ending:
    """A worker's crash was counted when it showed."""
    outcome = Outcome.FAILED if loss.own else Outcome.DISRUPTED
    return Ending(outcome, loss, replace_workers, already_counted=loss.own)


def _judge_quota(agenda: Agenda, attempt: Attempt) -> Ending | None:
    refusal = quotas.why_give_way(agenda, attempt)
    return Ending(Outcome.STOPPED, refusal, replace_workers=True) if refusal else None


def _judge_time(agenda: Agenda, attempt: Attempt) -> Ending | None:
    facts, terms = agenda.facts, agenda.facts.terms
    # From the first pod, or a job that had to wait for quota would be freed as soon as it got some.
    first_pod = facts.workers.first_created or (facts.launcher.created if facts.launcher else None)
    since = max(attempt.start_time, first_pod or LONG_AGO)
    starting = terms.startup_timeout and attempt.running_time is None and first_pod and not terms.problem
    if starting and agenda.is_due(since, terms.startup_timeout or 0, "Startup timeout"):
        waited = f" ({facts.status.message})" if facts.status.message else ""
        return _stopped(STARTUP_TIMEOUT, f"not running after {terms.startup_timeout} s{waited}")
    if terms.stall_timeout and attempt.launch_time:
        return _judge_silence(agenda, attempt, attempt.launch_time, terms.stall_timeout)
    return None


def _judge_silence(agenda: Agenda, attempt: Attempt, launched: datetime, timeout: int) -> Ending | None:
    note = agenda.note(Action.READ_LAST_OUTPUT)
    heard = launched
    if note and note.result.finding:
        heard = max(launched, note.result.finding.time)
    elif note and not note.result.refusal and (note.since - launched).total_seconds() > 2 * timeout:
        heard = note.since  # So late in a run, an empty log has just been rotated.
    if note and not note.result.refusal and (note.time - heard).total_seconds() >= timeout:
        message = f"{attempt.pod} logged nothing for {timeout} s"
        if loss := _recent_loss(agenda, attempt, heard):
            return _ended_by_loss(loss.but(message=f"{loss.message}; then {message}"), replace_workers=True)
        cause = Cause(reason="Stalled", message=message, pod=attempt.pod, own=True)
        return Ending(Outcome.FAILED, cause, replace_workers=True)
    if agenda.is_due(heard, timeout, "Stall timeout"):
        agenda.do(Action.READ_LAST_OUTPUT)
    return None
