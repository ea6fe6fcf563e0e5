"""Stops, releases and deletes pods."""

from activities import checkpoints
from activities.task import Task
from activities.view import ClusterView
from mpiflow.job import names
from mpiflow.job.pods import Pod
from mpiflow.job.snapshot import Pods
from mpiflow.kube.cache import Key
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import BATCH_JOBS, MPIJOBS, PODS

# The API server deletes a collection one by one, so past this size our own requests are faster.
_LARGEST_COLLECTION = 64
# It also reads every pod of the namespace to find them, which among many costs more than it saves.
_MOST_PODS_TO_SEARCH = 500
_COLLECTION_FIELDS = {
    Pods.ALL_WORKERS: None,
    Pods.UNFINISHED_WORKERS: "status.phase!=Succeeded,status.phase!=Failed",
}


async def delete_pods(task: Task) -> None:
    pods, which = task.pods, task.request.pods
    labelled = all(pod.job_uid == task.job.uid for pod in pods)
    is_cheaper = 1 < len(pods) <= _LARGEST_COLLECTION and len(task.view.pods.views()) <= _MOST_PODS_TO_SEARCH
    # These sets go only at the job's end, when no later pod can come to match the selector.
    if which in _COLLECTION_FIELDS and labelled and is_cheaper:
        labels = names.selector({names.JOB_UID_LABEL: task.job.uid, names.ROLE_LABEL: names.WORKER})
        query = {"labelSelector": labels, "fieldSelector": _COLLECTION_FIELDS[which]}
        await task.kube.request("DELETE", PODS.path(task.job.namespace), query=query)
    else:
        await task.for_each(
            pods, lambda pod: task.kube.delete(PODS.path(task.job.namespace, pod.name), pod.uid)
        )
    if not task.job_has_changed():
        for pod in pods:
            await task.view.shows_deletion(task.key, PODS, pod.name, pod.uid)


async def halt_pods(task: Task) -> None:
    """A passed deadline makes the kubelet stop a pod, and unlike a deletion it keeps the log."""
    halt = {"spec": {"activeDeadlineSeconds": 1}}
    await task.for_each(task.pods, lambda pod: task.patch(PODS, pod.name, pod.uid, halt))


async def release_pods(task: Task) -> None:
    await task.for_each(task.pods, lambda pod: _release(task, pod))


async def _release(task: Task, pod: Pod) -> None:
    await task.patch(PODS, pod.name, pod.uid, {"metadata": names.FINALIZER_REMOVAL})


async def force_delete_pods(task: Task) -> None:
    async def force(pod: Pod) -> None:
        path = PODS.path(task.job.namespace, pod.name)
        if reply := await task.kube.delete(path, pod.uid, gracePeriodSeconds=0):
            task.wrote(PODS, reply.version)
        if pod.has_finalizer:
            await _release(task, pod)

    await task.for_each(task.pods, force)


async def release_batch_job(task: Task) -> None:
    if batch := task.snapshot.batch_launcher:
        await task.patch(BATCH_JOBS, batch.name, batch.uid, {"metadata": names.FINALIZER_REMOVAL})


async def delete_batch_job(task: Task) -> None:
    """In the foreground, so that the Job is there for as long as its pod may run."""
    if batch := task.snapshot.batch_launcher:
        await task.delete(BATCH_JOBS, batch.name, batch.uid, propagationPolicy="Foreground")


async def delete_job(task: Task) -> None:
    await checkpoints.spare(task)
    await task.delete(MPIJOBS, task.job.name, task.job.uid, propagationPolicy="Background")


async def release_orphans(view: ClusterView, key: Key) -> None:
    """Take our finalizer off launchers whose job is gone. No workflow is left to do it."""
    job = view.jobs.get(key)
    owner = job.uid if job and not job.deleting else ""
    held = [
        (cache.resource, launcher.name, launcher.uid, launcher.owner)
        for cache in (view.pods, view.batch_jobs)
        for launcher in cache.members(key)
        if launcher.has_finalizer and launcher.owner != owner
    ]
    if not held:
        return
    live = (await view.kube.get(MPIJOBS, *key) or {}).get("metadata", {})
    for resource, name, uid, its_owner in held:
        if not live or live["uid"] != its_owner or "deletionTimestamp" in live:
            with ignoring(404):
                patch = {"metadata": {"uid": uid, **names.FINALIZER_REMOVAL}}
                await view.kube.patch(resource.path(key[0], name), patch, strategic=True)
