"""What the workflow can ask of the activities, and what they answer."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from mpiflow.job.facts import Facts
from mpiflow.job.launcher_log import LogSummary
from mpiflow.job.model import Model
from mpiflow.job.snapshot import Pods
from mpiflow.job.status import Cause, State, Status, TrialResult

POLL = "Poll"
WAKE = "wake"
REQUEST_FAILED = "RequestFailed"  # The reason of a step that got no answer.

# For each kind of object, the resourceVersion that a cache must reach before it is read.
# Any replica may run the next activity, and its caches may lag the one that woke or wrote.
Versions = dict[str, int]


class Action(StrEnum):
    """The names of activities, as the Temporal UI shows them."""

    SERVICE = "EnsureService"
    CONFIG_MAP = "EnsureConfigMap"
    SECRET = "EnsureSSHSecret"
    POD_GROUP = "EnsurePodGroup"
    REMIND_SCHEDULER = "RemindScheduler"
    NETWORK_POLICY = "EnsureNetworkPolicy"
    CLAIM = "EnsureCheckpointClaim"
    SCRIPTS = "EnsureTrialScripts"
    CREATE_WORKERS = "CreateWorkers"
    CREATE_LAUNCHER = "CreateLauncher"
    CREATE_HELD_LAUNCHER = "CreateHeldLauncher"
    OPEN_GATE = "StartHeldLauncher"
    ADOPT_BATCH_JOB = "AdoptLauncherJob"

    DELETE_PODS = "DeletePods"
    HALT_PODS = "HaltPods"
    RELEASE_PODS = "RemoveFinalizers"
    FORCE_DELETE_PODS = "ForceDeletePods"
    RELEASE_BATCH_JOB = "ReleaseLauncherJob"
    DELETE_BATCH_JOB = "DeleteLauncherJob"
    DELETE_POD_GROUP = "DeletePodGroup"
    DELETE_PARTS = "DeleteSupportObjects"
    DELETE_OLDEST_LAUNCHER = "DeleteOldestLauncher"
    DELETE_JOB = "DeleteMPIJob"

    VET_LAUNCHER = "CheckLauncherTemplate"
    READ_STOP_EVENTS = "CheckLauncherEvents"
    READ_HALT_EVENTS = "CheckHaltedLauncher"
    COPY_EVICTIONS = "CheckWorkerEvents"
    READ_NODE_LEASES = "CheckNodes"
    READ_LAST_OUTPUT = "CheckLauncherOutput"
    READ_LOG_TAIL = "CheckLauncherExit"
    READ_LOG_SINCE_LOSS = "CheckLauncherSurvival"
    READ_POD_WARNING = "CheckPodEvents"
    READ_CLAIM_WARNING = "CheckCheckpointClaim"
    READ_METRICS = "ReadMetrics"
    READ_PLACEHOLDERS = "CheckPlaceholders"


def publishing(state: State | None) -> str:
    """Storing a status has a name for each state, since the UI's timeline shows only names."""
    return f"Report{state}"


class Step(Model):
    action: Action
    pods: Pods | None = None
    size: int = 1  # How many objects it touches.

    @property
    def key(self) -> str:
        return f"{self.action} {self.pods}" if self.pods else self.action


class JobRef(Model):
    namespace: str
    name: str
    uid: str


class Lookup(Model):
    """Names a job, and how recent our knowledge of it must be."""

    job: JobRef
    versions: Versions = {}


class StepRequest(Model):
    """The step lapses if the job has changed since the facts that it was decided on."""

    job: JobRef
    job_version: str
    pods_version: int
    pods: Pods | None = None


class Poll(Model):
    facts: Facts | None = None  # None if the job is gone.
    final_status: Status | None = None  # Of a job that is gone, if it ended a short while before.


class StepResult(Model):
    versions: Versions = {}
    refusal: Cause | None = None
    finding: Cause | None = None
    log: LogSummary | None = None  # None if it cannot be read.
    trial: TrialResult | None = None
    inconclusive: bool = False
    lapsed: bool = False
    poll: Poll | None = None  # The last of a round's steps to end polls too, which saves an activity.

    @property
    def gist(self) -> object:
        return self.refusal and self.refusal.reason, self.inconclusive, self.finding is None


class Note(Model):
    """The last result of a step. It lapses with the attempt, or when the spec is edited."""

    result: StepResult
    time: datetime
    since: datetime  # When this step first gave a result of this kind.
    attempt: int
    generation: int

    @classmethod
    def of(cls, result: StepResult, facts: Facts, now: datetime, last: Self | None) -> Self:
        since = last.since if last and last.applies_to(facts) and last.result.gist == result.gist else now
        return cls(
            result=result, time=now, since=since, attempt=facts.status.attempt, generation=facts.generation
        )

    def applies_to(self, facts: Facts) -> bool:
        return (self.attempt, self.generation) == (facts.status.attempt, facts.generation)


Notes = dict[str, Note]  # By the step's key.


class Publication(Model):
    job: JobRef
    job_version: str
    status: Status
