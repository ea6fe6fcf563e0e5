"""A sweep's policy, as one pure function, and what its workflow and activities say to each other."""

from dataclasses import dataclass
from enum import StrEnum

from mpiflow.job.model import Model, clip
from mpiflow.job.status import Cause
from mpiflow.job.steps import JobRef
from mpiflow.job.tuning.status import Standing, SweepState, TrialState

POLL = "PollSweep"
PUBLISH = "PublishSweepStatus"

# One step takes on this many trials, so that it ends well within a local activity's time.
BATCH = 50


class SweepAction(StrEnum):
    TENSORBOARD = "CreateTensorBoard"
    PROPOSE = "ProposeTrials"
    DISCARD = "DiscardOutdatedTrialJobs"
    CREATE = "CreateTrials"
    CANCEL = "CancelTrials"


class SweepFacts(Model):
    """Of one size however many trials there are, and free of templates and parameters."""

    version: str = ""
    generation: int = 0
    status: Standing = Standing()
    problem: str | None = None
    stopped: bool = False
    planned: int = 0
    parallel: int = 0
    max_failed: int = 0
    states: dict[TrialState, int] = {}
    uncancelled: int = 0
    outdated: int = 0  # Jobs of an earlier template that never launched.
    unrecorded: bool = False  # The jobs have news that the status lacks.
    lacks_tensorboard: bool = False
    goal_reached: bool = False
    best: str = ""
    last_failure: str = ""
    last_wait: str = ""

    def count(self, *states: TrialState) -> int:
        return sum(self.states.get(state, 0) for state in states or TrialState)

    @property
    def active(self) -> int:
        return self.count(TrialState.PROPOSED, TrialState.PENDING, TrialState.RUNNING)


class SweepPoll(Model):
    facts: SweepFacts | None = None  # None if the sweep is gone.


class SweepStep(Model):
    action: SweepAction
    size: int = 1


class SweepRequest(Model):
    """It lapses if the sweep has changed since the facts that it was decided on."""

    sweep: JobRef
    version: str
    size: int = 0  # For a step.
    standing: Standing | None = None  # For a publication.


@dataclass(frozen=True)
class SweepPlan:
    status: Standing
    steps: tuple[SweepStep, ...] = ()
    publish: bool = False
    alarm: None = None  # Only its jobs keep time.

    @property
    def pressing(self) -> bool:
        return self.publish or bool(self.steps)

    @property
    def done(self) -> bool:
        return self.status.finished and not self.pressing


def decide(facts: SweepFacts, refusal: Cause | None = None) -> SweepPlan:
    """`refusal` is the answer to the last step, which is not tried again in this round."""
    if facts.status.finished and facts.status.observed_generation == facts.generation:
        return SweepPlan(facts.status)
    state, message = _standing(facts)
    message = refusal.message if refusal and state in (SweepState.RUNNING, SweepState.STOPPING) else message
    standing = Standing(state=state, message=clip(message), observed_generation=facts.generation)
    # Steps follow only from a state that is stored.
    if state is facts.status.state and not refusal and (step := _next_step(facts, state)):
        return SweepPlan(standing, steps=(step,))
    return SweepPlan(standing, publish=facts.unrecorded or standing != facts.status)


def _standing(facts: SweepFacts) -> tuple[SweepState, str]:
    if end := _end(facts):
        if _verdict_stands(facts):
            return facts.status.state or end[0], facts.status.message
        return (SweepState.STOPPING, end[1]) if facts.active else end
    if facts.problem:
        return SweepState.INVALID, facts.problem
    return SweepState.RUNNING, facts.last_wait


def _verdict_stands(facts: SweepFacts) -> bool:
    """An edit that leaves an ended sweep nothing to run neither stops it nor takes its success away."""
    return facts.status.finished and (facts.stopped or facts.status.state is SweepState.SUCCEEDED)


def _end(facts: SweepFacts) -> tuple[SweepState, str] | None:
    failed = facts.count(TrialState.FAILED)
    if facts.stopped:
        return SweepState.STOPPED, f"stopped on request; {facts.best}".removesuffix("; ")
    if facts.problem:
        return None
    if facts.goal_reached:
        return SweepState.SUCCEEDED, f"the goal is reached; {facts.best}"
    if failed > facts.max_failed:
        message = (
            f"{failed} of its trials failed, with maxFailedTrials {facts.max_failed}; {facts.last_failure}"
        )
        return SweepState.FAILED, message
    if facts.active or facts.count() < facts.planned:
        return None
    if facts.best:
        return SweepState.SUCCEEDED, facts.best
    return SweepState.FAILED, f"no trial succeeded; {facts.last_failure}".removesuffix("; ")


def _next_step(facts: SweepFacts, state: SweepState) -> SweepStep | None:
    wanted: dict[SweepAction, int] = {}
    if state is SweepState.STOPPING:
        wanted = {SweepAction.CANCEL: facts.uncancelled}
    elif state is SweepState.RUNNING and facts.outdated:
        # Until its trial is stored as proposed again, a job that goes would count as cancelled.
        wanted = {} if facts.unrecorded else {SweepAction.DISCARD: facts.outdated}
    elif state is SweepState.RUNNING:
        wanted = {
            SweepAction.TENSORBOARD: facts.lacks_tensorboard,
            SweepAction.CREATE: facts.count(TrialState.PROPOSED),
            SweepAction.PROPOSE: min(facts.parallel - facts.active, facts.planned - facts.count()),
        }
    due = (
        SweepStep(action=action, size=min(int(size), BATCH)) for action, size in wanted.items() if size > 0
    )
    return next(due, None)
