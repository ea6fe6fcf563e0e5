"""What a gang scheduler's back end is given, and what it must answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from mpiflow.job import names, quantities
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.quantities import Resources

Overheads = Mapping[str, Resources]  # By the name of the RuntimeClass.


@dataclass(frozen=True)
class Standing:
    """How far the scheduler has got with a gang."""

    placed: int = 0  # Pods that have a node.
    phase: str | None = None  # Of its PodGroup.


@dataclass(frozen=True)
class Gang:
    """The pods of a job that must be placed together."""

    job: MPIJob
    overheads: Overheads

    @property
    def members(self) -> dict[str, int]:
        """How many pods of each role. A launcher that waits for the workers cannot be in their gang."""
        workers = self.job.worker_count
        launchers = 0 if workers and self.job.spec.launcher_creation_policy == "WaitForWorkersReady" else 1
        if self.job.scheduling.min_available is not None:
            workers = min(workers, max(self.job.scheduling.min_available, 1) - launchers)
        return {names.LAUNCHER: launchers, names.WORKER: workers}

    @property
    def places(self) -> dict[str, int]:
        """How many pods of each role to keep room for. A late launcher needs its share, or the workers of
        two jobs could fill the cluster and wait for ever."""
        return self.members | {names.LAUNCHER: 1}

    @property
    def size(self) -> int:
        return sum(self.members.values())

    def pod_spec(self, role: str) -> Manifest:
        return self.job.pod_specs[0 if role == names.LAUNCHER else 1]

    def pod_requests(self, role: str) -> Resources:
        spec = self.pod_spec(role)
        return quantities.pod_requests(spec, self.overheads.get(spec.get("runtimeClassName", ""), {}))

    @property
    def requests(self) -> dict[str, str]:
        if self.job.scheduling.min_resources is not None:
            return quantities.format_all(quantities.parse_all(self.job.scheduling.min_resources))
        by_role = (quantities.times(n, self.pod_requests(role)) for role, n in self.places.items() if n)
        return quantities.format_all(quantities.total(by_role))

    @property
    def priority_class(self) -> str | None:
        from_pods = (spec.get("priorityClassName") for spec in self.job.pod_specs)
        return self.job.scheduling.priority_class or next(filter(None, from_pods), None)


class Backend:
    """A gang scheduler. The operator keeps the group that a back end describes in step with the
    job, and deletes it on suspension and at every end, along with any pods that still wait."""

    order: ClassVar[int] = 0  # Of the back ends that apply to a job, the lowest wins.
    # The API of the PodGroup that the scheduler reads, if it reads one.
    group_api: ClassVar[str | None] = None
    # Whether its queue counts only pods that have a group, and so none once the job has ended.
    frees_room_with_group: ClassVar[bool] = False
    # The reason with which it fails the pods of a gang that has waited for too long.
    timeout_reason: ClassVar[str | None] = None

    def applies_to(self, job: MPIJob) -> bool:
        raise NotImplementedError

    def enlist(self, gang: Gang, role: str, pod: Manifest) -> None:
        """Make a pod a member of the gang."""
        raise NotImplementedError

    def group_spec(self, gang: Gang, standing: Standing) -> Manifest:
        """The fields of the PodGroup's spec that are ours. None means that one must be absent."""
        return {}

    def why_waiting(self, group_status: Manifest) -> str | None:
        """The scheduler's word from the group. Where there is none, the pods' conditions speak."""
        return None

    def has_parked(self, pod_message: str) -> bool:
        """Whether a pod that was refused with these words is tried again only when its group is written."""
        return False

    def placeholders(self, job: MPIJob) -> str | None:
        """Selects the pods with which the scheduler reserves room, if it does. They speak for the gang."""
        return None


def lend_priority(gang: Gang, pod: Manifest) -> None:
    """For schedulers that read a gang's priority from its pods."""
    if gang.job.scheduling.priority_class and not pod["spec"].get("priorityClassName"):
        pod["spec"]["priorityClassName"] = gang.job.scheduling.priority_class
