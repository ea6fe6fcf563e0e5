"""Writes the orders that signals carry to the MPIJob or MPISweep, in order and once each.

The position of the last signal goes into the same write as the orders, so no crash can part them.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from pydantic import ValidationError
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from activities import signal_log
from activities.task import record, retried
from activities.view import ClusterView
from mpiflow.job import events, names, orders
from mpiflow.job.model import Manifest, clip
from mpiflow.job.orders import OrdersApplied, Position, Signal
from mpiflow.job.steps import JobRef, Lookup, Versions
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import MPIJOBS, MPISWEEPS, Resource

_BATCH_SECONDS = 1  # The rest of a flood waits while the job is followed.
_MOST_COMPLAINTS = 20  # Events for one batch.
_MOST_RUNS_TO_READ = 2  # Past this the position is stored even with no order, to shorten the next search.


@dataclass
class _Batch:
    """Signals merged into one write."""

    patch: Manifest = field(default_factory=dict)
    size: int = 0
    complaints: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class OrderActivities:
    view: ClusterView

    def all(self) -> list[Callable[..., Any]]:
        return [self.apply]

    @activity.defn(name=orders.APPLY)
    async def apply(self, ref: JobRef) -> OrdersApplied:
        resource = resource_of(activity.info().workflow_type)
        with retried(ref), _retried_without_temporal():
            manifest = await self.view.kube.get(resource, ref.namespace, ref.name)
            metadata = manifest["metadata"] if manifest else {}
            if not manifest or metadata["uid"] != ref.uid or "deletionTimestamp" in metadata:
                return OrdersApplied(news=Lookup(job=ref.but(uid=metadata.get("uid", ""))))
            return await self._apply(resource, ref, manifest)

    async def _apply(self, resource: Resource, ref: JobRef, manifest: Manifest) -> OrdersApplied:
        metadata = manifest["metadata"]
        stored = Position.parse(metadata.get("annotations", {}).get(orders.POSITION_ANNOTATION))
        created = datetime.fromisoformat(metadata["creationTimestamp"]) + timedelta(
            seconds=1
        )  # Rounded down.
        workflow_id = str(activity.info().workflow_id)
        backlog = await signal_log.backlog(activity.client(), workflow_id, ref.uid, created, stored)
        signals, version = backlog.signals, int(metadata["resourceVersion"])

        async def store(batch: _Batch) -> OrdersApplied:
            more = batch.size < len(signals)
            position = signals[batch.size - 1].position if more else backlog.position
            complaints = await self._complain(manifest, batch.complaints)
            written = version
            if signals or backlog.runs_read > _MOST_RUNS_TO_READ:
                written = await self._write(resource, manifest, batch.patch, position)
            news = Lookup(job=ref, versions=_versions(backlog.wake_up) | {resource.key: written})
            return OrdersApplied(
                news=news, position=str(position), changed=bool(batch.patch), ignored=complaints, more=more
            )

        # The API server may refuse an order that we allow. Halving finds it, and spares the others.
        batch = await self._merge(manifest, signals)
        while True:
            try:
                return await store(batch)
            except ApiError as error:
                if not (error.is_refusal and batch.patch):
                    raise
                if batch.size > 1:
                    batch = await self._merge(manifest, signals[: batch.size // 2])
                else:
                    batch = _Batch(size=1, complaints=[f"{signals[0].name} changed nothing: {error}"])

    async def _merge(self, manifest: Manifest, signals: Sequence[Signal]) -> _Batch:
        """Each order is judged as if those before it had been written."""
        batch, until = _Batch(), time.monotonic() + _BATCH_SECONDS
        for signal in signals:
            try:
                patch = orders.patch_for_signal(_merged(manifest, batch.patch), signal, self.view.options)
                batch.patch = _merged(batch.patch, patch)
            except orders.OrderRefusedError as error:
                batch.complaints.append(str(error))
            batch.size += 1
            if time.monotonic() > until:
                break
            await asyncio.sleep(0)
        return batch

    async def _complain(self, manifest: Manifest, complaints: Sequence[str]) -> tuple[str, ...]:
        latest = list(dict.fromkeys(clip(text, 300) for text in reversed(complaints)))[:_MOST_COMPLAINTS]
        subject = events.ObjectVersion.of(manifest)
        warnings = (events.Event("SignalIgnored", text, warning=True) for text in latest)
        await asyncio.gather(*(record(self.view.kube, subject, warning) for warning in warnings))
        return tuple(reversed(latest))

    async def _write(
        self, resource: Resource, manifest: Manifest, patch: Manifest, position: Position
    ) -> int:
        metadata = manifest["metadata"]
        mark = {
            "resourceVersion": metadata["resourceVersion"],
            "annotations": {orders.POSITION_ANNOTATION: str(position)},
        }
        path = resource.path(metadata["namespace"], metadata["name"])
        return (await self.view.kube.patch(path, _merged(patch, {"metadata": mark}))).version


def resource_of(workflow_type: str | None) -> Resource:
    return MPISWEEPS if workflow_type == names.SWEEP_KIND else MPIJOBS


def _merged(base: Manifest, patch: Manifest) -> Manifest:
    return base | {
        name: _merged(base[name], value) if isinstance(base.get(name), dict) else value
        for name, value in patch.items()
    }


def _versions(wake_up: object) -> Versions:
    """The watcher does not repeat a wake-up that went to a run which was then replaced."""
    try:
        return Lookup.model_validate(wake_up).versions
    except ValidationError:
        return {}


@contextlib.contextmanager
def _retried_without_temporal() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        message = clip(f"cannot read the workflow's history: {error}")
        raise ApplicationError(message, category=ApplicationErrorCategory.BENIGN) from None
