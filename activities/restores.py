"""Deals with a job's objects after a backup has brought them back without their owner.

The claim is adopted. The rest is deleted, and made again if the job needs it: no pod of unknown
outcome then counts as an attempt, and no old key in the ConfigMap starts a launcher early.
"""

import asyncio

from activities.view import ClusterView
from mpiflow.job import names, restores
from mpiflow.job.model import Manifest
from mpiflow.job.parts import Part, Stored
from mpiflow.job.pods import Pod
from mpiflow.job.snapshot import Snapshot
from mpiflow.kube.cache import Key
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import MPIJOBS, PODS, Resource

_SIDE_BY_SIDE = 16


async def reclaim(view: ClusterView, key: Key) -> list[str]:
    """Return the restored pods that may still run. It asks nothing unless the caches show an orphan."""
    job, snapshot = view.jobs.get(key), view.snapshot(key)
    if job and not snapshot:  # It is being deleted, or is another controller's.
        return []
    uid = job.uid if job else ""
    pods = [pod for pod in view.pods.members(key) if restores.may_be_restored(pod, uid)]
    parts = _orphaned_parts(snapshot) if snapshot else []
    if not (pods or parts):
        return []
    if await live_uid(view.kube, MPIJOBS, key) != uid:  # The cache is behind, and will call again.
        return [pod.name for pod in pods]

    pods.sort(key=lambda pod: pod.role != names.LAUNCHER)
    remaining: list[str] = []
    for start in range(0, len(pods), _SIDE_BY_SIDE):
        batch = pods[start : start + _SIDE_BY_SIDE]
        found = await asyncio.gather(*(_remove_pod(view, key, uid, pod) for pod in batch))
        remaining += (pod.name for pod, is_there in zip(batch, found, strict=True) if is_there)
    for part in parts:
        # A pod that waits for its volumes mounts the Secret and the ConfigMaps too.
        if snapshot and (part.part is Part.CLAIM or not remaining):
            await _reclaim_part(view, snapshot, part)
    return remaining


async def live_uid(kube: Kube, resource: Resource, key: Key) -> str:
    """Empty if it is gone or going: it would take along whatever it adopted."""
    metadata = (await kube.get(resource, *key) or {}).get("metadata", {})
    return "" if "deletionTimestamp" in metadata else str(metadata.get("uid", ""))


def _orphaned_parts(snapshot: Snapshot) -> list[Stored]:
    """A job that has no use for a claim leaves it alone, or the claim would be deleted with it."""
    job = snapshot.job
    own_names = (job.name, job.service_name, names.config_map(job.name), names.secret(job.name))
    return [
        part
        for part in snapshot.labelled_parts
        if part.owner is None and not part.deleting and part.name in own_names
        if part.part is not Part.CLAIM or (job.spec.checkpoint and part.name == job.name)
    ]


async def _remove_pod(view: ClusterView, key: Key, job_uid: str, pod: Pod) -> bool:
    """Return whether it may still run. `removal.release_orphans` takes our finalizer off."""
    if pod.deleting:
        return pod.live and not pod.deletion_confirmed
    live = await _restored(view, PODS, key, pod.name, job_uid)
    # With no job, only Velero's label tells it from a pod that a user orphaned on purpose.
    if live is None or not (job_uid or names.VELERO_RESTORE_LABEL in live["metadata"]["labels"]):
        return False
    if not restores.awaits_its_volumes(live):
        await view.kube.delete(PODS.path(key[0], pod.name), live["metadata"]["uid"])
    return True


async def _reclaim_part(view: ClusterView, snapshot: Snapshot, part: Stored) -> None:
    job, resource = snapshot.job, Resource.of(part.api, part.part.kind)
    path = resource.path(job.namespace, part.name)
    if (live := await _restored(view, resource, (job.namespace, job.name), part.name, job.uid)) is None:
        return
    if part.part is not Part.CLAIM:
        await view.kube.delete(path, live["metadata"]["uid"])
    else:
        with ignoring(404, 409):
            await view.kube.patch(path, restores.adoption(live, job.child_metadata(part.name)))


async def _restored(view: ClusterView, kind: Resource, job: Key, name: str, job_uid: str) -> Manifest | None:
    live = await view.kube.get(kind, job[0], name)
    return live if live and restores.is_restored(live["metadata"], job[1], job_uid) else None
