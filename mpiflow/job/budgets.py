"""Finds PodDisruptionBudgets that Kubernetes miscounts for a job, and builds their companions.

For `maxUnavailable` or a percentage, the disruption controller expects as many pods as their owner's scale
subresource says. Ours says how many workers there are, so a healthy launcher passes for a spare pod.
The Eviction API refuses a pod that two budgets match, so a companion with the same selector stops that.

It stays even while the rightly counted budget would allow an eviction: a drain sends its evictions all at
once, and would get one too many before we could answer the first.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from mpiflow.job import names, parts
from mpiflow.job.events import Event
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob

COMPANION_LABEL = "mpiflow.io/companion-of"  # The UID of the user's budget.

_TYPE = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}


@dataclass(frozen=True, slots=True)
class LabelledPod:
    labels: Mapping[str, str]
    owner: str | None

    @classmethod
    def read(cls, manifest: Manifest) -> Self:
        return cls(manifest["metadata"]["labels"], parts.controller_uid(manifest["metadata"]))

    @property
    def job(self) -> str:
        return self.labels.get(names.JOB_LABEL, "")

    @property
    def is_launcher(self) -> bool:
        return self.labels.get(names.ROLE_LABEL) == names.LAUNCHER


@dataclass(frozen=True, slots=True)
class Budget:
    namespace: str
    name: str
    uid: str
    version: str
    spec: Manifest
    expected_pods: int  # As the disruption controller last counted them.
    is_companion: bool

    @classmethod
    def read(cls, manifest: Manifest) -> Self | None:
        """None for a user's budget that cannot miscount."""
        metadata, spec = manifest["metadata"], manifest.get("spec") or {}
        is_companion = COMPANION_LABEL in (metadata.get("labels") or {})
        uses_scale = "maxUnavailable" in spec or isinstance(spec.get("minAvailable"), str)
        if not is_companion and not (uses_scale and "selector" in spec):
            return None
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            spec=spec,
            expected_pods=(manifest.get("status") or {}).get("expectedPods", 0),
            is_companion=is_companion,
        )

    def selects(self, labels: Mapping[str, str]) -> bool:
        selector = self.spec["selector"]
        return selector.get("matchLabels", {}).items() <= labels.items() and all(
            _meets(labels, requirement) for requirement in selector.get("matchExpressions", ())
        )

    def desired_healthy(self, expected_pods: int) -> int:
        if "maxUnavailable" in self.spec:
            return max(expected_pods - _scaled(self.spec["maxUnavailable"], expected_pods), 0)
        return _scaled(self.spec["minAvailable"], expected_pods)


def _meets(labels: Mapping[str, str], requirement: Manifest) -> bool:
    key, operator = requirement["key"], requirement["operator"]
    found = labels.get(key) in requirement["values"] if operator in ("In", "NotIn") else key in labels
    return found == (operator in ("In", "Exists"))


def _scaled(amount: int | str, total: int) -> int:
    return math.ceil(int(amount.removesuffix("%")) * total / 100) if isinstance(amount, str) else amount


@dataclass(frozen=True)
class Miscount:
    budget: Budget
    jobs: list[MPIJob]  # Those whose launchers it takes for spare pods.
    expected_pods: int  # Rightly counted.

    @property
    def companion_name(self) -> str:
        return f"{self.budget.name[:200]}-mpiflow-{self.budget.uid[:5]}"

    @property
    def companion(self) -> Manifest:
        """It asks for every pod, so that an autoscaler that reads budgets does not try to evict one."""
        budget = self.budget
        metadata = {
            "name": self.companion_name,
            "namespace": budget.namespace,
            "labels": {COMPANION_LABEL: budget.uid},
            "ownerReferences": [{**_TYPE, "name": budget.name, "uid": budget.uid, "controller": True}],
        }
        spec = {"selector": budget.spec["selector"], "minAvailable": self.expected_pods}
        return {**_TYPE, "metadata": metadata, "spec": spec}

    @property
    def event(self) -> Event:
        message = (
            f"Kubernetes leaves the launcher out of the pods that PodDisruptionBudget {self.budget.name} "
            f"expects, and would allow too many evictions. So {self.companion_name} blocks all evictions of "
            "its pods while the job runs. To allow some, give minAvailable as a whole number, or select "
            f"only pods with {names.ROLE_LABEL}={names.WORKER}."
        )
        return Event("EvictionsBlocked", message)


def miscount(budget: Budget, jobs: Iterable[tuple[MPIJob, Collection[LabelledPod]]]) -> Miscount | None:
    """`jobs` are the unfinished jobs of the budget's namespace, with the pods that carry their names."""
    counted = missed = 0
    affected = []
    for job, pods in jobs:
        # A launcher of mpi-operator's has a batch Job as its owner, and then the budget allows nothing.
        selected = {pod.is_launcher for pod in pods if pod.owner == job.uid and budget.selects(pod.labels)}
        has_launcher, has_workers = True in selected, False in selected
        counted += job.worker_count if selected else 0
        if has_launcher and (has_workers or not job.worker_count):
            missed += 1
            affected.append(job)
    # The status also counts other owners' pods, but lags behind ours.
    expected = max(budget.expected_pods, counted)
    if budget.desired_healthy(expected + missed) > budget.desired_healthy(expected):
        return Miscount(budget, affected, expected + missed)
    return None
