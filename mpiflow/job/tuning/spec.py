"""A trial's file and an MPISweep's spec, as users write them. The CRD is generated from these models."""

import math
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, FiniteFloat, WithJsonSchema, model_validator

from mpiflow.job import quantities
from mpiflow.job.model import Model
from mpiflow.job.spec import (
    MAX_WORKERS,
    AbsolutePath,
    Checkpoint,
    Count,
    MetricName,
    MetricNames,
    Storage,
    Untouched,
)
from mpiflow.job.tuning import parameters

MAX_TRIALS = 2_000
MAX_PARALLEL_TRIALS = 200

_ANY = WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})
# What a whole MPIJob says for itself.
_POD_FIELDS = (
    "image",
    "workers",
    "cpuNum",
    "memorySize",
    "gpuNum",
    "imagePullSecrets",
    "nfs",
    "mpiImplementation",
)


def _command(command: object) -> object:
    words = command if isinstance(command, list) else [command]
    if not command or not all(isinstance(word, str) for word in words):
        raise ValueError("must be shell text, or a list of strings")
    return command


def _scalar(value: object) -> object:
    if not isinstance(value, str | int | float) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("must be a string, a number or a boolean")
    return value


Scalar = Annotated[Any, AfterValidator(_scalar), _ANY]
Amount = Annotated[Any, AfterValidator(quantities.positive), _ANY]


class Nfs(Model):
    server: str
    path: AbsolutePath
    container_mount_path: AbsolutePath


class SecretName(Model):
    name: str


class TrialCheckpoint(Checkpoint):
    enabled: bool = Field(True, strict=True, description="If false, the trial gets no claim.")


class TrialTemplate(Model):
    image: str | None = Field(None, description="Has mpirun, sshd and the program.")
    command: Annotated[Any, AfterValidator(_command), _ANY] = Field(
        None, description="What each rank runs: shell text, or a list of arguments."
    )
    metrics: MetricNames = Field([], description="The metrics to keep. No others are taken from the log.")
    workers: int = Field(1, ge=1, le=MAX_WORKERS, strict=True, description="How many worker pods.")
    code_dir: str | None = Field(None, description="The folder that the ranks start in. Nothing is uploaded.")
    cpu_num: Amount = Field(1, description="Each worker's CPU request.")
    memory_size: Amount = Field("1Gi", description="Each worker's memory request.")
    gpu_num: Count = Field(0, description="Each worker's GPUs. It runs a rank for each.")
    mpi_implementation: Literal["OpenMPI", "Intel", "MPICH"] = Field(
        "OpenMPI", description="The image's MPI."
    )
    adaptive: bool = Field(False, strict=True, description="It may be resized while it runs.")
    image_pull_secrets: tuple[SecretName, ...] = ()
    nfs: Nfs | None = Field(None, description="An NFS export to mount in every pod.")
    checkpoint: TrialCheckpoint | None = Field(None, description="Each trial's own claim.")
    template: Untouched | None = Field(
        None, description="A whole MPIJob, in place of image, workers and the like."
    )

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        given = self.model_dump(exclude_unset=True)
        if self.template is None:
            if missing := [field for field in ("image", "command") if not given.get(field)]:
                raise ValueError(f"{' and '.join(missing)} must be set, unless template is")
        elif both := [field for field in _POD_FIELDS if field in given]:
            raise ValueError(f"{', '.join(both)} cannot be set beside template; put that in the template")
        return self


class Dimension(Model):
    type: Literal["float", "int", "choice"]
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None
    step: FiniteFloat | None = Field(None, description="Take only min, min + step and so on.")
    log: bool = Field(False, strict=True, description="Sample evenly on a logarithmic scale.")
    values: tuple[Scalar, ...] = Field((), max_length=1000, description="For a choice.")

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if problem := self._choice_problem() if self.type == "choice" else self._range_problem():
            raise ValueError(problem)
        return self

    def _choice_problem(self) -> str | None:
        if self.model_fields_set - {"type", "values"}:
            return "a choice takes only values"
        if len(set(map(_identity, self.values))) < len(self.values):
            return "values holds the same value twice"
        return None if self.values else "a choice needs values"

    def _range_problem(self) -> str | None:
        if self.values:
            return "values belongs to type choice"
        if self.min is None or self.max is None:
            return "min and max are required"
        numbers = (self.min, self.max, self.step or 1.0)
        faults = {
            "min is more than max": self.min > self.max,
            "step must be more than 0": self.step is not None and self.step <= 0,
            "log needs a min above 0": self.log and self.min <= 0,
            "log and step cannot both be set": self.log and self.step is not None,
            "min, max and step must be whole numbers": self.type == "int" and any(n % 1 for n in numbers),
            "step is too small for the range": bool(self.step and self.max - self.min > self.step * 1e15),
            "min and max must be within 1e15": max(-self.min, self.max) > 1e15,
        }
        return next((problem for problem, found in faults.items() if found), None)

    @property
    def size(self) -> int | None:
        """How many points it has, unless it is continuous."""
        if self.type == "choice":
            return len(self.values)
        if self.type == "float" and self.step is None:
            return None
        return int((_exact(self.max) - _exact(self.min)) / _exact(self.step or 1)) + 1

    def point(self, index: int) -> Any:
        if self.type == "choice":
            return self.values[index]
        value = _exact(self.min) + index * _exact(self.step or 1)
        return int(value) if self.type == "int" else float(value)

    def index(self, value: Any) -> int:
        if self.type == "choice":
            return [_identity(each) for each in self.values].index(_identity(value))
        return round((_exact(value) - _exact(self.min)) / _exact(self.step or 1))

    def parse(self, text: str) -> Any:
        """The value that a trial's parameter spells, or None if it is not one of these."""
        if self.type == "choice":
            return next((value for value in self.values if parameters.as_text(value) == text), None)
        value = parameters.typed({"": text})[""]
        if isinstance(value, str | bool) or not (self.min or 0) <= value <= (self.max or 0):
            return None
        return value if self.size is None or self.point(self.index(value)) == value else None


def _identity(value: object) -> object:
    """Kubernetes stores 1.0 as 1, and Python takes true for 1."""
    return isinstance(value, bool), value


def _exact(number: float | None) -> Decimal:
    """In decimal, so that three steps of 0.1 reach 0.3."""
    return Decimal(str(number))


class Objective(Model):
    metric: MetricName = Field(description="A metric's name.")
    direction: Literal["minimize", "maximize"]
    goal: FiniteFloat | None = Field(None, description="End the sweep once a trial is this good.")

    def rank(self, value: float) -> float:
        """Lower is better."""
        return value if self.direction == "minimize" else -value


class SweepSpec(Model):
    trial: TrialTemplate = Field(description="What each trial runs.")
    search_space: dict[str, Dimension] = Field(min_length=1, max_length=64, description="By parameter.")
    objective: Objective
    algorithm: Literal["tpe", "random", "grid"] = Field(
        "tpe", description="Optuna's sampler. Defaults to tpe."
    )
    seed: Count | None = Field(None, description="Makes the proposals repeatable.")
    max_trials: int | None = Field(
        None,
        ge=1,
        le=MAX_TRIALS,
        strict=True,
        description="How many trials. A grid defaults to all of its points.",
    )
    parallel_trials: int = Field(
        1, ge=1, le=MAX_PARALLEL_TRIALS, strict=True, description="How many at once. Defaults to 1."
    )
    max_failed_trials: Count = Field(
        3, description="The sweep fails when more trials than this do. Defaults to 3."
    )
    tensorboard: Storage | None = Field(
        None, description="Run a TensorBoard on a volume that the trials share."
    )
    stopped: bool = Field(False, strict=True, description="Cancel the running trials and start no more.")

    @property
    def grid_size(self) -> int:
        return math.prod(dimension.size or 1 for dimension in self.search_space.values())

    @property
    def trial_count(self) -> int:
        if self.algorithm == "grid":
            return min(self.max_trials or self.grid_size, self.grid_size)
        return self.max_trials or 0
