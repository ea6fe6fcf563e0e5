"""One MPIJob, from its creation to its clean-up."""

import asyncio
import contextlib
from collections.abc import Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from mpiflow.job import names, policy, steps
from mpiflow.job.agenda import Alarm
from mpiflow.job.facts import Facts
from mpiflow.job.model import Manifest
from mpiflow.job.orders import Order
from mpiflow.job.steps import JobRef, Lookup
from workflows import display, signals
from workflows.cluster import Cluster, ClusterTroubleError

_SLOW_POLL = timedelta(hours=1)  # Covers a wake-up that was lost.
_AFTER_TROUBLE = timedelta(seconds=3)
_LONGEST_HISTORY = 2_000  # Events. A short history replays quickly after a restart.


# An error in this code, or a history that no longer replays, fails the run instead of jamming it.
# The watcher then starts a fresh one, which picks the job up from its status.
@workflow.defn(
    name=names.WORKFLOW_TYPE,
    sandboxed=False,  # The import contracts keep I/O out; a sandbox would cost memory for each job.
    failure_exception_types=[Exception, workflow.NondeterminismError],
)
class MPIJobWorkflow:
    @workflow.init
    def __init__(self, start: Lookup) -> None:
        self._cluster = Cluster(start)
        self._display = display.Display(start.job)
        self._facts: Facts | None = None
        self._woken = False
        self._over = False
        self._successor: JobRef | None = None
        self._obeying = asyncio.Lock()

    @workflow.run
    async def run(self, start: Lookup) -> str:
        story = asyncio.create_task(self._follow_job())
        try:
            await asyncio.shield(story)
        except asyncio.CancelledError:
            await self._obey(Order(verb="cancel", source="a cancellation of its workflow"))
            await story
        await workflow.wait_condition(workflow.all_handlers_finished)

        if not self._over:
            workflow.continue_as_new(self._cluster.lookup())
        if self._successor:  # A new job of the same name needs this workflow's id.
            workflow.continue_as_new(Lookup(job=self._successor))
        verdict = self._facts.status.verdict if self._facts else None
        if verdict and verdict.type == "Failed":
            raise ApplicationError(verdict.message, type=verdict.reason, non_retryable=True)
        return "Succeeded" if verdict else "Deleted"

    async def _follow_job(self) -> None:
        """Until the job is gone, nothing is left to do for it, or the history has grown long."""
        while True:
            self._woken = False
            try:
                alarm = await self._catch_up()
            except ClusterTroubleError:
                alarm = _alarm_in(_AFTER_TROUBLE, "Kubernetes is not answering")
            if (self._over and not self._woken) or _history_is_long():
                return
            await self._sleep(alarm or _alarm_in(_SLOW_POLL, "Look again"))

    async def _catch_up(self) -> Alarm | None:
        """Poll, decide and act until there is nothing to do for now. Return when to look again."""
        facts = await self._cluster.poll()
        last_plan: policy.Plan | None = None
        did_pressing_work = False
        while facts:
            plan = policy.decide(facts, self._cluster.notes, workflow.now())
            if (facts, plan) == (self._facts, last_plan) or _history_is_long():
                return _alarm_in(_AFTER_TROUBLE, "The last step changed nothing")
            self._facts, last_plan, self._over = facts, plan, plan.done
            self._display.show(facts)

            # What is left after pressing work is mere progress, and likely to be outdated in a
            # moment. The watcher wakes us for it if it lasts.
            if did_pressing_work and not plan.pressing:
                return plan.alarm
            did_pressing_work = plan.pressing
            if plan.steps:
                await self._cluster.perform(facts, plan.steps)
                facts = await self._cluster.poll()
            elif plan.status != facts.status:
                facts = await self._cluster.publish(facts, plan.status)
            else:
                return plan.alarm
        self._over = True
        self._display.show_gone()
        return None

    async def _sleep(self, alarm: Alarm) -> None:
        if self._woken:
            return
        timeout = min(max(alarm.time - workflow.now(), timedelta(milliseconds=1)), _SLOW_POLL)
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=timeout, timeout_summary=alarm.purpose)

    # People type signals by hand, and a typed handler would drop or jam on a wrong argument.
    @workflow.signal(dynamic=True)
    async def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        try:
            if name == steps.WAKE:
                self._wake(signals.read_wake_up(arguments))
            else:
                await self._obey(signals.read_order(name, arguments))
        except signals.BadSignalError as error:
            await self._obey(None, complaint=str(error))

    def _wake(self, news: Lookup) -> None:
        self._cluster.expect(news.versions)
        if news.job.uid not in ("", self._cluster.job.uid):
            self._successor = self._cluster.job.but(uid=news.job.uid)
        self._woken = True

    async def _obey(self, order: Order | None, complaint: str | None = None) -> None:
        async with self._obeying:  # In the order in which they were sent.
            if refusal := await self._cluster.obey(order, complaint):
                self._display.note(refusal.message)
        self._woken = True

    @workflow.query(description="The job's status, as it is stored in the MPIJob.")
    def status(self) -> Manifest:
        status = self._facts.status.to_manifest() if self._facts else {}
        return status | ({"ignoredSignals": self._display.notes} if self._display.notes else {})


def _alarm_in(delay: timedelta, purpose: str) -> Alarm:
    return Alarm(workflow.now() + delay, purpose)


def _history_is_long() -> bool:
    info = workflow.info()
    return info.is_continue_as_new_suggested() or info.get_current_history_length() > _LONGEST_HISTORY
