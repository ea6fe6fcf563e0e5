"""What a poll tells the workflow: references, counts and causes, of one size whatever the job's."""

from datetime import datetime

from mpiflow.job.elasticity import Elasticity
from mpiflow.job.model import LONG_AGO, Model
from mpiflow.job.parts import Part
from mpiflow.job.snapshot import Pods
from mpiflow.job.spec import CleanPodPolicy, LauncherCreationPolicy
from mpiflow.job.status import Cause, Status


class Terms(Model):
    """What the job asks for."""

    problem: str | None = None
    suspended: bool = False
    cancelled: str = ""
    restart_token: str = ""
    backoff_limit: int = 0
    retry_signals_only: bool = False
    counts_failed_pods: bool = False  # As mpi-operator does unless it restarts the launcher in place.
    disruption_limit: int = 0
    restart_on_worker_loss: bool | None = None
    deadline: int | None = None
    startup_timeout: int | None = None
    stall_timeout: int | None = None
    ttl: int | None = None
    delete_after_ttl: bool = False
    clean_pod_policy: CleanPodPolicy | None = None
    launcher_creation: LauncherCreationPolicy | None = None
    launcher_needs_its_name: bool = False
    gang_scheduled: bool = False
    gang_has_placeholders: bool = False
    queue: str = ""
    queued_by_kueue: bool = False
    admission: str = ""  # A digest of what Kueue writes into the templates.
    loses_room_at_end: bool = False  # Its queue gives its room to others, whether its workers go or not.
    is_trial: bool = False
    adaptive: bool = False


class Workers(Model):
    wanted: int = 0
    needed: int = 0  # For mpirun to start.
    missing: int = 0  # Their names are free.
    present: int = 0
    scheduled: int = 0
    running: int = 0
    ready: int = 0
    reachable: int = 0  # Ready, with a published name.
    active: int = 0  # Hold resources, wanted or not.
    succeeded: int = 0
    failed: int = 0
    ending: int = 0  # They have exited, and their kubelets are yet to say why.
    grace_seconds: int = 0
    stopping_until: datetime = LONG_AGO  # The latest end of a grace period that is still being used.
    leaving: int = 0  # Unwanted, and not gone yet.
    outdated: bool = False  # Some were built from an earlier template or key.
    first_created: datetime | None = None
    last_created: datetime = LONG_AGO
    last_ready: datetime = LONG_AGO
    allowance: float = 0  # The seconds that a healthy cluster needs to get through so many pods.
    loss: Cause | None = None  # The latest that is not the job's fault.
    dead_node: Cause | None = None  # The oldest worker, wanted or not, whose node has died,
    dead_node_since: datetime = LONG_AGO  # and when that worker was made.
    refused: datetime | None = None  # When the latest that died without ever starting was made.
    crash: Cause | None = None  # The latest that is the job's fault.
    crash_is_new: bool = False  # Its pod was made after the last counted failure.
    early_exit: Cause | None = None  # One that exited 0.
    past_exit: Cause | None = None  # One that ended under an earlier attempt, and showed only since.
    first_missing: str = ""
    trouble: Cause | None = None
    slow: str | None = None  # A pod that is scheduled but has not started.


class Launcher(Model):
    pod: str
    elasticity: Elasticity = Elasticity.UNKNOWN
    logs_aborts: bool = False
    created: datetime = LONG_AGO
    scheduled: bool = True
    started: datetime | None = None
    running: bool = False
    live: bool = True
    exit: Cause | None = None
    exit_noticed: datetime = LONG_AGO
    exit_is_doubtful: bool = False
    about_to_end: bool = False  # Its containers have exited, and its phase is yet to follow.
    stop: Cause | None = None
    give_up_time: datetime | None = None
    gated: bool = False  # Made with a gate, and not started yet.
    gate_open: bool = False
    at_gate: bool = False  # Its kubelet has looked for the gate key and found none.
    refreshed: datetime = LONG_AGO
    published: bool = False
    outdated: bool = False
    workers_at_creation: int = 0
    hasty: bool = False  # Its ssh was given few tries.
    trouble: Cause | None = None
    slow: bool = False

    @property
    def ended(self) -> datetime | None:
        if self.exit is None:
            return None
        return self.exit.time if self.exit.time > LONG_AGO else self.exit_noticed

    @property
    def held(self) -> bool:
        return self.gated and not self.gate_open


class BatchJob(Model):
    """mpi-operator's launcher."""

    suspended: bool = False
    deleting: bool = False
    protected: bool = False
    verdict: Cause | None = None


class Traces(Model):
    """What a job's objects show of a status that has lost our fields."""

    attempt: int = 0
    attempt_is_open: bool = False
    worker_loss: Cause | None = None
    failures: int = 0
    worker_generation: int = 0
    fenced_attempt: int = 0


class Facts(Model):
    namespace: str
    name: str
    uid: str
    version: str
    generation: int
    pods_version: int = 0  # Steps spare pods that have changed since.
    status: Status = Status()
    terms: Terms = Terms()
    workers: Workers = Workers()
    launcher: Launcher | None = None
    batch_job: BatchJob | None = None
    traces: Traces | None = None
    quota_contended: bool = False  # A quota holds up other jobs of the namespace,
    behind_for_quota: bool = False  # and one of them has waited for longer.
    counts: dict[Pods, int] = {}
    live_past_launchers: int = 0
    past_launcher_give_up_time: datetime | None = None
    give_up_time: datetime | None = None  # The earliest of any pod that is being deleted.
    faulty_parts: tuple[Part, ...] = ()  # Missing or drifted.
    stored_parts: tuple[Part, ...] = ()
    hosts_changed: bool = False  # The discovery script is behind the workers.
    claim_unbound: bool = False
    unanswered: Cause | None = None  # The oldest pod that its scheduler has not looked at.
    gang_unavailable: str | None = None
    gang_waiting: str | None = None
    gang_parked: bool = False  # Its scheduler looks again only when the group is written.
    stray_group: bool = False  # Made for a scheduler that the job no longer names.

    @property
    def title(self) -> str:
        return f"MPIJob {self.namespace}/{self.name}"

    @property
    def launched(self) -> bool:
        """Whether mpirun may have started. The kubelet tells us a moment after it has."""
        return self.launcher is not None and not self.launcher.held

    @property
    def awaits_placement(self) -> bool:
        return self.workers.scheduled < self.workers.present or not (
            self.launcher is None or self.launcher.scheduled
        )

    def count(self, which: Pods) -> int:
        return self.counts.get(which, 0)
