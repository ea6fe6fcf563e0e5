"""A job's checkpoint claim: its manifest, its mount, and why it does not bind."""

import re
from collections.abc import Sequence

from mpiflow.job import names
from mpiflow.job.model import Manifest, clip
from mpiflow.job.spec import Checkpoint, Storage
from mpiflow.job.status import Cause

UNBOUND = "CheckpointUnbound"

_VOLUME = "mpiflow-checkpoint"
# The claim waits for its pods to be scheduled, so whatever holds those up is the better answer.
_WAITS_FOR_PODS = ("WaitForFirstConsumer", "WaitForPodScheduled")
# How provisioners refuse an access mode. Any other failure may pass.
_MODE_REFUSED = re.compile(r"access ?mode|capabilit(y|ies)|MULTI_NODE|ReadWriteMany", re.IGNORECASE)
_FILLED_FROM = {"volumeName", "dataSource", "dataSourceRef", "selector"}


def claim_spec(storage: Storage) -> Manifest:
    spec = {
        "accessModes": [storage.access_mode],
        "resources": {"requests": {"storage": storage.storage_size}},
    }
    # An empty class is not the default one: it asks for a volume that was made by hand.
    return spec if storage.storage_class is None else spec | {"storageClassName": storage.storage_class}


def mount(claim: str, checkpoint: Checkpoint, pod_spec: Manifest) -> None:
    main = pod_spec["containers"][0]
    if checkpoint.workers_only and {"name": names.ROLE_VARIABLE, "value": names.LAUNCHER} in main["env"]:
        return
    pod_spec["volumes"].append({"name": _VOLUME, "persistentVolumeClaim": {"claimName": claim}})
    main["volumeMounts"].append({"name": _VOLUME, "mountPath": checkpoint.mount_path})
    main["env"].insert(0, {"name": names.CHECKPOINT_VARIABLE, "value": checkpoint.mount_path})


def may_hold_data(claim: Manifest) -> bool:
    """A restored claim is unbound for as long as its data is on the way."""
    restored = names.RESTORED_ANNOTATION in claim["metadata"].get("annotations", {})
    return restored or any(claim["spec"].get(field) for field in _FILLED_FROM)


def cannot_be_shared(claim: Manifest, events: Sequence[Manifest]) -> bool:
    """Whether the cluster has said that it has no such volume to give."""
    if may_hold_data(claim):
        return False
    if not claim["spec"].get("storageClassName"):
        return any(event.get("reason") == "FailedBinding" for event in events)
    failures = (event.get("message", "") for event in events if event.get("reason") == "ProvisioningFailed")
    return any(map(_MODE_REFUSED.search, failures))


def why_unbound(
    claim: Manifest, events: Sequence[Manifest], use: str = "checkpoint", setting: str = "spec.checkpoint"
) -> Cause | None:
    latest = max(events, key=lambda e: (e.get("type") == "Warning", e.get("lastTimestamp") or ""), default={})
    if claim["spec"].get("volumeName") or latest.get("reason") in _WAITS_FOR_PODS:
        return None
    storage_class, (mode, *_) = claim["spec"].get("storageClassName"), claim["spec"]["accessModes"]
    where = f"storage class {storage_class}" if storage_class else "no storage class"
    advice = f"set {setting}.storageClass to a class that offers {mode}"
    if mode == "ReadWriteMany":
        advice += f", or {setting}.accessMode to ReadWriteOnce if all pods run on one node"
    detail = f" ({clip(latest['message'], 500)})" if latest.get("message") else ""
    name = claim["metadata"]["name"]
    return Cause(
        reason=UNBOUND, message=f"the {use} claim {name}, with {where}, is not bound{detail}; {advice}"
    )


def sparing(claim: Manifest | None, job_uid: str) -> Manifest | None:
    """The strategic patch that lets a claim outlive its job, if that job owns it."""
    if not claim or job_uid not in (owner["uid"] for owner in claim["metadata"].get("ownerReferences", ())):
        return None
    disowned = {
        "uid": claim["metadata"]["uid"],
        "ownerReferences": [{"$patch": "delete", "uid": job_uid}],
        "annotations": {names.SPARED_ANNOTATION: job_uid},
    }
    return {"metadata": disowned}


def may_adopt(claim: Manifest, job_uid: str) -> bool:
    """Never the job that let go of it, which is about to be deleted and would take it along."""
    spared_by = claim["metadata"].get("annotations", {}).get(names.SPARED_ANNOTATION)
    return spared_by not in (None, job_uid) and not claim["metadata"].get("ownerReferences")
