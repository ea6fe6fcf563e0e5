"""What the workflows of jobs and sweeps share: rounds of polling and acting, with sleeps between."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from datetime import timedelta

from temporalio import workflow

from mpiflow.job.agenda import Alarm
from mpiflow.job.steps import JobRef, Lookup
from workflows.cluster import ClusterTroubleError, Link

AFTER_TROUBLE = timedelta(seconds=3)
# An error in our code, or a history that no longer replays, fails the run instead of jamming it.
# The watcher then starts a fresh one, which picks the work up from its status.
FATAL_TO_A_RUN: list[type[BaseException]] = [Exception, workflow.NondeterminismError]

_SLOW_POLL = timedelta(hours=1)  # Covers a wake-up that was lost.
_LONGEST_HISTORY = 2_000  # Events. A short history replays quickly after a restart.


class Rounds(ABC):
    def __init__(self, link: Link) -> None:
        self._link = link
        self._woken = False
        self._over = False
        self._successor: JobRef | None = None

    @abstractmethod
    async def _catch_up(self) -> Alarm | None:
        """Poll, decide and act until there is nothing to do for now. Return when to look again."""

    @abstractmethod
    async def _cancel(self) -> None:
        """Write the workflow's cancellation to the cluster, from where it takes its course."""

    async def _follow_to_the_end(self) -> None:
        """Returns only in the last run: an earlier one continues as new."""
        story = asyncio.create_task(self._follow())
        try:
            await asyncio.shield(story)
        except asyncio.CancelledError:
            await self._cancel()
            await story
        await workflow.wait_condition(workflow.all_handlers_finished)

        if not self._over:
            workflow.continue_as_new(self._link.lookup())
        if self._successor:  # A new object of the same name needs this workflow's id.
            workflow.continue_as_new(Lookup(job=self._successor))

    async def _follow(self) -> None:
        """Until the object is gone, nothing is left to do for it, or the history has grown long."""
        while True:
            self._woken = False
            try:
                alarm = await self._catch_up()
            except ClusterTroubleError:
                alarm = alarm_in(AFTER_TROUBLE, "Kubernetes is not answering")
            if (self._over and not self._woken) or history_is_long():
                return
            await self._sleep(alarm or alarm_in(_SLOW_POLL, "Wait for a change"))

    async def _sleep(self, alarm: Alarm) -> None:
        if self._woken:
            return
        timeout = min(max(alarm.time - workflow.now(), timedelta(milliseconds=1)), _SLOW_POLL)
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=timeout, timeout_summary=alarm.purpose)

    def _wake(self, news: Lookup) -> None:
        self._link.expect(news.versions)
        if news.job.uid not in ("", self._link.job.uid):
            self._successor = self._link.job.but(uid=news.job.uid)
        self._woken = True


def alarm_in(delay: timedelta, purpose: str) -> Alarm:
    return Alarm(workflow.now() + delay, purpose)


def history_is_long() -> bool:
    info = workflow.info()
    return info.is_continue_as_new_suggested() or info.get_current_history_length() > _LONGEST_HISTORY
