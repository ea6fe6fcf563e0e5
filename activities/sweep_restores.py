"""Gives a sweep's trials and TensorBoard their owner back after a restore. Trials adopt their own claims."""

from activities.restores import live_uid
from mpiflow.job import names, restores
from mpiflow.job.model import Manifest
from mpiflow.job.tuning import tensorboard
from mpiflow.job.tuning.ledger import Ledger
from mpiflow.job.tuning.sweep import MPISweep
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import CLAIMS, MPIJOBS, MPISWEEPS, Resource


async def reclaim(kube: Kube, ledger: Ledger) -> None:
    """It asks nothing unless the cache shows an orphaned trial, and so those go last."""
    sweep, orphans = ledger.sweep, ledger.orphans
    if not orphans or await live_uid(kube, MPISWEEPS, (sweep.namespace, sweep.name)) != sweep.uid:
        return
    await reclaim_tensorboard(kube, sweep)
    for job in orphans:
        live = await kube.get(MPIJOBS, job.namespace, job.name)
        if live and live["metadata"]["uid"] == job.uid and not live["metadata"].get("ownerReferences"):
            await _adopt(kube, sweep, MPIJOBS, live)


async def reclaim_tensorboard(kube: Kube, sweep: MPISweep) -> None:
    """Its claim. The Deployment serves without an owner, and we may change no Deployment."""
    live = await kube.get(CLAIMS, sweep.namespace, tensorboard.name(sweep))
    if live and tensorboard.is_orphan(sweep, live["metadata"]):
        await _adopt(kube, sweep, CLAIMS, live)


async def _adopt(kube: Kube, sweep: MPISweep, resource: Resource, live: Manifest) -> None:
    name = live["metadata"]["name"]
    metadata = sweep.child_metadata(name) | {"annotations": {names.SWEEP_UID_ANNOTATION: sweep.uid}}
    with ignoring(404):  # A conflict is retried, since nothing watches the TensorBoard.
        await kube.patch(resource.path(sweep.namespace, name), restores.adoption(live, metadata))
