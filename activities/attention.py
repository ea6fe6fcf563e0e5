"""What each job's workflow has seen, so that the watcher does not wake it for its own doing."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from mpiflow.job.agenda import Alarm
from mpiflow.job.facts import Facts
from mpiflow.job.policy import Plan
from mpiflow.job.steps import Notes
from mpiflow.job.tuning.policy import SweepFacts, SweepPlan
from mpiflow.kube.cache import Key

Observed = TypeVar("Observed", bound=Facts | SweepFacts)
Decided = TypeVar("Decided", bound=Plan | SweepPlan)

# A workflow with work in hand goes from one activity to the next well within this.
_GAP_SECONDS = 1
_GAP_SECONDS_IN_A_RUSH = 5
_MANY_AT_WORK = 8  # Past this it is a rush.
_MOST_AT_WORK = 16  # At this, new workflows wait their turn.
_LONGEST_TURN_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Seen(Generic[Observed]):
    alarm: Alarm | None
    acting_on: Observed | None  # Facts are large, so those of a resting job are not kept.


@dataclass
class _Work:
    steps_running: int = 0
    over: asyncio.Event = field(default_factory=asyncio.Event)
    expiry: asyncio.TimerHandle | None = None


class Attention(Generic[Observed, Decided]):
    """Only an economy: a workflow on another replica is not seen here, and is woken more often."""

    def __init__(self) -> None:
        self.seen: dict[Key, Seen[Observed]] = {}
        # A copy of the workflow's notes, without which a step that it has just taken would seem due.
        self.notes: dict[Key, Notes] = {}
        self._work: dict[Key, _Work] = {}
        self._elsewhere: set[Key] = set()  # These were expected here, and did not come.
        self._entrance = asyncio.Lock()
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()  # By namespace.
        self._room = asyncio.Event()

    def polled(self, key: Key, facts: Observed, plan: Decided) -> None:
        if plan.done:
            self.forget(key)
        else:
            self._remember(key, facts, plan)
            self._elsewhere.discard(key)
        if plan.pressing:
            self._expect_more(key)
        else:
            self.release(key)

    def found_gone(self, key: Key) -> None:
        self.forget(key)
        self.release(key)

    def forget_all(self) -> None:
        for key in list(self.seen):
            self.forget(key)

    def forget(self, key: Key) -> None:
        self.seen.pop(key, None)
        self.notes.pop(key, None)
        self._elsewhere.discard(key)

    @contextlib.contextmanager
    def acting(self, key: Key) -> Iterator[None]:
        work = self._work.setdefault(key, _Work())
        work.steps_running += 1
        try:
            yield
        finally:
            work.steps_running -= 1
            self._expect_more(key)

    async def admit(self, key: Key) -> None:
        """In a burst, new workflows take turns, and so do namespaces. All at once they would finish no
        sooner, and each would be slow enough to set off its timers. Long steps only slow the turns."""
        async with self._queues.setdefault(key[0], asyncio.Lock()), self._entrance:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_TURN_SECONDS):
                    while self.at_work >= _MOST_AT_WORK:
                        self._room.clear()
                        await self._room.wait()
            self._expect_more(key)

    def woken(self, key: Key, facts: Observed, plan: Decided) -> None:
        """It is about to poll. Another signal would add a round, and one that meets the workflow's
        last task makes Temporal discard that task, with its record of the steps."""
        self._remember(key, facts, plan)
        if key not in self._elsewhere:
            self._expect_more(key)

    def release(self, key: Key) -> None:
        """Expect no more of the workflow for now."""
        if (work := self._work.get(key)) and not work.steps_running:
            del self._work[key]
            work.over.set()
            self._room.set()
            if work.expiry:
                work.expiry.cancel()

    def is_acting(self, key: Key) -> bool:
        return key in self._work and self._work[key].steps_running > 0

    @property
    def at_work(self) -> int:
        return len(self._work)

    @property
    def in_a_rush(self) -> bool:
        return self.at_work > _MANY_AT_WORK

    async def lull(self, key: Key) -> None:
        """Wait while the workflow is at work here, since it polls again when it is through."""
        while work := self._work.get(key):
            await work.over.wait()

    def _remember(self, key: Key, facts: Observed, plan: Decided) -> None:
        self.seen[key] = Seen(plan.alarm, facts if plan.pressing else None)

    def _expect_more(self, key: Key) -> None:
        work = self._work.setdefault(key, _Work())
        if work.expiry:
            work.expiry.cancel()
        gap = _GAP_SECONDS_IN_A_RUSH if self.in_a_rush else _GAP_SECONDS
        work.expiry = asyncio.get_running_loop().call_later(gap, self._give_up_on, key)

    def _give_up_on(self, key: Key) -> None:
        if key in self.seen and not self.is_acting(key):
            self._elsewhere.add(key)
            self.notes.pop(key, None)
        self.release(key)
