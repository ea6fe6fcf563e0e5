"""One MPISweep, and what makes it valid."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import orjson

from mpiflow.job import names, rules
from mpiflow.job.model import Manifest, digest
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.tuning import parameters, trials
from mpiflow.job.tuning.spec import MAX_TRIALS, Dimension, Objective, SweepSpec
from mpiflow.job.tuning.status import LONGEST_MESSAGE, SweepStatus
from mpiflow.job.tuning.trials import InvalidError

_LARGEST_GRID = 100_000  # Each proposal lists every point.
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
        status, status_problems = rules.read_status(SweepStatus, manifest.get("status"))
        try:
            if status_problems:
                raise InvalidError(*status_problems)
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
            status=status,
        )

    @property
    def seed(self) -> int:
        chosen = self.spec.seed if self.spec else None
        return int(digest(self.uid), 16) % 2**31 if chosen is None else chosen

    @cached_property
    def trial_digest(self) -> str | None:
        return digest(self.spec.trial.to_manifest()) if self.spec else None

    @property
    def tensorboard_digest(self) -> str | None:
        """It includes the UID, so that a restored sweep looks at its TensorBoard again."""
        storage = self.spec.tensorboard if self.spec else None
        return digest([self.uid, storage.to_manifest()]) if storage else None

    def parameters_of(self, job: MPIJob) -> dict[str, Any] | None:
        """None unless the job is a trial with this objective and search space."""
        trial = job.spec.trial
        if not (self.spec and trial and trial.objective == self.objective.metric):
            return None
        space = self.spec.search_space
        if set(trial.parameters) != set(space):
            return None
        values = {name: space[name].parse(text) for name, text in trial.parameters.items()}
        return None if None in values.values() else values

    def owns(self, job: MPIJob) -> bool:
        return job.sweep_uid == self.uid if job.sweep_uid else self._is_restored_trial(job)

    def _is_restored_trial(self, job: MPIJob) -> bool:
        """Not one that a user has taken out of this very sweep, so as to keep it."""
        if job.labels.get(names.EXPERIMENT_LABEL) != self.name:
            return False
        if made_by := job.annotations.get(names.SWEEP_UID_ANNOTATION):
            restored = made_by != self.uid
        else:  # Trials of 0.1.0 do not name their sweep's UID.
            restored = (
                names.SWEEP_TRIAL_ANNOTATION in job.annotations and names.VELERO_RESTORE_LABEL in job.labels
            )
        return restored and (self.spec is None or self.parameters_of(job) is not None)

    def trial_name(self, number: int) -> str:
        return f"{self.name}-{number}"

    def trial_job(self, spec: SweepSpec, number: int) -> Manifest:
        values = self.status.trials[number].parameters
        job = _job(self.name, spec, number, values, self.status.tensorboard if spec.tensorboard else None)
        annotations = job["metadata"]["annotations"]
        annotations[names.SWEEP_TRIAL_ANNOTATION] = self.trial_digest
        annotations[names.SWEEP_UID_ANNOTATION] = self.uid
        annotations.setdefault(names.VELERO_STATUS_ANNOTATION, "true")  # Or a restore would run it again.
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
