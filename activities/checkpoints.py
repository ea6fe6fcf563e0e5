"""Creates a job's checkpoint claim, says why it does not bind, and lets it outlive the job."""

from activities.task import RefusedError, Task
from mpiflow.job import checkpoints
from mpiflow.job.model import Manifest
from mpiflow.job.parts import Part, Stored
from mpiflow.job.steps import StepResult
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import CLAIMS, EVENTS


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
    elif claim.deleting:
        raise RefusedError(checkpoints.UNBOUND, f"waiting for the unbound claim {claim.name} to be deleted")
    else:
        # A claim's spec cannot be edited. This one is unbound, and so empty, unless its version has moved.
        unchanged = {"uid": claim.uid, "resourceVersion": live["metadata"]["resourceVersion"]}
        path = CLAIMS.path(task.job.namespace, claim.name)
        if reply := await task.kube.delete(path, claim.uid, preconditions=unchanged):
            task.wrote(CLAIMS, reply.version)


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
    claim = await task.kube.get(CLAIMS, task.job.namespace, task.job.name)
    if claim is None:
        return StepResult()
    events = []
    with ignoring(403):
        about_it = f"involvedObject.uid={claim['metadata']['uid']}"
        events = await task.kube.items(EVENTS, task.job.namespace, fieldSelector=about_it)
    return StepResult(finding=checkpoints.why_unbound(claim, events))
