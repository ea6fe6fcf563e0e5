"""Stores a job's status, with the Events that announce it."""

import asyncio
import contextlib

import structlog

from activities import lookups
from activities.task import key_of, record, store_status
from activities.view import ClusterView
from mpiflow.job import events, report
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.steps import Publication
from mpiflow.kube.cache import Key
from mpiflow.kube.errors import KubeError
from mpiflow.kube.resources import MPIJOBS

_log = structlog.get_logger()
_TRIES_FOR_WARNINGS = 4
_WARNING_SECONDS = 3


async def announce_and_store(view: ClusterView, job: MPIJob, publication: Publication) -> int:
    """Return the job's new version. An Event that a crash repeats is dropped as a duplicate."""
    announced = list(events.announce(job, publication.status))
    # A crash must not lose a warning, so those go first. The rest are not worth a delay.
    await asyncio.gather(*(_insist_on(view, job, event) for event in announced if event.warning))
    rest = (record(view.kube, job, event) for event in announced if not event.warning)
    version, _ = await asyncio.gather(_store(view, job, publication), asyncio.gather(*rest))
    return version


async def _insist_on(view: ClusterView, job: MPIJob, event: events.Event) -> None:
    """Events often have an etcd of their own, whose outage must not hold the job up."""
    for _ in range(_TRIES_FOR_WARNINGS):
        with contextlib.suppress(KubeError, TimeoutError):
            await asyncio.wait_for(record(view.kube, job, event), _WARNING_SECONDS)
            return
    _log.warning("could not record an Event", reason=event.reason)


async def _store(view: ClusterView, job: MPIJob, publication: Publication) -> int:
    key = key_of(publication.job)
    if reply := await store_status(view.kube, MPIJOBS, key, job.version, publication.status):
        if publication.status.state != job.status.state:
            _log.info(f"job is {publication.status.state}", message=publication.status.message)
        return reply.version
    live = await lookups.live_job(view, publication.job)
    return int(live.version) if live else 0


async def recount_kept_workers(view: ClusterView, key: Key) -> None:
    """Workers may outlive their job's workflow, and be deleted at any time afterwards."""
    job = view.jobs.get(key)
    if not (job and job.status.finished and job.status.workers) or (snapshot := view.snapshot(key)) is None:
        return
    kept = sum(pod.live for pod in snapshot.intact_crew)
    if kept < job.status.workers:
        status = report.with_kept_workers(job.status, kept, job.worker_count)
        await store_status(view.kube, MPIJOBS, key, job.version, status)
