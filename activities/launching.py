"""Creates workers and launchers, and starts a launcher that was held back."""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime

from activities.task import RefusedError, Task, record
from mpiflow.job import endings, hosts, names, templates, waiting
from mpiflow.job.events import Event
from mpiflow.job.model import Manifest, digest
from mpiflow.job.parts import Part
from mpiflow.job.pods import Pod
from mpiflow.job.snapshot import may_be_running
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import BATCH_JOBS, CONFIG_MAPS, PODS


async def create_workers(task: Task) -> None:
    snapshot = task.snapshot
    if not snapshot.ssh_key:  # The Secret has gone since the poll, and the next one will see that.
        return
    pods = templates.workers(task.job, snapshot.missing_indexes, snapshot.ssh_key, snapshot.overheads)
    # One goes alone, so that a bad template costs one request rather than thousands.
    if first := next(pods, None):
        await _pass_on(task, names.WORKER, await _create(task, first))
        await task.for_each(pods, lambda pod: _create(task, pod))


async def create_launcher(task: Task, *, held: bool) -> None:
    if task.job.status.attempt > 1:  # Two must never run at once, so a cache's word is not enough.
        name = names.launcher(task.job.name, task.job.status.attempt - 1)
        if manifest := await task.kube.get(PODS, task.job.namespace, name):
            previous = Pod.read(manifest, None, datetime.now(UTC))
            if previous.owner == task.job.uid and may_be_running(previous):
                raise RefusedError(waiting.PODS_STOPPING, f"waiting for {name} to stop")
    await _list_hosts(task, held=held)
    await _pass_on(task, names.LAUNCHER, await _create(task, _launcher(task, held=held)))


async def _list_hosts(task: Task, *, held: bool) -> None:
    """mpirun must start with a current list."""
    script = hosts.discovery_script(task.job, task.snapshot.hosts_to_discover(held=held))
    config_map = task.snapshot.stored(Part.CONFIG_MAP)
    if config_map and config_map.fields.get(hosts.DISCOVERY_SCRIPT) != digest(script):
        await task.patch(
            CONFIG_MAPS, config_map.name, config_map.uid, {"data": {hosts.DISCOVERY_SCRIPT: script}}
        )


async def vet_launcher(task: Task) -> None:
    """A dry run. Only a fault in the template counts, since quota may well be there later."""
    with _refusals(names.LAUNCHER):
        try:
            await task.kube.create(_launcher(task, held=False), dryRun="All")
        except ApiError as error:
            if error.status != 409 and _reason(error) != waiting.QUOTA_EXCEEDED:
                raise


def _launcher(task: Task, *, held: bool) -> Manifest:
    job, snapshot = task.job, task.snapshot
    present = len(snapshot.intact_crew)
    hasty = endings.may_meet_stale_address(job.status, snapshot.now)
    return templates.launcher(
        job, job.status.attempt, snapshot.overheads, held=held, workers_present=present, hasty=hasty
    )


async def _create(task: Task, pod: Manifest) -> list[str]:
    """Return the API server's warnings."""
    with _refusals(pod["metadata"]["labels"][names.ROLE_LABEL]):
        if reply := await task.create(pod):
            return reply.warnings
    # An earlier try made it, or someone has taken off the labels by which our cache finds it.
    if live := await task.fetch_own(pod):
        labels = {
            name: value for name, value in pod["metadata"]["labels"].items() if name in names.TRACKING_LABELS
        }
        await task.patch(
            PODS, pod["metadata"]["name"], live["metadata"]["uid"], {"metadata": {"labels": labels}}
        )
    return []


@contextlib.contextmanager
def _refusals(role: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if not error.is_refusal:
            raise
        raise RefusedError(_reason(error), f"{role} pod created failed: {error}") from error


def _reason(error: ApiError) -> str:
    if error.status in (400, 422):
        return waiting.POD_INVALID
    return waiting.QUOTA_EXCEEDED if "exceeded quota" in str(error) else waiting.POD_REFUSED


async def _pass_on(task: Task, role: str, warnings: list[str]) -> None:
    if warnings:
        message = f"The API server warns of the {role} template: {'; '.join(warnings)}"
        await record(task.kube, task.job, Event("TemplateWarning", message, warning=True))


async def open_gate(task: Task) -> None:
    config_map, launcher = task.snapshot.stored(Part.CONFIG_MAP), task.snapshot.launcher
    if config_map and launcher:
        key = names.gate_key(task.job.status.attempt)
        if key not in config_map.fields:
            spent = dict.fromkeys(old for old in config_map.fields if old.startswith(names.GATE_KEY_PREFIX))
            await task.patch(CONFIG_MAPS, config_map.name, config_map.uid, {"data": {**spent, key: "open"}})
        await refresh_mounts(task, launcher)


async def refresh_mounts(task: Task, launcher: Pod) -> None:
    """A change to the pod makes its kubelet read the ConfigMap now, rather than within a minute."""
    annotations = {names.REFRESHED_ANNOTATION: datetime.now(UTC).isoformat()}
    await task.patch(PODS, launcher.name, launcher.uid, {"metadata": {"annotations": annotations}})


async def adopt_batch_job(task: Task) -> None:
    """Its time to live could otherwise remove it before we have read its verdict."""
    if batch := task.snapshot.batch_launcher:
        await task.patch(BATCH_JOBS, batch.name, batch.uid, {"metadata": {"finalizers": [names.FINALIZER]}})
