"""What the workflows of jobs and sweeps share: rounds of polling and acting, with sleeps between."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue

from mpiflow.job import orders
from mpiflow.job.agenda import Alarm
from mpiflow.job.orders import OrdersApplied, Start
from mpiflow.job.steps import JobRef, Lookup
from workflows import signals
from workflows.cluster import ClusterTroubleError, Link, run_activity

AFTER_TROUBLE = timedelta(seconds=3)

_BETWEEN_BATCHES = timedelta(seconds=1)  # Of orders. Each write makes the steps in hand lapse.
_SLOW_POLL = timedelta(hours=1)  # Covers a wake-up that was lost.
_LONGEST_HISTORY = 2_000  # Events. A short history replays quickly after a restart.


class Rounds(ABC):
    """An error here fails only the workflow task, and the worker then hands over to a fresh run."""

    def __init__(self, start: Start, link: Link, verbs: Iterable[str]) -> None:
        self._link = link
        self._woken = False
        self._over = False
        self._successor: JobRef | None = None
        self._has_orders = start.previous_run is not None
        self._applying = asyncio.Lock()
        signals.declare(verbs, self._notice_order)
        # The seed changes on a Reset, and the run that was reset may have left orders.
        workflow.register_random_seed_callback(lambda _: self._notice_order())

    @abstractmethod
    async def _catch_up(self) -> Alarm | None:
        """Poll, decide and act until there is nothing to do for now. Return when to look again."""

    @abstractmethod
    def _show_ignored(self, reason: str) -> None:
        """Say why a signal changed nothing."""

    async def _follow_to_the_end(self) -> None:
        """Returns only in the last run: an earlier one continues as new."""
        tasks = [asyncio.create_task(self._follow()), asyncio.create_task(self._apply_orders_as_they_come())]
        try:
            done, _ = await workflow.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:  # A request to cancel is an order like any other.
            self._notice_order()
            done, _ = await workflow.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()

        this_run = workflow.info().run_id
        if not self._over:
            previous_run = this_run if self._has_orders or self._applying.locked() else None
            workflow.continue_as_new(Start(**dict(self._link.lookup()), previous_run=previous_run))
        if self._successor:  # A new object of the same name needs this workflow's id.
            workflow.continue_as_new(Start(job=self._successor, previous_run=this_run))

    async def _follow(self) -> None:
        """Until the object is gone, nothing is left to do for it, or the history has grown long."""
        while True:
            await self._apply_orders()
            self._woken = False
            try:
                alarm = await self._catch_up()
            except ClusterTroubleError:
                alarm = alarm_in(AFTER_TROUBLE, "Kubernetes is not answering")
            if (self._over and not self._woken) or history_is_long():
                await self._apply_orders()
                return
            await self._sleep(alarm or alarm_in(_SLOW_POLL, "Wait for a change"))

    async def _sleep(self, alarm: Alarm) -> None:
        if self._woken:
            return
        timeout = min(max(alarm.time - workflow.now(), timedelta(milliseconds=1)), _SLOW_POLL)
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=timeout, timeout_summary=alarm.purpose)

    async def _apply_orders_as_they_come(self) -> None:
        """Beside the rounds, so that an order need not wait for a long step."""
        while True:
            await workflow.wait_condition(lambda: self._has_orders)
            pause = _BETWEEN_BATCHES if await self._apply_orders() else AFTER_TROUBLE
            if self._has_orders:
                await workflow.sleep(pause, summary="Wait to apply more orders")

    async def _apply_orders(self) -> bool:
        """One batch, however many signals came. False means trouble, and that they are still pending."""
        async with self._applying:
            if not self._has_orders:
                return True
            self._has_orders = False
            try:
                applied = await run_activity(orders.APPLY, self._link.job, OrdersApplied)
            except ClusterTroubleError:
                self._has_orders = True
                return False
        self._has_orders |= applied.more
        for reason in applied.ignored:
            self._show_ignored(reason)
        self._note(applied.news)
        self._woken |= applied.changed or workflow.info().is_continue_as_new_suggested()
        return True

    def _take_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        if news := signals.read_wake_up(name, arguments):
            self._note(news)
            self._woken = True
        else:
            self._notice_order()

    def _notice_order(self) -> None:
        self._has_orders = True

    def _note(self, news: Lookup) -> None:
        self._link.expect(news.versions)
        if news.job.uid not in ("", self._link.job.uid):
            self._successor = self._link.job.but(uid=news.job.uid)
            self._woken = True


def alarm_in(delay: timedelta, purpose: str) -> Alarm:
    return Alarm(workflow.now() + delay, purpose)


def history_is_long() -> bool:
    info = workflow.info()
    return info.is_continue_as_new_suggested() or info.get_current_history_length() > _LONGEST_HISTORY
