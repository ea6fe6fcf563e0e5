"""The MPIJob's status. It holds every counter and time that the policy needs, so that a fresh
workflow can pick a job up from the cluster alone."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from mpiflow.job.model import LONG_AGO, Model, clip

KEPT_ATTEMPTS = 10


class State(StrEnum):
    INVALID = "Invalid"
    SUSPENDED = "Suspended"
    STARTING = "Starting"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Outcome(StrEnum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"  # The job's own doing; it spends a retry.
    DISRUPTED = "Disrupted"  # The cluster's doing; free.
    STOPPED = "Stopped"  # Asked for by a user or by the run policy; free.


class Cause(Model):
    """Why something ended, or why it waits."""

    reason: str
    message: str = ""
    time: datetime = LONG_AGO
    pod: str | None = None
    pod_uid: str | None = None
    exit_code: int | None = None
    grace_seconds: int = Field(0, description="How long a pod that was told to stop may take.")
    own: bool = Field(False, description="The job's own fault, as opposed to the cluster's.")


class Attempt(Model):
    number: int
    start_time: datetime
    pod: str | None = Field(None, description="The launcher, once it exists.")
    adopted: bool = Field(False, description="mpi-operator launched it, as a batch Job.")
    launch_time: datetime | None = Field(None, description="When the launcher's main container started.")
    running_time: datetime | None = Field(None, description="When launcher and workers were all up.")
    end_time: datetime | None = None
    outcome: Outcome | None = None
    reason: str | None = None
    message: str | None = None
    exit_code: int | None = None
    workers: int = Field(0, description="How many workers the launcher was started with.")
    worker_loss: Cause | None = Field(None, description="The last worker lost under this launcher.")
    outlived_loss: bool = Field(False, description="The launcher ran on after that, or never needed it.")
    silent_abort: bool = Field(False, description="Open MPI 5 aborted under a script, and may have exited 0.")


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str = ""
    message: str = ""
    last_update_time: datetime | None = None
    last_transition_time: datetime | None = None


class ReplicaStatus(Model):
    active: int = 0
    succeeded: int = 0
    failed: int = 0


class TrialResult(Model):
    metrics: dict[str, float] = Field({}, description="The last value of each.")
    message: str = Field("", description="Why metrics are missing.")


class Status(Model):
    state: State | None = None
    message: str = Field("", description="What the job waits for, or why it ended.")
    conditions: tuple[Condition, ...] = Field(
        (), json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    replica_statuses: dict[str, ReplicaStatus] = {}
    start_time: datetime | None = None
    completion_time: datetime | None = None
    observed_generation: int = 0

    workers: int = Field(0, description="How many of the wanted workers exist and are intact.")
    ready_workers: str = Field("", description="Ready and wanted workers, as in 3/4.")
    selector: str = Field("", description="Selects the workers, for the scale subresource.")

    attempt: int = Field(0, description="The number of the latest attempt.")
    attempts: tuple[Attempt, ...] = Field((), description=f"The last {KEPT_ATTEMPTS} attempts.")
    next_attempt_time: datetime | None = None
    failures: int = Field(0, description="Failures counted against backoffLimit.")
    disruptions: int = Field(0, description="Short attempts in a row counted against disruptionLimit.")
    last_worker_loss: Cause | None = None
    last_worker_crash: Cause | None = None
    address_change_time: datetime | None = Field(None, description="When a host name last lost its pod.")
    worker_generation: int = Field(0, description="Workers of an earlier generation are replaced.")
    fenced_attempt: int = Field(0, description="The last attempt whose launcher was given up as lost.")
    restart_token: str = Field("", description="The last restart request that was carried out.")
    releases_workers: bool = Field(False, description="With cleanPodPolicy unset, they go at the end.")
    observed_admission: str = Field("", description="A digest of what Kueue last wrote into the templates.")
    trial: TrialResult | None = Field(None, description="What a trial that succeeded has reported.")

    @property
    def finished(self) -> bool:
        # mpi-operator sets Failed with no completionTime on a job that is still running.
        return self.holds("Succeeded") or (self.holds("Failed") and self.completion_time is not None)

    @property
    def verdict(self) -> Condition | None:
        if not self.finished:
            return None
        return self.condition("Succeeded" if self.holds("Succeeded") else "Failed")

    @property
    def open_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].end_time is None else None

    @property
    def last_ended_attempt(self) -> Attempt | None:
        return next((attempt for attempt in reversed(self.attempts) if attempt.end_time), None)

    def with_attempt(self, attempt: Attempt) -> Self:
        earlier = [other for other in self.attempts if other.number < attempt.number]
        return self.but(attempt=attempt.number, attempts=(*earlier, attempt)[-KEPT_ATTEMPTS:])

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)

    def holds(self, kind: str) -> bool:
        condition = self.condition(kind)
        return condition is not None and condition.status == "True"

    def with_condition(self, kind: str, holds: bool, reason: str, message: str, now: datetime) -> Self:
        """Set a condition and move it last, where clients look for the job's latest state."""
        old = self.condition(kind)
        status: Literal["True", "False"] = "True" if holds else "False"
        if old and (old.status, old.reason, old.message) == (status, reason, clip(message)):
            return self
        new = Condition(
            type=kind,
            status=status,
            reason=reason,
            message=clip(message),
            last_update_time=now,
            last_transition_time=old.last_transition_time if old and old.status == status else now,
        )
        return self.but(conditions=(*self.without_condition(kind).conditions, new))

    def with_condition_ended(self, kind: str, now: datetime) -> Self:
        """Turn a condition False where it stands."""
        if not self.holds(kind):
            return self
        ended = {"status": "False", "last_update_time": now, "last_transition_time": now}
        return self.but(conditions=tuple(c.but(**ended) if c.type == kind else c for c in self.conditions))

    def without_condition(self, kind: str) -> Self:
        return self.but(conditions=tuple(c for c in self.conditions if c.type != kind))
