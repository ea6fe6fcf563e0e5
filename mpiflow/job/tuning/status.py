"""An MPISweep's status. It holds every trial, so that a fresh workflow can pick a sweep up."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from mpiflow.job.model import Model
from mpiflow.job.status import Condition
from mpiflow.job.tuning.spec import Scalar

LONGEST_MESSAGE = 200  # Of a trial that has ended. Its job has the whole one.


class SweepState(StrEnum):
    INVALID = "Invalid"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    STOPPED = "Stopped"


class TrialState(StrEnum):
    PROPOSED = "Proposed"  # Its parameters are stored, and its job is still to be made, or made again.
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


_ENDED = frozenset({TrialState.SUCCEEDED, TrialState.FAILED, TrialState.CANCELLED})


class TrialRecord(Model):
    name: str = Field(description="Its MPIJob, and its checkpoint claim.")
    state: TrialState
    parameters: dict[str, Scalar]
    value: float | None = Field(None, description="The objective's metric.")
    message: str = Field("", description="What it waits for, or why it has no value.")

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


class Standing(Model):
    """The part of the status that the workflow decides."""

    state: SweepState | None = None
    message: str = Field("", description="What the sweep waits for, or why it ended.")
    observed_generation: int = 0

    @property
    def finished(self) -> bool:
        return self.state in (SweepState.SUCCEEDED, SweepState.FAILED, SweepState.STOPPED)


class SweepStatus(Standing):
    conditions: tuple[Condition, ...] = Field((), description="At the end: Finished, and the state.")
    start_time: datetime | None = None
    completion_time: datetime | None = None
    progress: str = Field("", description="Ended and planned trials, as in 3/20.")
    best: TrialRecord | None = Field(None, description="The best trial so far.")
    trials: tuple[TrialRecord, ...] = Field((), description="In the order in which they were proposed.")
    tensorboard: str | None = Field(None, description="The Deployment and its claim, once they are made.")
    tensorboard_digest: str | None = Field(None, description="Of the settings that they last followed.")
