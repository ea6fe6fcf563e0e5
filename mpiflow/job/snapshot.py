"""A job and its objects at one moment, and the named sets of pods that steps act on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property

from mpiflow.job import gangs, names, parts, ssh
from mpiflow.job.model import Manifest, whole_number
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.parts import Part, Stored
from mpiflow.job.pods import Pod
from mpiflow.job.status import KEPT_ATTEMPTS
from mpiflow.job.upstream import BatchLauncher

# By this long after its grace period, a pod has been killed or its node is out of reach.
GIVE_UP_AFTER = timedelta(seconds=30)


class Pods(StrEnum):
    """History names a set of pods rather than its members, so that it does not grow with the job."""

    UNWANTED_WORKERS = "unwanted workers"  # Scaled away, or of an earlier generation.
    DEAD_WORKERS = "dead workers"
    UNUSABLE_WORKERS = "unusable workers"  # Left alone under a launcher, but no good to the next.
    DOUBTFUL_WORKERS = "exited workers"  # Only Events can tell whether they were evicted.
    UNFINISHED_WORKERS = "unfinished workers"
    UNPLACED_WORKERS = "unscheduled workers"
    ALL_WORKERS = "all workers"
    # These launchers' attempts have ended.
    LIVE_LAUNCHERS = "live launchers"
    UNHALTED_LAUNCHERS = "running launchers"
    SIDECARS = "launchers' sidecars"
    UNRELEASED_LAUNCHERS = "recorded launchers"
    OLD_LAUNCHERS = "old launchers"
    OLDEST_LAUNCHER = "oldest launcher"
    ALL_LAUNCHERS = "all launchers"
    STUCK = "stuck pods"


@dataclass(frozen=True)
class Snapshot:
    job: MPIJob
    now: datetime
    # These carry the job's name, and may be left over from an earlier job of that name.
    labelled_pods: Collection[Pod] = ()
    labelled_parts: Collection[Stored] = ()
    labelled_batch_jobs: Collection[BatchLauncher] = ()
    published: Collection[tuple[str, str]] = ()  # Host names and addresses, from EndpointSlices.
    overheads: gangs.Overheads = field(default_factory=dict)
    unavailable_apis: Mapping[str, str] = field(default_factory=dict)  # With the reason.
    # The namespace's jobs that a quota holds up, by name, and since when.
    quota_waits: Mapping[str, datetime] = field(default_factory=dict)

    @cached_property
    def batch_launcher(self) -> BatchLauncher | None:
        return next((batch for batch in self.labelled_batch_jobs if batch.owner == self.job.uid), None)

    @cached_property
    def pods(self) -> list[Pod]:
        owners = {self.job.uid, self.batch_launcher.uid if self.batch_launcher else self.job.uid}
        ours = (pod for pod in self.labelled_pods if pod.owner in owners)
        return sorted(ours, key=lambda pod: (pod.number or 0, pod.created))

    @cached_property
    def workers(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.role == names.WORKER]

    @cached_property
    def gang(self) -> gangs.Gang:
        return gangs.Gang(self.job, self.overheads)

    @cached_property
    def crew_size(self) -> int:
        """Workers beyond minAvailable give way to a launcher that finds no room. A scheduler takes
        any pods for a gang, so they could otherwise keep it out for ever."""
        launcher = self.launcher
        shut_out = launcher and launcher.trouble and launcher.trouble.reason == "Unschedulable"
        if shut_out and gangs.backend_for(self.job):
            return min(max(self.gang.members[names.WORKER], 1), self.job.worker_count)
        return self.job.worker_count

    @cached_property
    def live_pods(self) -> list[Pod]:
        """The open attempt's pods that run or may yet run."""
        return [pod for pod in (*self.intact_crew, self.launcher) if pod and pod.live]

    @cached_property
    def unplaced(self) -> list[Pod]:
        return [pod for pod in self.live_pods if pod.node is None]

    @property
    def gang_is_parked(self) -> bool:
        backend = gangs.backend_for(self.job)
        messages = (pod.trouble.message for pod in self.unplaced if pod.trouble)
        return backend is not None and any(map(backend.has_parked, messages))

    @property
    def waits_on_old_terms(self) -> bool:
        """Whether unscheduled pods describe a gang that has since been edited."""
        if self.job.problems:
            return False
        told = {(pod.role, pod.stamps.get(names.GANG_ANNOTATION)) for pod in self.unplaced}
        return any(stamp and stamp != gangs.stamp(self.gang, role) for role, stamp in told)

    @cached_property
    def crew(self) -> list[Pod]:
        """The workers that the job wants now, in whatever state they are."""
        return [pod for pod in self.workers if self._is_wanted(pod)]

    @cached_property
    def intact_crew(self) -> list[Pod]:
        return [pod for pod in self.crew if not pod.deleting and not is_dead(pod)]

    @cached_property
    def missing_indexes(self) -> list[int]:
        taken = {pod.number for pod in self.workers}
        return [index for index in range(self.crew_size) if index not in taken]

    @cached_property
    def launchers(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.role == names.LAUNCHER]

    @cached_property
    def launcher(self) -> Pod | None:
        """The open attempt's."""
        attempt = self.job.status.open_attempt
        if attempt is None:
            return None
        number = None if attempt.adopted else attempt.number
        return next((pod for pod in reversed(self.launchers) if pod.number == number), None)

    @cached_property
    def past_launchers(self) -> list[Pod]:
        """Those whose outcome the status has recorded, and any that no attempt claims."""
        attempt = self.job.status.open_attempt
        own = (pod for pod in self.launchers if pod.owner == self.job.uid)
        return [pod for pod in own if attempt is None or (pod.number or 0) < attempt.number]

    @cached_property
    def parts(self) -> list[Stored]:
        return [part for part in self.labelled_parts if part.owner == self.job.uid]

    @cached_property
    def wanted_parts(self) -> dict[Part, Manifest]:
        held = self.launcher is not None and self.launcher.has_gate and self.launcher.started is None
        standing = gangs.Standing(
            placed=len(self.live_pods) - len(self.unplaced),
            phase=next((part.phase for part in self.parts if part.part is Part.POD_GROUP), None),
        )
        return parts.wanted(self.job, self.hosts_to_discover(held=held), self.overheads, standing)

    def hosts_to_discover(self, *, held: bool) -> Sequence[int]:
        """The workers that run. A held launcher can start before its kubelet has refreshed the list,
        so it is given those that will be running by then."""
        if held and self.job.scheduling.min_available is None:
            return range(self.job.worker_count)
        return [pod.number or 0 for pod in self.intact_crew if pod.live and pod.phase == "Running"]

    def stored(self, part: Part) -> Stored | None:
        """The stored object that answers to the wanted one."""
        wanted = self.wanted_parts.get(part)
        identity = wanted and (wanted["apiVersion"], part, wanted["metadata"]["name"])
        return next((each for each in self.parts if (each.api, each.part, each.name) == identity), None)

    @property
    def ssh_key(self) -> str:
        secret = self.stored(Part.SECRET)
        return secret.fields.get(ssh.PUBLIC_KEY, "") if secret else ""

    def is_published(self, pod: Pod) -> bool:
        host = pod.name if pod.role == names.WORKER else names.launcher_host(self.job.name)
        return (host, pod.address) in self.published

    def select(self, which: Pods) -> Sequence[Pod]:
        if which is Pods.STUCK:
            leaving = (*self.workers, *self.past_launchers)
            return [pod for pod in leaving if (time := give_up_time(pod)) and time <= self.now]
        if which is Pods.UNRELEASED_LAUNCHERS:
            # A live one keeps its finalizer, or a forced deletion would hide that it may still run.
            return [pod for pod in self.past_launchers if pod.has_finalizer and not pod.live]
        return [pod for pod in self._members(which) if not pod.deleting]

    def _members(self, which: Pods) -> Sequence[Pod]:
        match which:
            case Pods.UNWANTED_WORKERS:
                return [pod for pod in self.workers if not self._is_wanted(pod)]
            case Pods.DEAD_WORKERS:
                return [pod for pod in self.crew if is_dead(pod)]
            case Pods.UNUSABLE_WORKERS:
                return [pod for pod in self.intact_crew if pod.exit or pod.node_lost]
            case Pods.DOUBTFUL_WORKERS:
                return [pod for pod in self.crew if pod.needs_inquest]
            case Pods.UNFINISHED_WORKERS:
                return [pod for pod in self.workers if not pod.ended]
            case Pods.UNPLACED_WORKERS:
                return [pod for pod in self.workers if pod.node is None]
            case Pods.ALL_WORKERS:
                return self.workers
            case Pods.LIVE_LAUNCHERS:
                return [pod for pod in self.past_launchers if pod.live]
            case Pods.UNHALTED_LAUNCHERS:
                return [pod for pod in self.past_launchers if pod.live and not pod.halted]
            case Pods.SIDECARS:
                return [p for p in self.past_launchers if p.exit and p.has_running_sidecar and not p.halted]
            case Pods.OLD_LAUNCHERS:
                return self.past_launchers[:-KEPT_ATTEMPTS]
            case Pods.OLDEST_LAUNCHER:
                return [pod for pod in self.past_launchers if not pod.live][:1]
            case _:
                return self.past_launchers

    def _is_wanted(self, worker: Pod) -> bool:
        if whole_number(worker.stamps.get(names.GENERATION_ANNOTATION)) < self.job.status.worker_generation:
            return False
        # An invalid spec may have lost its count of workers, and must cost the job none of them.
        return bool(self.job.problems) or (worker.number or 0) < self.crew_size


def is_dead(worker: Pod) -> bool:
    """A worker that exits 0 by itself has merely finished."""
    return worker.exit is not None and (worker.exit.exit_code != 0 or worker.stop is not None)


def give_up_time(pod: Pod) -> datetime | None:
    """When to stop waiting for a pod that is being deleted. One that only finalizers hold is done."""
    if pod.deletion_deadline is None or (pod.deletion_confirmed and not pod.has_finalizer):
        return None
    return pod.deletion_deadline + GIVE_UP_AFTER


def may_be_running(launcher: Pod) -> bool:
    """Until it has exited, or we have given up on it and only others' finalizers keep it."""
    return launcher.live and (not launcher.deleting or give_up_time(launcher) is not None)
