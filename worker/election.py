"""Leases: ours picks the replica that watches, and mpi-operator's keeps the two operators apart."""

import asyncio
import contextlib
import socket
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from mpiflow.kube import leases
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError, KubeError, ignoring
from mpiflow.kube.resources import LEASES, Object
from worker.errors import FatalError

_log = structlog.get_logger()

_DURATION_SECONDS = 10
_UPSTREAM_DURATION_SECONDS = 15
_RENEW_SECONDS = 2
_STANDBY_SECONDS = 1


@dataclass(frozen=True)
class Lease:
    kube: Kube
    namespace: str
    name: str

    async def read(self) -> Object | None:
        return await self.kube.get(LEASES, self.namespace, self.name)

    async def write(self, stored: Object | None, holder: str, duration: int, problem: str = "") -> bool:
        """False means that someone else wrote first."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = dict(stored.get("spec", {})) if stored else {}
        if spec.get("holderIdentity") != holder:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {"holderIdentity": holder, "leaseDurationSeconds": duration, "renewTime": now}
        metadata: Object = stored["metadata"] if stored else {"namespace": self.namespace, "name": self.name}
        annotations = metadata.get("annotations", {}) | {leases.PROBLEM_ANNOTATION: problem}
        if not problem:
            del annotations[leases.PROBLEM_ANNOTATION]
        metadata = metadata | {"annotations": annotations}
        with ignoring(409):
            if stored:
                await self.kube.replace(stored | {"metadata": metadata, "spec": spec})
            else:
                await self.kube.create(
                    {"apiVersion": LEASES.api, "kind": LEASES.kind, "metadata": metadata, "spec": spec}
                )
            return True
        return False


class Election:
    def __init__(self, own: Lease, upstream: Lease | None, problem: Callable[[], str]) -> None:
        self.identity = f"{leases.OURS}{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self.leading = False
        self._own, self._upstream, self._problem = own, upstream, problem

    async def wait_for_upstream(self) -> None:
        """Return once mpi-operator has stopped, and we hold its Lease so that it cannot start again."""
        announced = False
        while holder := await self._upstream_holder(take=True):
            if not announced:
                _log.warning("waiting for mpi-operator to stop; scale its Deployment to 0", holder=holder)
                announced = True
            await asyncio.sleep(_STANDBY_SECONDS)

    async def _upstream_holder(self, *, take: bool) -> str:
        if self._upstream is None:
            return ""
        try:
            stored = await self._upstream.read()
            if (holder := leases.holder(stored)) and not holder.startswith(leases.OURS):
                return holder
            if (
                stored
                and take
                and not await self._upstream.write(stored, self.identity, _UPSTREAM_DURATION_SECONDS)
            ):
                return await self._upstream_holder(take=False)
        except ApiError as error:
            if error.status != 403:
                raise
            _log.warning("cannot use mpi-operator's Lease; make sure that it does not run", error=str(error))
            self._upstream = None
        return ""

    async def try_to_lead(self) -> bool:
        stored = await self._own.read()
        free = leases.holder(stored) in ("", self.identity)
        self.leading = free and await self._own.write(
            stored, self.identity, _DURATION_SECONDS, self._problem()
        )
        return self.leading

    async def run(self, lead: Callable[[], Coroutine[None, None, None]]) -> None:
        """Run `lead` whenever we hold the Lease. Through an outage the leader stays the leader."""
        while True:
            while not self.leading:
                await self._renew(after=_STANDBY_SECONDS)
            _log.info("leading", identity=self.identity)
            async with asyncio.TaskGroup() as term:
                duty = term.create_task(lead())
                while self.leading:
                    await self._renew(after=_RENEW_SECONDS)
                duty.cancel()
            _log.warning("another replica has taken the Lease")

    async def _renew(self, after: float) -> None:
        await asyncio.sleep(after)
        try:
            if holder := await self._upstream_holder(take=self.leading):
                raise FatalError(
                    f"mpi-operator ({holder}) has started; stop it, since both would run every job"
                )
            await self.try_to_lead()
        except KubeError as error:
            _log.warning("cannot reach the Lease", error=str(error))

    async def resign(self) -> None:
        """mpi-operator's Lease is left to expire, so that it cannot slip in during a rolling restart."""
        self.leading = False
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_RENEW_SECONDS):
                if leases.holder(stored := await self._own.read()) == self.identity:
                    await self._own.write(stored, "", _DURATION_SECONDS)
