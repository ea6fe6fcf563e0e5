"""Tells users, who may see neither our log nor Temporal, that their job cannot be attended to."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from temporalio.service import RPCError

from activities.orders import resource_of
from activities.task import record
from mpiflow.job import events, orders
from mpiflow.kube.cache import Key
from mpiflow.kube.errors import KubeError
from worker.subjects import Subjects
from worker.temporal import NO_ANSWER, Temporal

_CHECK_SECONDS = 1
_REPEAT_SECONDS = 1800  # Events expire after an hour.


@dataclass
class _WakeUp:
    since: float
    error: RPCError | None = None
    reported: object = None


class OutageReporter:
    def __init__(self, subjects: Subjects[Any, Any], temporal: Temporal) -> None:
        self._subjects, self._temporal = subjects, temporal
        self._undelivered: dict[Key, _WakeUp] = {}

    @contextlib.contextmanager
    def waking(self, key: Key) -> Iterator[None]:
        wake_up = self._undelivered.setdefault(key, _WakeUp(time.monotonic()))
        try:
            yield
        except RPCError as error:
            wake_up.error = error
            raise
        del self._undelivered[key]

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            before = time.monotonic() - _CHECK_SECONDS
            if late := [key for key, wake_up in self._undelivered.items() if wake_up.since < before]:
                # The SDK retries a call for many seconds before it fails, and a late call may just be queued.
                outage = await self._temporal.outage()
                for key in late:
                    if (wake_up := self._undelivered.get(key)) and (error := outage or wake_up.error):
                        with contextlib.suppress(KubeError):
                            await self._report(key, wake_up, error)

    async def _report(self, key: Key, wake_up: _WakeUp, error: RPCError) -> None:
        """Once for each version of the object, so that each order gets its answer."""
        resource = resource_of(self._subjects.workflow_type)
        if (subject := self._subjects.cluster.caches[resource.key].get(key)) is None:
            return
        occasion = [subject.version, time.time() // _REPEAT_SECONDS]
        if occasion == wake_up.reported:
            return
        # The error's text may hold addresses, which are not for every tenant.
        why = "no answer" if error.status in NO_ANSWER else error.status.name
        message = (
            f"The operator cannot use Temporal ({why}), so nothing happens to this "
            f"{resource.kind} for now. Its pods run on, and changes take effect when Temporal is back."
        )
        metadata = {
            "namespace": key[0],
            "name": key[1],
            "uid": subject.uid,
            "resourceVersion": subject.version,
        }
        about = events.ObjectVersion.of(
            {"apiVersion": resource.api, "kind": resource.kind, "metadata": metadata}
        )
        event = events.Event(orders.TEMPORAL_UNAVAILABLE, message, warning=True, occasion=occasion)
        await record(self._subjects.cluster.kube, about, event)
        wake_up.reported = occasion
