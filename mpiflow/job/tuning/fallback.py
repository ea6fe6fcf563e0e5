"""What a trial that did not ask for a checkpoint claim gets, where volumes cannot be shared between nodes."""

from dataclasses import dataclass

from mpiflow.job import names
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob

REASON = "CheckpointFallback"


@dataclass(frozen=True)
class Fallback:
    checkpoint: Manifest | None  # Changes to spec.checkpoint, or None to do without.
    message: str

    def patch(self, job: MPIJob) -> Manifest:
        """The change to spec.trial outdates the pods, so that they are made again."""
        return {
            "metadata": {
                "resourceVersion": job.version,
                "annotations": {names.FALLBACK_ANNOTATION: self.message},
            },
            "spec": {"checkpoint": self.checkpoint, "trial": {"optionalCheckpoint": None}},
        }


def choose(job: MPIJob, *, has_class: bool) -> Fallback | None:
    """Ranks in several pods get no folder at all, since each would resume from a different step."""
    trial, checkpoint = job.spec.trial, job.spec.checkpoint
    if not (trial and trial.optional_checkpoint and checkpoint) or checkpoint.to_manifest():
        return None
    why = (
        "the default storage class cannot share a volume"
        if has_class
        else "there is no default storage class"
    )
    pods_with_ranks = job.worker_count + job.launcher_is_worker
    if has_class and pods_with_ranks <= 1 and not trial.adaptive:
        role = names.WORKER if job.worker_count else names.LAUNCHER
        changes = {"accessMode": "ReadWriteOnce", "workersOnly": role == names.WORKER}
        return Fallback(changes, f"only the {role} mounts the checkpoint claim, as {why}")
    return Fallback(
        None,
        f"it has no checkpoint claim, and starts afresh after an eviction, as {why}; "
        "set checkpoint.storageClass to a class that offers ReadWriteMany",
    )
