"""What a workflow's memo keeps of its job, so that past jobs can be listed in one request."""

from datetime import datetime
from typing import Self

from pydantic import ValidationError

from mpiflow.job.model import Model, clip
from mpiflow.job.status import Status

MEMO_KEY = "job"
DELETED = "Deleted"  # Before it had a verdict.


class Record(Model):
    """It changes only when the job ends. The uid ties together the several runs that a job may have."""

    uid: str
    outcome: str = ""
    reason: str = ""
    message: str = ""
    attempts: int = 0
    start_time: datetime | None = None
    end_time: datetime | None = None

    @classmethod
    def of_ended(cls, uid: str, status: Status, now: datetime) -> Self:
        verdict, created = status.verdict, status.condition("Created")
        return cls(
            uid=uid,
            outcome=verdict.type if verdict else DELETED,
            reason=verdict.reason if verdict else "",
            message=clip(status.message, 300) if verdict else "",
            attempts=status.attempt,
            start_time=created.last_transition_time if created else None,  # A resume resets startTime.
            end_time=status.completion_time or now.replace(microsecond=0),
        )


def read(memo_value: object) -> Record | None:
    """Anyone who reaches Temporal can start a run with any memo."""
    try:
        return Record.model_validate(memo_value)
    except ValidationError:
        return None
