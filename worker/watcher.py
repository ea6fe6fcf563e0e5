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
from mpiflow.job.steps import JobRef, Lookup
from mpiflow.kube.cache import EVERYTHING, Key
from mpiflow.kube.errors import KubeError
from worker.subjects import Subjects
from worker.temporal import Temporal

_log = structlog.get_logger()

# Progress is published if it lasts this long, and ever more rarely while it keeps coming.
_FIRST_PROGRESS_SECONDS = 2.0
_SLOWEST_PROGRESS_SECONDS = 20.0
# Sizing up a job takes time in proportion to its pods, so large jobs are looked at less often.
_PAUSE_PER_POD_SECONDS = 0.0005
_AUDIT_SECONDS = 5
# Counting is cheap, but misses a lost workflow for as long as a stray one makes up the number.
_AUDITS_PER_LISTING = 12
_RETRY_SECONDS = 1
_CALLS_AT_ONCE = 32


class Need(Enum):
    NOTHING = auto()
    SOON = auto()
    NOW = auto()


class Watcher(Generic[Observed, Decided]):
    """Runs on the replica that holds the Lease. Two at once would only wake workflows twice."""

    def __init__(
        self, subjects: Subjects[Observed, Decided], temporal: Temporal, on_audit: Callable[[bool], None]
    ) -> None:
        self._subjects, self._temporal, self._on_audit = subjects, temporal, on_audit
        self._view, self._attention = subjects.cluster, subjects.attention
        self._tasks = asyncio.TaskGroup()
        self._changed: dict[Key, asyncio.Event] = {}  # For each job that is being tended.
        self._unfinished: set[Key] = set()  # These should have a workflow.
        self._running: set[Key] = set()  # These do, as far as we know.
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def run(self, on_adopted: Callable[[], None]) -> None:
        self._attention.seen.clear()  # Other replicas may have run these workflows meanwhile.
        async with self._tasks:
            self._subjects.listeners.append(self._notice)
            try:
                self._notice(EVERYTHING)
                await asyncio.sleep(0)  # Every job is sized up once before the first audit.
                for number in itertools.count():
                    await self._audit(adopting=number == 0, thorough=number % _AUDITS_PER_LISTING == 0)
                    on_adopted()
                    await asyncio.sleep(_AUDIT_SECONDS)
            finally:
                self._subjects.listeners.remove(self._notice)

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
        patience, progress_due = _FIRST_PROGRESS_SECONDS, None
        while True:
            await self._attention.lull(key)
            changed.clear()
            try:
                await self._subjects.tidy(key)
                need, sighting = self._size_up(key)
                if need is Need.SOON:
                    progress_due = progress_due or time.monotonic() + patience
                    # In a rush, other jobs' starts and verdicts go first.
                    due = progress_due + _SLOWEST_PROGRESS_SECONDS * self._attention.is_swamped
                    if time.monotonic() < due:
                        await self._wait_for_change(key, changed, min(due - time.monotonic(), patience))
                        continue
                patience = min(patience * 2, _SLOWEST_PROGRESS_SECONDS) if need is Need.SOON else patience
                progress_due = None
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

    async def _wait_for_change(self, key: Key, changed: asyncio.Event, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await changed.wait()
            await asyncio.sleep(len(self._view.pods.members(key)) * _PAUSE_PER_POD_SECONDS)
        return changed.is_set()

    def _size_up(self, key: Key) -> tuple[Need, tuple[Observed, Decided] | None]:
        """Ask the workflow's own policy whether it would do anything."""
        now = datetime.now(UTC)
        if (sighting := self._subjects.sight(key, now)) is None:
            had_workflow = key in self._unfinished or key in self._running
            self._attention.seen.pop(key, None)
            return Need.NOW if had_workflow else Need.NOTHING, None

        facts, plan = sighting
        seen_facts, seen_plan = self._attention.seen.get(key, (None, None))
        if plan.done:
            self._unfinished.discard(key)
            if seen_facts is None:
                self._running.discard(key)
            # A workflow that last saw work to do is still waiting for it.
            return Need.NOW if seen_facts else Need.NOTHING, None
        self._unfinished.add(key)

        known_alarm = seen_plan.alarm if seen_plan else None
        if known_alarm and known_alarm.time <= now:  # It rang, perhaps on another replica.
            known_alarm = None
        earlier_alarm = plan.alarm is not None and (known_alarm is None or plan.alarm < known_alarm)
        if facts != seen_facts and (plan.pressing or earlier_alarm):
            return Need.NOW, (facts, plan)
        has_news = plan.steps or plan.status != facts.status or plan.alarm not in (None, known_alarm)
        return Need.SOON if has_news else Need.NOTHING, (facts, plan)

    async def _wake(self, key: Key, sighting: tuple[Observed, Decided] | None) -> bool:
        """False means that we were wrong about whether the workflow runs, and should look again."""
        before = self._attention.seen.get(key)
        async with self._calls:
            if sighting is None:
                await self._temporal.wake(self._subjects, self._lookup(key))
                self._running.discard(key)
                self._unfinished.discard(key)
                self._attention.seen.pop(key, None)
                return True
            if key in self._running:
                if not await self._temporal.wake(self._subjects, self._lookup(key)):
                    self._running.discard(key)
                    return False
            elif not await self._temporal.start(self._subjects, self._lookup(key)):
                self._running.add(key)
                return False
        self._running.add(key)
        if self._attention.seen.get(key) is before:  # Unless the workflow has polled here meanwhile.
            self._attention.seen[key] = sighting
            self._attention.woken(key)
        return True

    def _lookup(self, key: Key) -> Lookup:
        uid = self._subjects.uid(key)
        return Lookup(job=JobRef(namespace=key[0], name=key[1], uid=uid), versions=self._view.versions)

    async def _audit(self, *, adopting: bool, thorough: bool) -> None:
        """Replace workflows that were terminated, failed or lost, and end those whose job is gone."""
        kind = self._subjects.workflow_type
        try:
            if thorough or await self._temporal.count_running(kind) != len(self._unfinished):
                await self._compare_workflows(adopting=adopting)
        except RPCError as error:
            _log.warning("Temporal is not answering", error=error.message)
            self._on_audit(False)
        else:
            self._on_audit(True)

    async def _compare_workflows(self, *, adopting: bool) -> None:
        running = await self._temporal.running_ids(self._subjects.workflow_type)
        expected = {self._subjects.workflow_id(key): key for key in self._unfinished}
        if expected and not running:
            await self._temporal.register()

        async def mend(workflow_id: str) -> None:
            namespace, _, name = workflow_id.removeprefix(self._subjects.id_prefix).partition("/")
            key = expected.get(workflow_id, (namespace, name))
            async with self._calls:
                # The list lags, and a job that is being tended needs no help.
                if key in self._changed and not adopting:
                    return
                if key not in self._unfinished:
                    await self._temporal.wake(self._subjects, self._lookup(key))
                elif await self._restart(key):
                    _log.info("started a workflow for a job that had none", job="/".join(key))

        await asyncio.gather(*map(mend, running ^ expected.keys()))

    async def _restart(self, key: Key) -> bool:
        if await self._temporal.start(self._subjects, self._lookup(key)):
            return True
        ended = await self._temporal.end_if_stranded(self._subjects.workflow_id(key))
        return ended and await self._temporal.start(self._subjects, self._lookup(key))
