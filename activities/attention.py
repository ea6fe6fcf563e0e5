"""What each job's workflow has seen, so that the watcher does not wake it for its own doing."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from mpiflow.job.facts import Facts
from mpiflow.job.policy import Plan
from mpiflow.job.tuning.policy import SweepFacts, SweepPlan
from mpiflow.kube.cache import Key

Observed = TypeVar("Observed", bound=Facts | SweepFacts)
Decided = TypeVar("Decided", bound=Plan | SweepPlan)

# A workflow with work in hand goes from one activity to the next well within this.
_GAP_SECONDS = 1
_GAP_SECONDS_IN_A_RUSH = 5
_MANY_AT_WORK = 16


@dataclass
class _Work:
    steps_running: int = 0
    over: asyncio.Event = field(default_factory=asyncio.Event)
    expiry: asyncio.TimerHandle | None = None


class Attention(Generic[Observed, Decided]):
    """Only an economy: a workflow on another replica is not seen here, and is woken more often."""

    def __init__(self) -> None:
        self.seen: dict[Key, tuple[Observed, Decided]] = {}
        self._work: dict[Key, _Work] = {}

    def polled(self, key: Key, facts: Observed, plan: Decided) -> None:
        if plan.done:
            self.seen.pop(key, None)
        else:
            self.seen[key] = facts, plan
        if plan.pressing:
            self._expect_more(key)
        else:
            self._end(key)

    @contextlib.contextmanager
    def acting(self, key: Key) -> Iterator[None]:
        work = self._work.setdefault(key, _Work())
        work.steps_running += 1
        try:
            yield
        finally:
            work.steps_running -= 1
            self._expect_more(key)

    def woken(self, key: Key) -> None:
        """In a rush a wake-up waits its turn, and further ones would only lengthen the queue."""
        if self.is_swamped:
            self._expect_more(key)

    def is_acting(self, key: Key) -> bool:
        return key in self._work and self._work[key].steps_running > 0

    @property
    def is_swamped(self) -> bool:
        return len(self._work) > _MANY_AT_WORK

    async def lull(self, key: Key) -> None:
        """Wait while the workflow is at work here, since it polls again when it is through."""
        while work := self._work.get(key):
            await work.over.wait()

    def _expect_more(self, key: Key) -> None:
        work = self._work.setdefault(key, _Work())
        if work.expiry:
            work.expiry.cancel()
        gap = _GAP_SECONDS_IN_A_RUSH if self.is_swamped else _GAP_SECONDS
        work.expiry = asyncio.get_running_loop().call_later(gap, self._end, key)

    def _end(self, key: Key) -> None:
        if (work := self._work.get(key)) and not work.steps_running:
            del self._work[key]
            work.over.set()
            if work.expiry:
                work.expiry.cancel()
