"""Finds a job's pods, and never those of an earlier job that had its name."""

from datetime import UTC, datetime

from mpiflow.client.job import Job
from mpiflow.job import names
from mpiflow.job.model import Manifest
from mpiflow.job.pods import Pod
from mpiflow.kube.client import Kube
from mpiflow.kube.resources import PODS


async def get(kube: Kube, job: Job, name: str) -> Pod | None:
    manifest = await kube.get(PODS, job.namespace, name)
    return _read(job, manifest) if manifest else None


async def of(kube: Kube, job: Job, role: str | None = None) -> list[Pod]:
    """Launchers by attempt, then workers by index."""
    labels = job.resolved.pod_selector | ({names.ROLE_LABEL: role} if role else {})
    manifests = await kube.items(PODS, job.namespace, labelSelector=names.selector(labels))
    found = filter(None, (_read(job, manifest) for manifest in manifests))
    return sorted(found, key=lambda pod: (pod.role, pod.number or 0, pod.created))


def _read(job: Job, manifest: Manifest) -> Pod | None:
    pod = Pod.read(manifest, None, datetime.now(UTC))
    # mpi-operator's pods do not carry the job's uid.
    return pod if pod.job == job.name and pod.job_uid in (None, job.uid) else None
