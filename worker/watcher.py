"""Gives every job and sweep a workflow, and wakes it when it has something to do."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Generic

import structlog
from temporalio.service import RPCError

from activities.attention import Decided, Observed
from mpiflow.job import orders
from mpiflow.job.agenda import Alarm
from mpiflow.kube.cache import EVERYTHING, Key
from mpiflow.kube.errors import KubeError
from worker.outage import OutageReporter
from worker.roster import Roster
from worker.subjects import Subjects
from worker.temporal import Temporal

_log = structlog.get_logger()

# Progress is published if it lasts this long, and ever more rarely while it keeps coming.
_FIRST_PROGRESS_SECONDS = 2.0
_PROGRESS_PER_POD_SECONDS = 0.003
_SLOWEST_PROGRESS_SECONDS = 20.0
# Changes are merged for longer where sizing up costs more, and while other jobs need the time.
_PAUSE_PER_POD_SECONDS = 0.0005
_PAUSE_IN_A_RUSH_SECONDS = 0.25
_AUDIT_SECONDS = 5
# Counting is cheap, but misses a lost workflow for as long as a stray one makes up the number.
_AUDITS_PER_LISTING = 12
_RETRY_SECONDS = 1


class Need(Enum):
    NOTHING = auto()
    SOON = auto()
    NOW = auto()


class Watcher(Generic[Observed, Decided]):
    """Runs on the replica that holds the Lease. Two at once would only wake workflows twice."""

    def __init__(
        self, subjects: Subjects[Observed, Decided], temporal: Temporal, on_audit: Callable[[bool], None]
    ) -> None:
        self._subjects, self._attention, self._on_audit = subjects, subjects.attention, on_audit
        self._roster = Roster(subjects, temporal)
        self._outages = OutageReporter(subjects, temporal)
        self._tasks = asyncio.TaskGroup()
        self._changed: dict[Key, asyncio.Event] = {}  # For each job that is being tended.

    async def run(self, on_adopted: Callable[[], None]) -> None:
        self._attention.forget_all()  # Other replicas may have run these workflows meanwhile.
        async with self._tasks:
            self._subjects.listeners.append(self._notice)
            try:
                self._notice(EVERYTHING)
                await asyncio.sleep(0)  # Every job is sized up once before the first audit.
                self._tasks.create_task(self._take_over_outdated())
                self._tasks.create_task(self._outages.run())
                for number in itertools.count():
                    await self._audit(adopting=number == 0, thorough=number % _AUDITS_PER_LISTING == 0)
                    on_adopted()
                    await asyncio.sleep(_AUDIT_SECONDS)
            finally:
                self._subjects.listeners.remove(self._notice)

    async def _take_over_outdated(self) -> None:
        while True:
            with contextlib.suppress(RPCError):  # The audit reports it.
                return await self._roster.take_over_outdated()
            await asyncio.sleep(_AUDIT_SECONDS)

    async def _audit(self, *, adopting: bool, thorough: bool) -> None:
        try:
            if thorough or await self._roster.count_is_off():
                # Temporal's list lags, and a job that is being tended needs no help.
                await self._roster.mend(spared=() if adopting else self._changed)
        except RPCError as error:
            _log.warning("Temporal is not answering", error=error.message)
            self._on_audit(False)
        else:
            self._on_audit(True)

    def _notice(self, key: Key) -> None:
        if key == EVERYTHING:
            for each in self._subjects.everything():
                self._notice(each)
        elif changed := self._changed.get(key):
            changed.set()
        elif all(key):
            self._changed[key] = asyncio.Event()
            self._tasks.create_task(self._tend(key, self._changed[key]))

    async def _tend(self, key: Key, changed: asyncio.Event) -> None:
        """Follow one job for as long as it keeps changing."""
        structlog.contextvars.bind_contextvars(job="/".join(key))
        patience = _FIRST_PROGRESS_SECONDS
        while True:
            try:
                need, sighting = await self._lasting_need(key, changed, patience)
                if need is Need.SOON:
                    patience = min(patience * 2, _SLOWEST_PROGRESS_SECONDS)
                with self._outages.waking(key):
                    if need is not Need.NOTHING and not await self._wake(key, sighting):
                        continue
            except Exception as error:  # One job's trouble must not stop the watcher.
                expected = isinstance(error, RPCError | KubeError)
                _log.warning("cannot attend to the job; retrying", error=str(error), exc_info=not expected)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if not await self._wait_for_change(key, changed, patience):
                del self._changed[key]
                return

    async def _lasting_need(
        self, key: Key, changed: asyncio.Event, patience: float
    ) -> tuple[Need, tuple[Observed, Decided] | None]:
        """Size the job up, over and over while it has only news that can wait."""
        since = None
        while True:
            await self._attention.lull(key)
            changed.clear()
            await self._subjects.tidy(key)
            need, sighting = self._size_up(key)
            since = since or time.monotonic()
            left = since + self._progress_delay(key, patience) - time.monotonic()
            if need is not Need.SOON or sighting is None or left <= 0:
                return need, sighting
            # Most alarms are outdated within moments, so until we wake the workflow we keep the time.
            if alarm := self._new_alarm(key, sighting[1]):
                left = min(left, (alarm.time - datetime.now(UTC)).total_seconds())
            await self._wait_for_change(key, changed, min(left, _FIRST_PROGRESS_SECONDS))

    def _progress_delay(self, key: Key, patience: float) -> float:
        if self._attention.in_a_rush:  # Other jobs' starts and verdicts go first.
            return _SLOWEST_PROGRESS_SECONDS
        return min(patience + self._pods(key) * _PROGRESS_PER_POD_SECONDS, _SLOWEST_PROGRESS_SECONDS)

    async def _wait_for_change(self, key: Key, changed: asyncio.Event, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await changed.wait()
            rush = _PAUSE_IN_A_RUSH_SECONDS if self._attention.in_a_rush else 0
            await asyncio.sleep(self._pods(key) * _PAUSE_PER_POD_SECONDS + rush)
        return changed.is_set()

    def _pods(self, key: Key) -> int:
        return len(self._subjects.cluster.pods.members(key))

    def _size_up(self, key: Key) -> tuple[Need, tuple[Observed, Decided] | None]:
        """Ask the workflow's own policy whether it would do anything."""
        roster = self._roster
        if (sighting := self._subjects.sight(key, datetime.now(UTC))) is None:
            self._attention.forget(key)
            return Need.NOW if key in roster.unfinished or key in roster.running else Need.NOTHING, None

        facts, plan = sighting
        seen = self._attention.seen.get(key)
        if plan.done:
            roster.unfinished.discard(key)
            if seen is None:
                roster.running.discard(key)
            # A workflow that last saw work to do is still waiting for it.
            return Need.NOW if seen else Need.NOTHING, None
        roster.unfinished.add(key)

        urgent = plan.pressing or orders.needs_acknowledging(facts.status, plan.status)
        if urgent and not (seen and seen.acting_on == facts):
            return Need.NOW, sighting
        has_news = plan.steps or plan.status != facts.status or self._new_alarm(key, plan)
        return Need.SOON if has_news else Need.NOTHING, sighting

    def _new_alarm(self, key: Key, plan: Decided) -> Alarm | None:
        """An earlier alarm is no cover for a later one: on another replica, it may have been dropped."""
        seen = self._attention.seen.get(key)
        return None if seen and seen.alarm == plan.alarm else plan.alarm

    async def _wake(self, key: Key, sighting: tuple[Observed, Decided] | None) -> bool:
        """False means that we were wrong about the job or its workflow, and should look again."""
        if sighting is None:
            await self._roster.dismiss(key)
            self._attention.forget(key)
            return True
        before = self._attention.seen.get(key)
        woken = await (self._roster.signal(key) if key in self._roster.running else self._start(key))
        if woken and self._attention.seen.get(key) is before:  # Unless it has polled here meanwhile.
            self._attention.woken(key, *sighting)
        return woken

    async def _start(self, key: Key) -> bool:
        await self._attention.admit(key)
        if self._subjects.uid(key) and await self._roster.start(key):
            return True
        self._attention.release(key)
        return False
