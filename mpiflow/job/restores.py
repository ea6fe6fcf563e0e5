"""Recognises what a backup has brought back: objects with our labels, no owner, and an earlier job's UID."""

from mpiflow.job import names
from mpiflow.job.model import Manifest
from mpiflow.job.pods import Pod

# Velero copies a volume's files back while this init container waits.
_VOLUME_RESTORERS = ("restore-wait", "restic-wait")


def is_restored(metadata: Manifest, job: str, job_uid: str) -> bool:
    labels = metadata.get("labels") or {}
    is_labelled = labels.get(names.OPERATOR_LABEL) == names.OPERATOR and labels.get(names.JOB_LABEL) == job
    made_for = labels.get(names.JOB_UID_LABEL, job_uid)
    is_spared = (metadata.get("annotations") or {}).get(names.SPARED_ANNOTATION) == made_for
    return is_labelled and made_for != job_uid and not (is_spared or metadata.get("ownerReferences"))


def may_be_restored(pod: Pod, job_uid: str) -> bool:
    """A user's copy of a pod has our labels too, but not a name that we give."""
    name_of = names.launcher if pod.role == names.LAUNCHER else names.worker
    is_earlier = pod.job_uid not in (None, job_uid)
    return pod.owner is None and is_earlier and pod.name == name_of(pod.job, pod.number or 0)


def awaits_its_volumes(pod: Manifest) -> bool:
    """Deleting such a pod would leave the checkpoint claim without its files."""
    status = pod.get("status") or {}
    statuses = status.get("initContainerStatuses", ())
    ended = {each["name"] for each in statuses if "terminated" in each.get("state", {})}
    waiting = {each["name"] for each in pod["spec"].get("initContainers", ())} - ended
    return status.get("phase", "Pending") == "Pending" and not waiting.isdisjoint(_VOLUME_RESTORERS)


def adoption(live: Manifest, child_metadata: Manifest) -> Manifest:
    """The merge patch that gives an object its owner back, unless it has changed since it was read."""
    return {
        "metadata": {
            "resourceVersion": live["metadata"]["resourceVersion"],
            "ownerReferences": child_metadata["ownerReferences"],
            "labels": child_metadata.get("labels", {}),
            "annotations": child_metadata.get("annotations", {}) | {names.RESTORED_ANNOTATION: "true"},
        }
    }
