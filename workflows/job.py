"""One MPIJob, from its creation to its clean-up."""

import asyncio
from collections.abc import Sequence

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from mpiflow.job import names, policy, steps
from mpiflow.job.agenda import Alarm
from mpiflow.job.facts import Facts
from mpiflow.job.model import Manifest
from mpiflow.job.orders import Order
from mpiflow.job.steps import Lookup
from workflows import display, rounds, signals
from workflows.cluster import Cluster


@workflow.defn(
    name=names.WORKFLOW_TYPE,
    sandboxed=False,  # The import contracts keep I/O out; a sandbox would cost memory for each job.
    failure_exception_types=rounds.FATAL_TO_A_RUN,
)
class MPIJobWorkflow(rounds.Rounds):
    @workflow.init
    def __init__(self, start: Lookup) -> None:
        self._cluster = Cluster(start)
        super().__init__(self._cluster)
        self._display = display.Display(start.job)
        self._facts: Facts | None = None
        self._obeying = asyncio.Lock()
        signals.declare_verbs(self.signal)

    @workflow.run
    async def run(self, start: Lookup) -> str:
        await self._follow_to_the_end()
        status = self._cluster.final_status or (self._facts.status if self._facts else None)
        verdict = status.verdict if status else None
        if verdict and verdict.type == "Failed":
            raise ApplicationError(verdict.message, type=verdict.reason, non_retryable=True)
        return "Succeeded" if verdict else "Deleted"

    async def _catch_up(self) -> Alarm | None:
        facts = await self._cluster.poll()
        last_plan: policy.Plan | None = None
        has_worked = has_reported = False
        while facts:
            plan = policy.decide(facts, self._cluster.notes, workflow.now())
            if (facts, plan) == (self._facts, last_plan) or rounds.history_is_long():
                return rounds.alarm_in(rounds.AFTER_TROUBLE, "The last step changed nothing")
            self._facts, last_plan, self._over = facts, plan, plan.done
            self._display.show(facts)

            # Progress that follows work is likely to be outdated soon. The watcher wakes us if it lasts.
            is_news = plan.rewords_trouble(facts.status) if has_worked else plan.has_progress(facts.status)
            if plan.pressing:
                facts, has_worked = await self._take_next(facts, plan), True
            elif has_reported or not is_news:
                return plan.alarm
            elif workflow.patched("progress-once-a-round"):
                facts, has_reported = await self._record_progress(facts, plan), True
            # Histories without the patch followed progress for as long as it came, and never after work.
            elif has_worked:
                return plan.alarm
            else:
                facts = await self._take_next(facts, plan)
        self._over = True
        self._display.show_gone(self._cluster.final_status)
        return None

    async def _take_next(self, facts: Facts, plan: policy.Plan) -> Facts | None:
        if plan.steps:
            return await self._cluster.perform(facts, plan.steps)
        return await self._cluster.publish(facts, plan.status)

    async def _record_progress(self, facts: Facts, plan: policy.Plan) -> Facts | None:
        after = await self._take_next(facts, plan)
        if plan.steps and plan.status != facts.status:
            return await self._cluster.publish(facts, plan.status)
        return after

    async def _cancel(self) -> None:
        await self._obey(Order(verb="cancel", source="a request to Temporal"))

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

    async def _obey(self, order: Order | None, complaint: str | None = None) -> None:
        async with self._obeying:  # In the order in which they were sent.
            if refusal := await self._cluster.obey(order, complaint):
                self._display.note(refusal.message)
        self._woken = True

    @workflow.query(description="The job's status, as it is stored in the MPIJob.")
    def status(self) -> Manifest:
        status = self._facts.status.to_manifest() if self._facts else {}
        return status | ({"ignoredSignals": self._display.notes} if self._display.notes else {})
