"""One MPIJob, from its creation to its clean-up."""

from collections.abc import Sequence

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from mpiflow.job import names, orders, policy
from mpiflow.job.agenda import Alarm
from mpiflow.job.facts import Facts
from mpiflow.job.model import Manifest
from mpiflow.job.orders import Start
from workflows import display, rounds
from workflows.cluster import Cluster


@workflow.defn(
    name=names.WORKFLOW_TYPE,
    sandboxed=False,  # The import contracts keep I/O out; a sandbox would cost memory for each job.
)
class MPIJobWorkflow(rounds.Rounds):
    @workflow.init
    def __init__(self, start: Start) -> None:
        self._cluster = Cluster(start)
        super().__init__(start, self._cluster, orders.VERBS)
        self._display = display.Display(start.job)
        self._facts: Facts | None = None

    @workflow.run
    async def run(self, start: Start) -> str:
        await self._follow_to_the_end()
        verdict = self._display.verdict
        if verdict and verdict.outcome == "Failed":
            raise ApplicationError(self._display.verdict_message, type=verdict.reason, non_retryable=True)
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
            if not plan.publish_first and orders.needs_acknowledging(facts.status, plan.status):
                facts = await self._cluster.publish(facts, plan.status)
            elif plan.pressing:
                facts, has_worked = await self._take_next(facts, plan), True
            elif has_reported or not is_news:
                return plan.alarm
            else:
                facts, has_reported = await self._record_progress(facts, plan), True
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

    def _show_ignored(self, reason: str) -> None:
        self._display.note(reason)

    # People type signals by hand, and a typed handler would drop or jam on a wrong argument.
    @workflow.signal(dynamic=True)
    def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        self._take_signal(name, arguments)

    @workflow.query(description="The job's status, as it is stored in the MPIJob.")
    def status(self) -> Manifest:
        status = self._facts.status.to_manifest() if self._facts else {}
        return status | ({"ignoredSignals": self._display.notes} if self._display.notes else {})
