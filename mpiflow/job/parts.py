"""The objects that a job needs beside its pods, and how to tell that one has drifted."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from mpiflow.job import checkpoints, gangs, hosts, names, quantities, ssh
from mpiflow.job.model import Manifest, digest
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.spec import Checkpoint
from mpiflow.job.tuning import scripts


class Part(StrEnum):
    SERVICE = "Service"
    CONFIG_MAP = "ConfigMap"
    SECRET = "Secret"
    POD_GROUP = "PodGroup"
    NETWORK_POLICY = "NetworkPolicy"
    CLAIM = "PersistentVolumeClaim"
    SCRIPTS = "TrialScripts"

    @property
    def kind(self) -> str:
        return str(Part.CONFIG_MAP if self is Part.SCRIPTS else self)


def wanted(
    job: MPIJob, running: Sequence[int], overheads: gangs.Overheads, standing: gangs.Standing | None = None
) -> dict[Part, Manifest]:
    """What should exist while the job runs. In a `spec`, None means that the field must be absent."""
    parts = {
        Part.SERVICE: _service(job),
        Part.CONFIG_MAP: _config_map(job, running),
        Part.SECRET: _secret(job),
    }
    if (backend := gangs.backend_for(job)) and backend.group_api:
        spec = backend.group_spec(gangs.Gang(job, overheads), standing or gangs.Standing())
        parts[Part.POD_GROUP] = _manifest(job, backend.group_api, Part.POD_GROUP, job.name, spec=spec)
    if job.options.network_policy:
        parts[Part.NETWORK_POLICY] = _network_policy(job)
    if job.spec.checkpoint:
        parts[Part.CLAIM] = _claim(job, job.spec.checkpoint)
    if job.spec.trial:
        parts[Part.SCRIPTS] = _manifest(
            job, "v1", Part.SCRIPTS, job.name, data=scripts.files(job, job.spec.trial)
        )
    return parts


def _manifest(job: MPIJob, api: str, part: Part, name: str, **content: object) -> Manifest:
    return {"apiVersion": api, "kind": part.kind, "metadata": job.child_metadata(name), **content}


def _service(job: MPIJob) -> Manifest:
    spec = {
        "clusterIP": "None",
        "selector": job.pod_selector,
        # A launcher that needs its own name needs it before it can be Ready. A trial's pods reach
        # each other while they stop.
        "publishNotReadyAddresses": job.launcher_needs_its_name or bool(job.spec.trial) or None,
    }
    return _manifest(job, "v1", Part.SERVICE, job.service_name, spec=spec)


def _config_map(job: MPIJob, running: Sequence[int]) -> Manifest:
    data = {hosts.HOSTFILE: hosts.hostfile(job), hosts.DISCOVERY_SCRIPT: hosts.discovery_script(job, running)}
    return _manifest(job, "v1", Part.CONFIG_MAP, names.config_map(job.name), data=data)


def _secret(job: MPIJob) -> Manifest:
    """Without its keys, which are made only when it is written."""
    secret = _manifest(job, "v1", Part.SECRET, names.secret(job.name), type="kubernetes.io/ssh-auth")
    if job.status.fenced_attempt:  # New keys lock out a launcher that may live on, out of reach.
        secret["metadata"]["annotations"] = {names.FENCE_ANNOTATION: str(job.status.fenced_attempt)}
    return secret


def _claim(job: MPIJob, checkpoint: Checkpoint) -> Manifest:
    claim = _manifest(job, "v1", Part.CLAIM, job.name, spec=checkpoints.claim_spec(checkpoint))
    # The cluster fills in and respells a claim's spec, so the spec itself cannot be compared.
    claim["metadata"]["annotations"] = {names.STORAGE_ANNOTATION: digest(claim["spec"])}
    return claim


def _network_policy(job: MPIJob) -> Manifest:
    """Every port is closed to outsiders, since only the image knows which one its sshd uses."""
    own_pods = {"matchLabels": job.pod_selector}
    spec = {
        "podSelector": own_pods,
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [{"podSelector": own_pods}]}],
    }
    return _manifest(job, "networking.k8s.io/v1", Part.NETWORK_POLICY, job.name, spec=spec)


def controller_uid(metadata: Manifest) -> str | None:
    owners = metadata.get("ownerReferences") or []
    return next((owner["uid"] for owner in owners if owner.get("controller")), None)


@dataclass(frozen=True, slots=True)
class Stored:
    """A part as it stands in the cluster. It holds digests, never data or keys."""

    api: str
    part: Part
    job: str
    name: str
    uid: str
    owner: str | None
    deleting: bool
    fields: dict[str, str]
    fence: str | None
    why_waiting: str | None
    phase: str | None  # Of a PodGroup.
    unbound: bool = False  # A claim that has no volume, and so no data.

    @classmethod
    def read(cls, manifest: Manifest) -> Self:
        metadata, api = manifest["metadata"], manifest["apiVersion"]
        backend = next((backend for backend in gangs.BACKENDS if backend.group_api == api), None)
        part, job = Part(manifest["kind"]), (metadata.get("labels") or {}).get(names.JOB_LABEL, "")
        return cls(
            api=api,
            part=Part.SCRIPTS if part is Part.CONFIG_MAP and metadata["name"] == job else part,
            job=job,
            unbound=part is Part.CLAIM and not manifest["spec"].get("volumeName"),
            name=metadata["name"],
            uid=metadata["uid"],
            owner=controller_uid(metadata),
            deleting="deletionTimestamp" in metadata,
            fields={name: value for name, value in _field_digests(manifest).items() if value},
            fence=_fence(manifest),
            why_waiting=backend.why_waiting(manifest.get("status") or {}) if backend else None,
            phase=(manifest.get("status") or {}).get("phase") if backend else None,
        )

    def drift_from(self, wanted: Manifest) -> set[str]:
        """Which of the fields that we set differ. Others are their owners' business."""
        if self.part is Part.CLAIM and not self.unbound:
            return set()
        if self.part is Part.SECRET:
            keys = {ssh.PRIVATE_KEY, ssh.PUBLIC_KEY}
            return keys - self.fields.keys() if self.fence == _fence(wanted) else keys
        fields = _field_digests(wanted)
        if self.part is Part.SCRIPTS:  # Any other file there would become a variable.
            fields = dict.fromkeys(self.fields) | fields
        return {name for name, value in fields.items() if self.fields.get(name) != value}


def _fence(manifest: Manifest) -> str | None:
    annotations: dict[str, str] = manifest["metadata"].get("annotations") or {}
    return annotations.get(names.FENCE_ANNOTATION)


def _field_digests(manifest: Manifest) -> dict[str, str | None]:
    """Empty and absent are the same, as they are to a controller written in Go."""
    if manifest["kind"] == Part.CLAIM:
        return {"spec": (manifest["metadata"].get("annotations") or {}).get(names.STORAGE_ANNOTATION)}
    fields = dict(manifest.get("spec") or manifest.get("data") or {})
    if fields.get("minResources"):  # Schedulers write quantities back in their own spelling.
        fields["minResources"] = quantities.format_all(quantities.parse_all(fields["minResources"]))
    return {name: digest(value) if value else None for name, value in fields.items()}
