"""A job as the client returns it."""

from functools import cached_property

from mpiflow.client.errors import NotFoundError
from mpiflow.client.stored import StoredObject
from mpiflow.job import names, rules
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.status import State, Status


class Job(StoredObject):
    """An MPIJob at one moment. Each part is parsed when first read, so long lists stay cheap."""

    def __repr__(self) -> str:
        return f"<Job {self.namespace}/{self.name} {self.state or 'Pending'}>"

    @cached_property
    def status(self) -> Status:
        return rules.read_status(Status, self.manifest.get("status"))[0]

    @cached_property
    def resolved(self) -> MPIJob:
        """The spec with its defaults, but for those that the operator's flags change."""
        return MPIJob.read(self.manifest, Options())

    @property
    def state(self) -> State | None:
        """None until an operator has seen the job."""
        if self.status.state:
            return self.status.state
        # Another controller's job has only conditions.
        states = (State.SUCCEEDED, State.FAILED) if self.finished else (State.SUSPENDED, State.RUNNING)
        return next((state for state in states if self.status.holds(state)), None)

    @property
    def message(self) -> str:
        """What the job waits for, or why it failed."""
        verdict = self.status.verdict
        return verdict.message if verdict and verdict.type == State.FAILED else self.status.message

    @property
    def summary(self) -> str:
        return f"the job is {self.state or 'Pending'}: {self.message}".removesuffix(": ")

    @property
    def finished(self) -> bool:
        return self.status.finished

    @property
    def metrics(self) -> dict[str, float]:
        """What a trial has reported, once it has succeeded."""
        return self.status.trial.metrics if self.status.trial else {}

    @property
    def succeeded(self) -> bool:
        return self.status.holds(State.SUCCEEDED)

    @property
    def workflow_id(self) -> str:
        return names.workflow_id(self.namespace, self.name)

    def deleted_error(self) -> NotFoundError:
        return NotFoundError(f"MPIJob {self.namespace}/{self.name} was deleted")
