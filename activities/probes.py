"""Looks up what no cache holds: Events, placeholders and node heartbeats."""

from datetime import UTC, datetime, timedelta

from activities.task import Task
from mpiflow.job import gangs, names, pods, waiting
from mpiflow.job.model import LONG_AGO, Manifest, clip, parse_time
from mpiflow.job.pods import Pod
from mpiflow.job.snapshot import Pods
from mpiflow.job.status import Cause
from mpiflow.job.steps import StepResult
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import EVENTS, LEASES, PODS

_NODE_LEASES = "kube-node-lease"
# A kubelet renews its Lease four times per duration, so half of one is two missed heartbeats.
_SILENT_PART_OF_LEASE = 0.5
_ROUNDING = timedelta(seconds=1)  # An exit's time is cut to the second, and a Lease's is not.


async def read_stop_events(task: Task) -> StepResult:
    if launcher := task.snapshot.launcher:
        events = await _events_if_allowed(task, launcher)
        return StepResult(finding=pods.stop_before_exit(launcher, events, task.snapshot.now))
    return StepResult()


async def read_halt_events(task: Task) -> StepResult:
    for launcher in task.snapshot.select(Pods.LIVE_LAUNCHERS):
        if kill := pods.coming_kill(launcher, await _events(task, launcher), task.snapshot.now):
            return StepResult(finding=kill)
    return StepResult()


async def copy_evictions(task: Task) -> None:
    """Put what the Events say on each pod, where the caches see it and it does not expire."""

    async def copy(pod: Pod) -> None:
        annotations = {names.EVICTION_ANNOTATION: pods.eviction_in_events(await _events(task, pod))}
        await task.patch(PODS, pod.name, pod.uid, {"metadata": {"annotations": annotations}})

    await task.for_each(task.pods, copy)


async def read_pod_warning(task: Task) -> StepResult:
    candidates = (*task.snapshot.intact_crew, task.snapshot.launcher)
    if pod := next((pod for pod in candidates if pod and pod.is_slow), None):
        warnings = [
            event
            for event in await _events(task, pod)
            # A slow pod has a node, so the scheduler's complaints are over.
            if event.get("type") == "Warning" and event.get("reason") != "FailedScheduling"
        ]
        if latest := max(warnings, key=lambda event: event.get("lastTimestamp") or "", default=None):
            message = clip(f"{pod.name} cannot start: {latest.get('message', '')}")
            return StepResult(
                finding=Cause(reason=latest.get("reason", "Warning"), message=message, pod=pod.name)
            )
    return StepResult()


async def read_placeholders(task: Task) -> StepResult:
    """They are the scheduler's pods, so no cache of ours holds them. One stands for all."""
    selector = gangs.placeholders(task.job)
    query: dict[str, str | int | None] = {
        "labelSelector": selector,
        "fieldSelector": "spec.nodeName=",
        "limit": 1,
    }
    reply = await task.kube.request("GET", PODS.path(task.job.namespace), query=query)
    for manifest in reply.body["items"]:
        trouble = Pod.read(manifest, None, datetime.now(UTC)).trouble
        detail = f": {trouble.message}" if trouble else ""
        message = clip(f"{task.job.gang_scheduler} has not reserved room for the whole gang{detail}")
        return StepResult(finding=Cause(reason=waiting.GANG_UNSCHEDULABLE, message=message))
    return StepResult()


async def _events(task: Task, pod: Pod) -> list[Manifest]:
    return await _events_if_allowed(task, pod) or []


async def _events_if_allowed(task: Task, pod: Pod) -> list[Manifest] | None:
    with ignoring(403):
        return await task.kube.items(
            EVENTS, task.job.namespace, fieldSelector=f"involvedObject.uid={pod.uid}"
        )
    return None


async def read_node_leases(task: Task) -> StepResult:
    """A node that has renewed its Lease since the launcher failed was alive when it did."""
    launcher = task.snapshot.launcher
    if launcher is None or launcher.exit is None:
        return StepResult()
    failed = launcher.exit.time if launcher.exit.time > LONG_AGO else launcher.exit_noticed or LONG_AGO
    workers = {pod.node: pod for pod in task.snapshot.intact_crew if pod.node and pod.node != launcher.node}
    leases: list[Manifest] = []
    with ignoring(403):  # An operator that is confined to one namespace goes without.
        leases = await task.kube.items(LEASES, _NODE_LEASES) if workers else []

    unproven = False
    for lease in leases:
        worker, renewed = workers.get(lease["metadata"]["name"]), parse_time(lease["spec"].get("renewTime"))
        if worker is None or renewed is None or renewed > failed + _ROUNDING:
            continue
        patience = timedelta(seconds=lease["spec"].get("leaseDurationSeconds", 40) * _SILENT_PART_OF_LEASE)
        if datetime.now(UTC) - renewed > patience:
            message = f"{worker.name} is on node {worker.node}, which stopped renewing its Lease"
            return StepResult(finding=Cause(reason=pods.NODE_LOST, message=message, pod=worker.name))
        unproven = True
    return StepResult(inconclusive=unproven)
