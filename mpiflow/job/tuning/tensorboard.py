"""A sweep's TensorBoard, and the claim that its trials log to."""

from mpiflow.job import checkpoints, names
from mpiflow.job.model import Manifest, digest
from mpiflow.job.spec import Storage
from mpiflow.job.tuning import scripts
from mpiflow.job.tuning.sweep import MPISweep

PORT = 6006

_NOBODY = 65534


def name(sweep: MPISweep) -> str:
    return f"{sweep.name}-tensorboard"


def is_orphan(sweep: MPISweep, metadata: Manifest) -> bool:
    """Whether it was made for a sweep of this name, and has lost its owner as in a restore."""
    is_labelled = metadata.get("labels", {}).get(names.TENSORBOARD_LABEL) == sweep.name
    return is_labelled and not metadata.get("ownerReferences")


def manifests(sweep: MPISweep, storage: Storage, image: str) -> list[Manifest]:
    """The claim, then the Deployment."""
    labels = {names.TENSORBOARD_LABEL: sweep.name}
    metadata = sweep.child_metadata(name(sweep)) | {"labels": labels}
    container = {
        "name": "tensorboard",
        "image": image,
        # It has no login, so only `kubectl port-forward` may reach it.
        "command": ["tensorboard", f"--logdir={scripts.LOG_PATH}", "--host=127.0.0.1", f"--port={PORT}"],
        "ports": [{"name": "http", "containerPort": PORT}],
        "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}},
        "volumeMounts": [{"name": "logs", "mountPath": scripts.LOG_PATH, "readOnly": True}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod = {
        "containers": [container],
        "volumes": [{"name": "logs", "persistentVolumeClaim": {"claimName": name(sweep)}}],
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    deployment = {
        "replicas": 1,
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    claim = checkpoints.claim_spec(storage)
    stamped = metadata | {"annotations": {names.STORAGE_ANNOTATION: digest(claim)}}
    return [
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": stamped, "spec": claim},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
    ]
