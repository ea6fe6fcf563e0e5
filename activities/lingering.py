"""Waits a moment for new pods. If they come up in it, that saves a signal, a workflow task and a timer."""

import asyncio
import contextlib

from activities import lookups
from activities.task import key_of
from activities.view import ClusterView
from mpiflow.job import names, observe, policy
from mpiflow.job.snapshot import Snapshot
from mpiflow.job.steps import Action, JobRef

AFTER = (Action.CREATE_WORKERS, Action.CREATE_LAUNCHER)

_SECONDS = 1  # Users' signals wait for this long too.
_MOST_PODS = 32


async def linger(view: ClusterView, ref: JobRef) -> None:
    first = lookups.cached_snapshot(view, ref)
    if not (first and is_worth_it(first)):
        return
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS):
            snapshot: Snapshot | None = first
            while snapshot and snapshot.job.version == first.job.version and is_coming_up(snapshot):
                await view.next_change(key_of(ref))
                snapshot = lookups.cached_snapshot(view, ref)


def is_worth_it(snapshot: Snapshot) -> bool:
    """Only for a small job that can do nothing else until all of its pods are up."""
    job, attempt = snapshot.job, snapshot.job.status.open_attempt
    if not attempt or attempt.running_time or job.scheduling.min_available is not None:
        return False
    is_small = len(snapshot.pods) <= _MOST_PODS
    return is_small and not policy.decide(observe.observe(snapshot), {}, snapshot.now).pressing


def is_coming_up(snapshot: Snapshot) -> bool:
    """Whether some pod is on its way, and none has news for the workflow."""
    pods = [pod for pod in (*snapshot.crew, snapshot.launcher) if pod]
    if snapshot.missing_indexes or any(pod.trouble or pod.exit or pod.stop for pod in pods):
        return False
    return not all(pod.started if pod.role == names.LAUNCHER else snapshot.is_published(pod) for pod in pods)
