"""Orders that are stored but not carried out, and why, as far as a namespace's user can tell."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import TypeVar

from mpiflow.client.job import Job
from mpiflow.client.sweeps import Sweep
from mpiflow.job import events, names, orders
from mpiflow.job.model import Manifest, clip
from mpiflow.job.tuning.status import SweepState
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import KubeError
from mpiflow.kube.resources import EVENTS, MPIJOBS, MPISWEEPS

Subject = TypeVar("Subject", Job, Sweep)

_PATIENCE_SECONDS = 5
_FIRST_PAUSE_SECONDS = 0.03
_LONGEST_PAUSE_SECONDS = 0.5
_NO_OPERATOR = (
    "No operator has acted on it: none is running, or it is far behind. Pods run on, and the request takes "
    "effect when an operator gets to it. `mpiflow doctor` checks the installation."
)


def requests(subject: Job | Sweep) -> list[str]:
    """What the object asks for that its status does not show yet."""
    if subject.status.finished:
        return []
    if isinstance(subject, Job):
        return list(_requests_to_job(subject)) if subject.resolved.is_ours else []
    stopping = subject.state is SweepState.STOPPING
    return ["stop"] if subject.manifest["spec"].get("stopped") and not stopping else []


def _requests_to_job(job: Job) -> Iterator[str]:
    asked, status = job.resolved, job.status
    if asked.cancellation:
        yield "cancel"
    if clip(asked.annotations.get(names.RESTART_ANNOTATION, ""), 200) not in ("", status.restart_token):
        yield "restart"
    if asked.generation in (1, status.observed_generation):
        return
    suspend = bool(asked.spec.run_policy.suspend)
    toggled = suspend != status.holds("Suspended")
    scaled = status.ready_workers.partition("/")[2] not in ("", str(asked.worker_count))
    if toggled:
        yield "suspend" if suspend else "resume"
    if scaled:
        yield f"scale to {asked.worker_count}"
    run_by_upstream = status.conditions and not status.observed_generation
    if not (toggled or scaled or run_by_upstream):
        yield "a change to the spec"


def why(subject: Job | Sweep, its_events: Iterable[Manifest]) -> str:
    return outage(subject, its_events) or _NO_OPERATOR


def outage(subject: Job | Sweep, its_events: Iterable[Manifest]) -> str:
    """What the operator has said of Temporal, unless the object has changed since."""
    version = subject.manifest["metadata"]["resourceVersion"]
    current = (each for each in its_events if each["involvedObject"].get("resourceVersion") == version)
    return next(
        (each["message"] for each in current if each.get("reason") == orders.TEMPORAL_UNAVAILABLE), ""
    )


async def wait(kube: Kube, subject: Subject) -> tuple[Subject, str]:
    """Give the operator a moment to take an order up. Return the object, and why it has not, if so."""
    resource = MPIJOBS if isinstance(subject, Job) else MPISWEEPS
    give_up, pause = time.monotonic() + _PATIENCE_SECONDS, _FIRST_PAUSE_SECONDS
    while requests(subject):
        if pause == _LONGEST_PAUSE_SECONDS and (reason := outage(subject, await _outages(kube, subject))):
            return subject, reason
        if time.monotonic() > give_up:
            await _leave_event(kube, subject)
            return subject, _NO_OPERATOR
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
        with contextlib.suppress(KubeError):  # The order is stored, so this is no failure of it.
            manifest = await kube.get(resource, subject.namespace, subject.name)
            if manifest is None or manifest["metadata"]["uid"] != subject.uid:
                break
            subject = type(subject)(manifest)
    return subject, ""


async def _outages(kube: Kube, subject: Job | Sweep) -> list[Manifest]:
    selector = f"involvedObject.uid={subject.uid},reason={orders.TEMPORAL_UNAVAILABLE}"
    with contextlib.suppress(KubeError):
        return await kube.items(EVENTS, subject.namespace, fieldSelector=selector)
    return []


async def _leave_event(kube: Kube, subject: Job | Sweep) -> None:
    """For `kubectl describe`, if the user may. With no operator, nobody else can."""
    message = f"Requested: {', '.join(requests(subject))}. {_NO_OPERATOR}"
    version = subject.manifest["metadata"]["resourceVersion"]
    event = events.Event("OrderPending", message, warning=True, occasion=version)
    manifest = event.to_manifest(events.ObjectVersion.of(subject.manifest), datetime.now(UTC))
    with contextlib.suppress(KubeError):
        await kube.create(manifest | {"source": {"component": "mpiflow"}, "reportingComponent": "mpiflow"})
