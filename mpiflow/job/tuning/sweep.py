"""One MPISweep, and what makes it valid."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import orjson

from mpiflow.job import names
from mpiflow.job.model import Manifest, digest
from mpiflow.job.tuning import parameters, trials
from mpiflow.job.tuning.spec import MAX_TRIALS, Dimension, Objective, SweepSpec
from mpiflow.job.tuning.status import LONGEST_MESSAGE, SweepStatus
from mpiflow.job.tuning.trials import InvalidError

_LARGEST_GRID = 100_000  # Optuna lists every point.
_ROOM_FOR_TRIALS = 1_200_000  # Of the 1.5 MiB that etcd gives an object.
_RECORD_OVERHEAD = 160 + LONGEST_MESSAGE


@dataclass(frozen=True)
class MPISweep:
    namespace: str
    name: str
    uid: str
    version: str
    generation: int
    deleting: bool
    spec: SweepSpec | None  # None while there is a problem.
    problem: str | None
    # These hold even then, so that running trials are still recorded and can be stopped.
    objective: Objective
    stopped: bool
    status: SweepStatus

    @classmethod
    def read(cls, manifest: Manifest) -> Self:
        metadata = manifest["metadata"]
        try:
            spec, problem = check(metadata["name"], manifest["spec"]), None
        except InvalidError as error:
            spec, problem = None, str(error)
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            generation=metadata["generation"],
            deleting="deletionTimestamp" in metadata,
            spec=spec,
            problem=problem,
            objective=Objective.model_validate(manifest["spec"]["objective"]),
            stopped=bool(manifest["spec"].get("stopped")),
            status=SweepStatus.model_validate(manifest.get("status") or {}),
        )

    @property
    def seed(self) -> int:
        chosen = self.spec.seed if self.spec else None
        return int(digest(self.uid), 16) % 2**31 if chosen is None else chosen

    @cached_property
    def trial_digest(self) -> str | None:
        return digest(self.spec.trial.to_manifest()) if self.spec else None

    def trial_name(self, number: int) -> str:
        return f"{self.name}-{number}"

    def trial_job(self, spec: SweepSpec, number: int) -> Manifest:
        values = self.status.trials[number].parameters
        job = _job(self.name, spec, number, values, self.status.tensorboard)
        job["metadata"]["annotations"][names.SWEEP_TRIAL_ANNOTATION] = self.trial_digest
        return job | {"metadata": job["metadata"] | self.child_metadata(self.trial_name(number))}

    def child_metadata(self, name: str) -> Manifest:
        owner = {"apiVersion": names.SWEEP_API_VERSION, "kind": names.SWEEP_KIND, "name": self.name}
        reference = owner | {"uid": self.uid, "controller": True, "blockOwnerDeletion": True}
        return {"name": name, "namespace": self.namespace, "ownerReferences": [reference]}


def stop_patch(uid: str) -> Manifest:
    return {"metadata": {"uid": uid}, "spec": {"stopped": True}}


def _job(
    name: str, spec: SweepSpec, number: int, values: Mapping[str, Any], log_claim: str | None
) -> Manifest:
    return trials.job_for(
        spec.trial, name, str(number), values, objective=spec.objective.metric, logClaim=log_claim
    )


def check(name: str, raw_spec: object) -> SweepSpec:
    """Raises InvalidError, which names each field at fault."""
    spec = trials.parse(SweepSpec, raw_spec, "spec")
    trials.check(spec.trial, "spec.trial")
    if spec.algorithm == "grid":
        _check_grid(spec)
    elif spec.max_trials is None:
        raise InvalidError("spec.maxTrials: required, unless the algorithm is grid")

    longest = {name: _longest_value(dimension) for name, dimension in spec.search_space.items()}
    try:
        parameters.check(longest)
        for parameter, dimension in spec.search_space.items():
            parameters.check({parameter: "".join(v for v in dimension.values if "\0" in str(v))})
    except ValueError as error:
        raise InvalidError(f"spec.searchSpace: {error}") from None
    fitting = _ROOM_FOR_TRIALS // (_RECORD_OVERHEAD + len(orjson.dumps(longest)))
    if spec.trial_count > fitting:
        raise InvalidError(f"spec.maxTrials: the status has room for {fitting} trials with these parameters")
    _job(name, spec, spec.trial_count - 1, longest, None)
    return spec


def _check_grid(spec: SweepSpec) -> None:
    if continuous := [name for name, dimension in spec.search_space.items() if dimension.size is None]:
        raise InvalidError(
            *(f"spec.searchSpace.{name}: a grid needs a step, or a choice" for name in continuous)
        )
    if spec.grid_size > _LARGEST_GRID:
        raise InvalidError(f"spec.searchSpace: the grid has more than {_LARGEST_GRID:,} points; use random")
    if spec.trial_count > MAX_TRIALS:
        raise InvalidError(f"spec.maxTrials: required, as the grid has more than {MAX_TRIALS:,} points")


def _longest_value(dimension: Dimension) -> str:
    return max(map(parameters.as_text, dimension.values), key=len, default="-1.2345678901234567e-100")
