"""One MPISweep, from its first proposal to its verdict."""

from collections.abc import Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from mpiflow.job import names, orders, steps
from mpiflow.job.agenda import Alarm
from mpiflow.job.model import Manifest, clip
from mpiflow.job.orders import Start
from mpiflow.job.status import Cause
from mpiflow.job.steps import StepResult
from mpiflow.job.tuning import policy
from mpiflow.job.tuning.policy import SweepFacts, SweepPoll, SweepRequest
from mpiflow.job.tuning.status import SweepState
from workflows import display, rounds
from workflows.cluster import ClusterTroubleError, Link, run_activity

HOW_TO_STEER = "Signal: `stop`. Query: `status`."

_AFTER_REFUSAL = timedelta(seconds=10)


@workflow.defn(name=names.SWEEP_KIND, sandboxed=False)
class MPISweepWorkflow(rounds.Rounds):
    @workflow.init
    def __init__(self, start: Start) -> None:
        super().__init__(start, Link(start), orders.SWEEP_VERBS)
        self._facts = SweepFacts()
        self._ignored = ""

    @workflow.run
    async def run(self, start: Start) -> str:
        await self._follow_to_the_end()
        standing = self._facts.status
        if standing.state is SweepState.FAILED:
            raise ApplicationError(standing.message, type="SweepFailed", non_retryable=True)
        return str(standing.state) if standing.finished else "Deleted"

    async def _catch_up(self) -> Alarm | None:
        refusal: Cause | None = None
        last: tuple[SweepFacts, policy.SweepPlan] | None = None
        while facts := (await self._link.poll_with(policy.POLL, SweepPoll)).facts:
            plan = policy.decide(facts, refusal)
            if (facts, plan) == last or rounds.history_is_long():
                return rounds.alarm_in(rounds.AFTER_TROUBLE, "The last step changed nothing")
            last, self._facts, self._over = (facts, plan), facts, plan.done
            self._show()

            request = SweepRequest(sweep=self._link.job, version=facts.version)
            if plan.steps:
                (step,) = plan.steps
                refusal = await self._perform(step.action, request.but(size=step.size), str(step.size))
            elif plan.publish:
                await self._perform(policy.PUBLISH, request.but(standing=plan.status), str(plan.status.state))
            else:
                return rounds.alarm_in(_AFTER_REFUSAL, "Ask again") if refusal else None
        self._over = True
        return None

    async def _perform(self, step: str, request: SweepRequest, summary: str) -> Cause | None:
        try:
            result = await run_activity(step, request, StepResult, summary)
        except ClusterTroubleError as error:
            return Cause(reason=steps.REQUEST_FAILED, message=clip(f"{step}: {error}"))
        self._link.expect(result.versions)
        return result.refusal

    def _show_ignored(self, reason: str) -> None:
        self._ignored = reason
        self._show()

    @workflow.signal(dynamic=True)
    def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        self._take_signal(name, arguments)

    def _show(self) -> None:
        facts = self._facts
        counts = ", ".join(f"{count} {state.lower()}" for state, count in facts.states.items())
        ignored = self._ignored and f"Ignored a signal: {self._ignored}"
        texts = dict.fromkeys([counts, facts.status.message, facts.best, ignored])
        heading = f"**{facts.status.state or 'Starting'}**, {facts.planned} trials planned"
        workflow.set_current_details("\n\n".join([heading, *map(display.as_text, filter(None, texts))]))

    @workflow.query(description="The sweep's state and counts. Its trials are in the MPISweep's status.")
    def status(self) -> Manifest:
        facts = self._facts
        summary = {"trials": facts.states, "best": facts.best, "ignoredSignal": self._ignored}
        return facts.status.to_manifest() | {name: value for name, value in summary.items() if value}
