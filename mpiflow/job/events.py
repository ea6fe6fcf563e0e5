"""The Events that a change of status announces."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from mpiflow.job import report, waiting
from mpiflow.job.model import Manifest, clip, digest, format_time
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.status import Condition, Outcome, Status

_COMPONENT = "mpi-job-controller"
_QUIET_WAITS = (*waiting.ORDINARY_REASONS, "BackOff", "GangUnschedulable", "SchedulingGated")


@dataclass(frozen=True)
class ObjectVersion:
    """One state of a job or a sweep, for an Event that says nothing of later ones."""

    namespace: str
    name: str
    uid: str
    reference: Manifest

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        identity = {key: manifest["metadata"][key] for key in ("namespace", "name", "uid", "resourceVersion")}
        reference = {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], **identity}
        return cls(identity["namespace"], identity["name"], identity["uid"], reference)


@dataclass(frozen=True)
class Event:
    reason: str
    message: str
    warning: bool = False
    occasion: object = None  # Tells two Events with the same text apart.

    def to_manifest(self, job: MPIJob | ObjectVersion, now: datetime) -> Manifest:
        """Its name follows from its content, so recording it twice leaves one."""
        identity = digest([job.uid, self.reason, self.message, self.occasion])
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": f"{job.name[:200].rstrip('.-')}.{identity}", "namespace": job.namespace},
            "involvedObject": {**job.reference, "namespace": job.namespace},
            "type": "Warning" if self.warning else "Normal",
            "reason": self.reason,
            "message": clip(self.message),
            "source": {"component": _COMPONENT},
            "reportingComponent": _COMPONENT,
            "firstTimestamp": format_time(now),
            "lastTimestamp": format_time(now),
            "count": 1,
        }


def announce(job: MPIJob, new: Status) -> Iterator[Event]:
    old = job.status
    if not old.conditions:
        yield from remarks_on_spec(job)
    if new.last_worker_loss and new.last_worker_loss != old.last_worker_loss:
        loss = new.last_worker_loss
        resized = loss.reason == "Resized"
        yield Event(
            "Resized" if resized else "WorkerLost", loss.message, not resized, [new.attempt, loss.pod_uid]
        )
    if new.last_worker_crash and new.last_worker_crash != old.last_worker_crash:
        yield Event("WorkerFailed", new.last_worker_crash.message, True, new.failures)
    ended = new.last_ended_attempt
    if ended and ended != old.last_ended_attempt and ended.outcome is not Outcome.SUCCEEDED:
        message = f"Attempt {ended.number} ended ({ended.reason}): {ended.message}"
        yield Event(f"Attempt{ended.outcome}", message, ended.outcome is not Outcome.STOPPED)
    for condition in new.conditions:
        before = old.condition(condition.type)
        changed = not before or (before.status, before.reason) != (condition.status, condition.reason)
        if changed and _is_announced(condition):
            warning = condition.type in ("Failed", report.WAITING)
            # mpi-operator's Event for a refused pod has this reason, though the job goes on.
            reason = "MPIJobFailed" if condition.reason in waiting.POD_REFUSALS else condition.reason
            yield Event(reason, condition.message, warning, [new.attempt, job.generation])


def _is_announced(condition: Condition) -> bool:
    if condition.type == report.WAITING:
        return condition.reason not in _QUIET_WAITS
    return condition.type == "Suspended" or (condition.status == "True" and condition.type != "Restarting")


def remarks_on_spec(job: MPIJob) -> Iterator[Event]:
    if job.launcher_is_worker and job.spec.run_launcher_as_worker is None:
        message = (
            "The launcher has a GPU, so it also runs ranks, as it did under the 2021 controller. "
            "Set runLauncherAsWorker to choose."
        )
        yield Event("LauncherRunsRanks", message)
    if any(spec.get("restartPolicy") for spec in job.pod_specs[:1]):
        message = (
            "The launcher template's restartPolicy is ignored; set mpiReplicaSpecs.Launcher.restartPolicy."
        )
        yield Event("SetPodTemplateRestartPolicy", message, warning=True)
