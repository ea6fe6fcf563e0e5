"""Creates a job's checkpoint claim, says why it does not bind, and lets it outlive the job."""

from activities.task import RefusedError, Task, record
from mpiflow.job import checkpoints
from mpiflow.job.events import Event
from mpiflow.job.model import Manifest
from mpiflow.job.parts import Part, Stored, controller_uid
from mpiflow.job.steps import StepResult
from mpiflow.job.tuning import fallback
from mpiflow.kube.client import Kube, Reply
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import CLAIMS, EVENTS, MPIJOBS


async def ensure(task: Task) -> None:
    wanted = task.snapshot.wanted_parts[Part.CLAIM]
    if not task.snapshot.stored(Part.CLAIM) and await task.create(wanted):
        return
    await _adopt_spared(task, wanted)
    live = await task.fetch_own(wanted)
    if live is None:
        await task.create(wanted)
    elif not (claim := Stored.read(live)).drift_from(wanted):  # It has lost our labels.
        await task.patch(
            CLAIMS, claim.name, claim.uid, {"metadata": {"labels": wanted["metadata"]["labels"]}}
        )
    elif checkpoints.may_hold_data(live):  # It stands for the new spec, as a bound one would.
        await task.patch(
            CLAIMS, claim.name, claim.uid, {"metadata": {"annotations": wanted["metadata"]["annotations"]}}
        )
    elif claim.deleting:
        raise RefusedError(checkpoints.UNBOUND, f"waiting for the unbound claim {claim.name} to be deleted")
    elif reply := await delete_empty(task.kube, live):  # A claim's spec cannot be edited.
        task.wrote(CLAIMS, reply.version)


async def delete_empty(kube: Kube, claim: Manifest) -> Reply | None:
    """It was empty when it was read, and still is unless its version has moved."""
    metadata = claim["metadata"]
    unchanged = {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}
    path = CLAIMS.path(metadata["namespace"], metadata["name"])
    return await kube.delete(path, metadata["uid"], preconditions=unchanged)


async def _adopt_spared(task: Task, wanted: Manifest) -> None:
    """A job goes on from the claim that an earlier job of its name left behind."""
    live = await task.kube.get(CLAIMS, task.job.namespace, task.job.name)
    if live and checkpoints.may_adopt(live, task.job.uid):
        ownership = {field: wanted["metadata"][field] for field in ("labels", "ownerReferences")}
        await task.patch(CLAIMS, task.job.name, live["metadata"]["uid"], {"metadata": ownership})


async def spare(task: Task) -> None:
    """Asks the API server, since the garbage collector would take a claim that our cache has missed."""
    live = await task.kube.get(CLAIMS, task.job.namespace, task.job.name)
    if patch := checkpoints.sparing(live, task.job.uid):
        await task.patch(CLAIMS, task.job.name, patch["metadata"]["uid"], patch)


async def read_warning(task: Task) -> StepResult:
    """Say why the pods wait for storage, unless the job is a trial that can make do with less."""
    trial = task.job.spec.trial
    if trial and trial.log_claim:
        logs, events = await _claim_with_events(task, trial.log_claim)
        if logs and checkpoints.cannot_be_shared(logs, events):
            setting = "the sweep's spec.tensorboard"
            return StepResult(finding=checkpoints.why_unbound(logs, events, "TensorBoard", setting))
    claim, events = await _claim_with_events(task, task.job.name)
    if claim is None:
        return StepResult()
    choice = fallback.choose(task.job, has_class=bool(claim["spec"].get("storageClassName")))
    if choice and checkpoints.cannot_be_shared(claim, events):
        await _fall_back(task, choice, claim)
        return StepResult()
    return StepResult(finding=checkpoints.why_unbound(claim, events))


async def _claim_with_events(task: Task, name: str) -> tuple[Manifest | None, list[Manifest]]:
    claim, events = await task.kube.get(CLAIMS, task.job.namespace, name), []
    if claim and not claim["spec"].get("volumeName"):
        with ignoring(403):
            about_it = f"involvedObject.uid={claim['metadata']['uid']}"
            events = await task.kube.items(EVENTS, task.job.namespace, fieldSelector=about_it)
    return claim, events


async def _fall_back(task: Task, choice: fallback.Fallback, claim: Manifest) -> None:
    await record(task.kube, task.job, Event(fallback.REASON, choice.message, warning=True))
    with ignoring(404, 409):  # The job has changed, and is looked at again.
        task.wrote(MPIJOBS, (await task.kube.patch(MPIJOBS.path(*task.key), choice.patch(task.job))).version)
        if choice.checkpoint is None and controller_uid(claim["metadata"]) == task.job.uid:
            await delete_empty(task.kube, claim)
