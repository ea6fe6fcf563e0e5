"""Mounts the job's SSH keys so that a stock ssh and sshd accept them."""

from mpiflow.job import names
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob

PRIVATE_KEY = "ssh-privatekey"
PUBLIC_KEY = "ssh-publickey"

_VOLUME = "ssh-auth"
_COPY_VOLUME = "ssh-private-key"
_FILES = {"id_rsa": PRIVATE_KEY, "id_rsa.pub": PUBLIC_KEY, "authorized_keys": PUBLIC_KEY}


def mount_keys(job: MPIJob, pod_spec: Manifest) -> None:
    """Mount file by file: a Secret's folder is world-writable, which sshd's StrictModes refuses."""
    main = pod_spec["containers"][0]
    pod_security = pod_spec.get("securityContext") or {}
    as_root = _runs_as_root(job, pod_security | (main.get("securityContext") or {}))
    # The files belong to root. ssh refuses an open key only from its owner, and others must read it.
    secret = {
        "secretName": names.secret(job.name),
        "defaultMode": 0o600 if as_root else 0o644,
        "items": [{"key": key, "path": file} for file, key in _FILES.items()],
    }
    pod_spec["volumes"].append({"name": _VOLUME, "secret": secret})
    sources = dict.fromkeys(_FILES, _VOLUME)
    if as_root and pod_security.get("fsGroup") is not None:
        _copy_private_key(pod_spec, main)
        sources["id_rsa"] = _COPY_VOLUME
    taken = [mount.get("mountPath") for mount in main["volumeMounts"]]  # A user's own file wins.
    main["volumeMounts"] += [
        {"name": volume, "mountPath": f"{job.ssh_path}/{file}", "subPath": file}
        for file, volume in sources.items()
        if f"{job.ssh_path}/{file}" not in taken
    ]


def _runs_as_root(job: MPIJob, security: Manifest) -> bool:
    if security.get("runAsUser") is not None:
        return bool(security["runAsUser"] == 0)
    return not security.get("runAsNonRoot") and job.ssh_path.startswith("/root/")


def _copy_private_key(pod_spec: Manifest, main: Manifest) -> None:
    """fsGroup makes a Secret's files group-readable, so root needs a copy. The job's own image makes it."""
    resources = {
        bound: {name: amount for name, amount in (amounts or {}).items() if name in ("cpu", "memory")}
        for bound, amounts in (main.get("resources") or {}).items()
        if bound in ("requests", "limits")
    }
    copier: Manifest = {
        **{field: main[field] for field in ("image", "imagePullPolicy", "securityContext") if field in main},
        "name": "copy-ssh-key",
        "command": ["sh", "-c", "umask 077 && cat /mpiflow/secret/id_rsa > /mpiflow/copy/id_rsa"],
        "resources": resources,
        "volumeMounts": [
            {"name": _VOLUME, "mountPath": "/mpiflow/secret"},
            {"name": _COPY_VOLUME, "mountPath": "/mpiflow/copy"},
        ],
    }
    pod_spec["volumes"].append({"name": _COPY_VOLUME, "emptyDir": {"medium": "Memory"}})
    pod_spec["initContainers"] = [*(pod_spec.get("initContainers") or []), copier]
