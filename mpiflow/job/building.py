"""Plans what the open attempt still needs: its support objects, then workers, then the launcher."""

from datetime import datetime

from mpiflow.job import endings
from mpiflow.job.agenda import Agenda
from mpiflow.job.facts import Launcher
from mpiflow.job.parts import Part
from mpiflow.job.snapshot import Pods
from mpiflow.job.status import Attempt
from mpiflow.job.steps import Action

PART_ACTIONS = {
    Part.SERVICE: Action.SERVICE,
    Part.CONFIG_MAP: Action.CONFIG_MAP,
    Part.SECRET: Action.SECRET,
    Part.POD_GROUP: Action.POD_GROUP,
    Part.NETWORK_POLICY: Action.NETWORK_POLICY,
    Part.CLAIM: Action.CLAIM,
    Part.SCRIPTS: Action.SCRIPTS,
}

# Workers that take longer than this are worth overlapping with the launcher's image pull.
_SLOW_WORKERS_SECONDS = 4
_SLOW_POD_SECONDS = 8
_SLOW_CLAIM_SECONDS = 5
_REFUSED_WORKER_SECONDS = 3
_GATE_REMINDER_SECONDS = 2
_SLOWEST_HOST_LIST_SECONDS = 10
_SOONEST_REMINDER_SECONDS = 5
_LATEST_REMINDER_SECONDS = 30


def plan_parts(agenda: Agenda, *, with_group: bool) -> None:
    facts = agenda.facts
    for part in facts.faulty_parts:
        if part is not Part.POD_GROUP or (with_group and not facts.gang_unavailable):
            agenda.do(PART_ACTIONS[part])


def plan_attempt(agenda: Agenda, attempt: Attempt) -> None:
    facts, workers, launcher = agenda.facts, agenda.facts.workers, agenda.facts.launcher
    if attempt.adopted and facts.batch_job and not facts.batch_job.protected and not facts.batch_job.deleting:
        agenda.do(Action.ADOPT_BATCH_JOB)
    # Dead workers are the evidence by which an exit 0 is judged.
    if facts.terms.problem or (launcher and launcher.exit and launcher.exit.exit_code == 0):
        return
    # A node that refuses a pod does so at once, and would do so as fast as we can ask.
    if not workers.refused or agenda.is_due(workers.refused, _REFUSED_WORKER_SECONDS, "Replace a worker"):
        agenda.do_to(Action.DELETE_PODS, Pods.DEAD_WORKERS)
    if not (facts.launched or attempt.adopted or workers.early_exit):
        agenda.do_to(Action.DELETE_PODS, Pods.UNUSABLE_WORKERS)

    if facts.stray_group:
        agenda.do(Action.DELETE_POD_GROUP)
        return
    plan_parts(agenda, with_group=True)
    if facts.faulty_parts:
        return
    if workers.missing:
        agenda.do(Action.CREATE_WORKERS, size=workers.missing)
        if any(step.action is Action.CREATE_WORKERS for step in agenda.steps):
            return

    if facts.claim_unbound:
        _keep_asking(agenda, Action.READ_CLAIM_WARNING, attempt.start_time, _SLOW_CLAIM_SECONDS)
    workers_are_up = workers.reachable >= workers.needed
    if facts.hosts_changed and not _hosts_were_just_listed(agenda):
        # mpirun must start with a current list, and an elastic one polls it.
        in_use = launcher.running if launcher and launcher.started else workers_are_up
        agenda.do(Action.CONFIG_MAP, pressing=in_use)
        if in_use:
            return
    if launcher is None and not attempt.adopted:
        _plan_launcher(agenda, workers_are_up)
    elif launcher and launcher.gated and launcher.live and not launcher.stop:
        _plan_gate(agenda, launcher, workers_are_up)
    _ask_why_slow(agenda)
    if facts.gang_parked:
        _remind_scheduler(agenda)


def _hosts_were_just_listed(agenda: Agenda) -> bool:
    """Many workers that come up under a running launcher are listed in batches."""
    launcher, rest = agenda.facts.launcher, min(agenda.facts.workers.allowance, _SLOWEST_HOST_LIST_SECONDS)
    if not (rest and launcher and launcher.running):
        return False
    return not agenda.is_due(launcher.refreshed, rest, "Update the host list")


def _plan_launcher(agenda: Agenda, workers_are_up: bool) -> None:
    facts, terms, workers = agenda.facts, agenda.facts.terms, agenda.facts.workers
    if endings.starts_at_once(agenda, facts.status.last_ended_attempt):
        if workers.present >= workers.needed:
            agenda.do(Action.CREATE_LAUNCHER)
        return
    needs_name = terms.launcher_needs_its_name and workers.wanted > 0
    if workers_are_up:
        agenda.do(Action.CREATE_HELD_LAUNCHER if needs_name else Action.CREATE_LAUNCHER)
        return

    may_come_early = terms.launcher_creation != "WaitForWorkersReady" and workers.present >= workers.needed
    if may_come_early and (terms.gang_scheduled or needs_name):
        agenda.do(Action.CREATE_HELD_LAUNCHER)
    elif agenda.is_due(
        workers.last_created, _SLOW_WORKERS_SECONDS + workers.allowance, "Wait for the workers"
    ):
        vetting = agenda.note(Action.VET_LAUNCHER)
        if may_come_early and workers.scheduled >= workers.needed:
            agenda.do(Action.CREATE_HELD_LAUNCHER)
        elif vetting is None or vetting.result.refusal:  # Say now if it will be refused later.
            agenda.do(Action.VET_LAUNCHER)


def _plan_gate(agenda: Agenda, launcher: Launcher, workers_are_up: bool) -> None:
    if not launcher.gate_open:
        if workers_are_up and (launcher.published or not agenda.facts.terms.launcher_needs_its_name):
            agenda.do(Action.OPEN_GATE)
    # The kubelet may look before the key reaches it, and would then wait ten seconds or more.
    elif launcher.at_gate and agenda.is_due(launcher.refreshed, _GATE_REMINDER_SECONDS, "Start the launcher"):
        agenda.do(Action.OPEN_GATE)


def _remind_scheduler(agenda: Agenda) -> None:
    """Ever more rarely, since each reminder makes the scheduler try all its waiting gangs."""
    note = agenda.note(Action.REMIND_SCHEDULER)
    last = note.time if note else agenda.facts.workers.last_created
    waited = (note.time - note.since).total_seconds() if note else 0
    pause = min(max(waited, _SOONEST_REMINDER_SECONDS), _LATEST_REMINDER_SECONDS)
    if agenda.is_due(last, pause, "Wait for the scheduler"):
        agenda.do(Action.REMIND_SCHEDULER)


def _ask_why_slow(agenda: Agenda) -> None:
    """A volume that cannot be mounted shows only in the pod's Events."""
    workers, launcher = agenda.facts.workers, agenda.facts.launcher
    since = workers.last_created if workers.slow else launcher.created if launcher and launcher.slow else None
    if since:
        _keep_asking(agenda, Action.READ_POD_WARNING, since, _SLOW_POD_SECONDS + workers.allowance)
    if agenda.facts.terms.gang_has_placeholders and agenda.facts.awaits_placement:
        since = launcher.created if launcher else workers.last_created
        _keep_asking(agenda, Action.READ_PLACEHOLDERS, since, _SLOW_WORKERS_SECONDS)


def _keep_asking(agenda: Agenda, probe: Action, since: datetime, after_seconds: float) -> None:
    """First after so many seconds, and never more often, since each round adds to the history."""
    purpose, note = "Wait for the pods to start", agenda.note(probe)
    rested = agenda.is_due(max(since, note.time) if note else since, after_seconds, purpose)
    if rested and (note is None or agenda.is_time_to_repeat(note, purpose)):
        agenda.do(probe)
