"""Finds the job that a workflow names, and pods that the caches have lost sight of."""

from activities.task import key_of
from activities.view import ClusterView
from mpiflow.job import names
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.parts import controller_uid
from mpiflow.job.snapshot import Snapshot
from mpiflow.job.steps import JobRef, Versions
from mpiflow.kube.resources import BATCH_JOBS, MPIJOBS, PODS, Resource


async def confirmed_snapshot(view: ClusterView, ref: JobRef) -> Snapshot | None:
    """A cache's word is enough for what is there, but not for what is gone."""
    snapshot = cached_snapshot(view, ref)
    if snapshot is None and (job := await live_job(view, ref)):
        await view.reach({MPIJOBS.key: int(job.version)})
        snapshot = cached_snapshot(view, ref)
    if snapshot and (versions := await _find_launcher(view, snapshot) or await _find_worker(view, snapshot)):
        await view.reach(versions)
        snapshot = cached_snapshot(view, ref)
    return snapshot


def cached_snapshot(view: ClusterView, ref: JobRef) -> Snapshot | None:
    snapshot = view.snapshot(key_of(ref))
    return snapshot if snapshot and snapshot.job.uid == ref.uid else None


async def live_job(view: ClusterView, ref: JobRef) -> MPIJob | None:
    manifest = await view.kube.get(MPIJOBS, ref.namespace, ref.name)
    job = MPIJob.read(manifest, view.options) if manifest else None
    return job if job and job.uid == ref.uid and not job.deleting else None


async def _find_launcher(view: ClusterView, snapshot: Snapshot) -> Versions:
    """Look for a launcher that the status knows and the cache does not, and restore its labels."""
    job, attempt = snapshot.job, snapshot.job.status.open_attempt
    if not attempt or not attempt.pod or (snapshot.batch_launcher if attempt.adopted else snapshot.launcher):
        return {}
    if attempt.adopted:
        return await _relabel(view, job, BATCH_JOBS, attempt.pod, {"app": job.name})
    own = {**job.own_labels, names.ROLE_LABEL: names.LAUNCHER, names.ATTEMPT_LABEL: str(attempt.number)}
    return await _relabel(view, job, PODS, attempt.pod, own)


async def _find_worker(view: ClusterView, snapshot: Snapshot) -> Versions:
    """The same for a worker, since one that seems to have vanished may restart the launcher."""
    job, missing = snapshot.job, snapshot.missing_indexes
    if not (snapshot.launcher and missing and len(snapshot.intact_crew) < job.status.workers):
        return {}
    own = {**job.own_labels, names.ROLE_LABEL: names.WORKER}
    return await _relabel(view, job, PODS, names.worker(job.name, missing[0]), own)


async def _relabel(
    view: ClusterView, job: MPIJob, resource: Resource, name: str, labels: Manifest
) -> Versions:
    live = await view.kube.get(resource, job.namespace, name)
    if live is None or controller_uid(live["metadata"]) != job.uid:
        return {}
    metadata = {"uid": live["metadata"]["uid"], "labels": labels}
    reply = await view.kube.patch(resource.path(job.namespace, name), {"metadata": metadata})
    return {resource.key: reply.version}
