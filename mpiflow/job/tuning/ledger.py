"""A sweep and its jobs at one moment, and the status that records them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from mpiflow.job import names, report, waiting
from mpiflow.job.model import clip
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.status import Condition, TrialResult
from mpiflow.job.tuning.policy import SweepFacts
from mpiflow.job.tuning.spec import MAX_TRIALS
from mpiflow.job.tuning.status import (
    LONGEST_MESSAGE,
    Standing,
    SweepState,
    SweepStatus,
    TrialRecord,
    TrialState,
)
from mpiflow.job.tuning.sweep import MPISweep

_LONGEST_WAIT_MESSAGE = 600  # Only the running trials have one.


@dataclass(frozen=True)
class Ledger:
    sweep: MPISweep
    find_job: Callable[[str], MPIJob | None]

    @cached_property
    def jobs(self) -> dict[str, MPIJob | None]:
        """Those of the trials whose end is not stored yet."""
        return {each.name: self._own_job(each.name) for each in self._records if not each.ended}

    @cached_property
    def trials(self) -> list[TrialRecord]:
        return [each if each.ended else self._updated(each) for each in self._records]

    @cached_property
    def _records(self) -> Sequence[TrialRecord]:
        """A sweep that was restored without its status learns of its trials from their jobs."""
        if self.sweep.status.trials or not self.sweep.spec:
            return self.sweep.status.trials
        trial_names = [self.sweep.trial_name(number) for number in range(MAX_TRIALS)]
        count = max((number for number, name in enumerate(trial_names, 1) if self._own_job(name)), default=0)
        return [
            TrialRecord(name=name, state=TrialState.PENDING, parameters={}) for name in trial_names[:count]
        ]

    def _own_job(self, name: str) -> MPIJob | None:
        job = self.find_job(name)
        return job if job and self.sweep.owns(job) else None

    @property
    def orphans(self) -> list[MPIJob]:
        """Jobs that a restore has brought back without their owner."""
        jobs = (self._own_job(each.name) for each in self._records)
        return [job for job in jobs if job and not job.sweep_uid]

    @property
    def written_off(self) -> list[str]:
        """Trials that end for want of a job. A cache's word is not enough for that."""
        jobless = {name for name, job in self.jobs.items() if job is None}
        return [each.name for each in self.trials if each.name in jobless and each.ended]

    @property
    def uncreated(self) -> list[int]:
        proposed = (n for n, each in enumerate(self.trials) if each.state is TrialState.PROPOSED)
        return [number for number in proposed if self.jobs[self.trials[number].name] is None]

    @property
    def outdated(self) -> list[MPIJob]:
        """Jobs to delete, so that their trials are made again from the template as it is now."""
        return [job for job in self.jobs.values() if job and self._is_outdated(job) and not job.deleting]

    @property
    def discardable(self) -> list[MPIJob]:
        """Those whose trials the stored status would make again."""
        proposed = {each.name for each in self.sweep.status.trials if each.state is TrialState.PROPOSED}
        return [job for job in self.outdated if job.name in proposed]

    def _is_outdated(self, job: MPIJob) -> bool:
        wanted, spec = self.sweep.trial_digest, self.sweep.spec
        changed = wanted is not None and job.annotations.get(names.SWEEP_TRIAL_ANNOTATION, wanted) != wanted
        logs_in_vain = bool(job.spec.trial and job.spec.trial.log_claim and spec and not spec.tensorboard)
        ending = job.status.finished or job.cancellation
        return (changed or logs_in_vain) and not ending and not _may_have_launched(job)

    @property
    def uncancelled(self) -> list[MPIJob]:
        running = (job for job in self.jobs.values() if job and not job.status.finished)
        return [job for job in running if not job.cancellation]

    @cached_property
    def best(self) -> TrialRecord | None:
        valued = (each for each in self.trials if each.value is not None)
        return min(valued, key=lambda each: self.sweep.objective.rank(each.value or 0), default=None)

    def _updated(self, trial: TrialRecord) -> TrialRecord:
        job = self.jobs[trial.name]
        if job is None:
            if trial.state is not TrialState.PROPOSED:
                return trial.but(state=TrialState.CANCELLED, message="its MPIJob was deleted")
            stopping = self.sweep.status.state is SweepState.STOPPING
            return trial.but(state=TrialState.CANCELLED, message="it never started") if stopping else trial
        if trial.state is TrialState.PROPOSED or not trial.parameters:  # A restored job came with its own.
            trial = trial.but(parameters=self.sweep.parameters_of(job) or trial.parameters)
        if verdict := job.status.verdict:
            ended = self._ended(trial, verdict, job.status.trial or TrialResult())
            return ended.but(message=clip(ended.message, LONGEST_MESSAGE))
        if self._is_outdated(job):
            return trial.but(
                state=TrialState.PROPOSED, message="its job is being made again, as spec.trial changed"
            )
        wait = job.status.condition(report.WAITING)
        message = "" if wait and wait.reason in waiting.ORDINARY_REASONS else job.status.message
        state = TrialState.RUNNING if job.status.holds("Running") else TrialState.PENDING
        if state is TrialState.RUNNING:
            message = message or job.annotations.get(names.FALLBACK_ANNOTATION, "")
        return trial.but(state=state, message=clip(message, _LONGEST_WAIT_MESSAGE))

    def _ended(self, trial: TrialRecord, verdict: Condition, result: TrialResult) -> TrialRecord:
        if verdict.type == "Failed":
            state = TrialState.CANCELLED if verdict.reason == "Cancelled" else TrialState.FAILED
            return trial.but(state=state, message=verdict.message)
        metric = self.sweep.objective.metric
        if metric in result.metrics:
            return trial.but(state=TrialState.SUCCEEDED, value=result.metrics[metric], message="")
        why = result.message or f"it reported {', '.join(result.metrics) or 'nothing'}"
        return trial.but(state=TrialState.FAILED, message=f"no value for {metric}: {why}")

    def facts(self) -> SweepFacts:
        sweep, spec, best, stored = self.sweep, self.sweep.spec, self.best, self.sweep.status
        states = Counter(each.state for each in self.trials)
        rank, goal = sweep.objective.rank, sweep.objective.goal
        failures = [f"{each.name}: {each.message}" for each in self.trials if each.state is TrialState.FAILED]
        return SweepFacts(
            version=sweep.version,
            generation=sweep.generation,
            status=Standing(
                state=stored.state, message=stored.message, observed_generation=stored.observed_generation
            ),
            problem=clip(sweep.problem) if sweep.problem else None,
            stopped=sweep.stopped,
            planned=spec.trial_count if spec else 0,
            parallel=spec.parallel_trials if spec else 0,
            max_failed=spec.max_failed_trials if spec else 0,
            states=states,
            uncancelled=len(self.uncancelled),
            outdated=len(self.outdated),
            unrecorded=tuple(self.trials) != stored.trials,
            lacks_tensorboard=sweep.tensorboard_digest not in (None, stored.tensorboard_digest),
            best=f"{best.name} is the best, with {sweep.objective.metric}={best.value:g}" if best else "",
            goal_reached=best is not None and goal is not None and rank(best.value or 0) <= rank(goal),
            last_failure=failures[-1] if failures else "",
            last_wait=self._last_wait(),
        )

    def _last_wait(self) -> str:
        held_up = [each for each in self.trials if each.state is TrialState.PENDING and each.message]
        if not held_up:
            return ""
        last, job = held_up[-1], self.jobs[held_up[-1].name]
        others = f" (and {len(held_up) - 1} more waiting)" if held_up[1:] else ""
        editable = "spec.trial and spec.tensorboard" if self.sweep.tensorboard_digest else "spec.trial"
        advice = (
            "" if job and _may_have_launched(job) else f"; until it launches, it follows edits to {editable}"
        )
        return f"{last.name}{others}: {last.message}{advice}"

    def status(self, now: datetime, proposals: Sequence[Mapping[str, Any]] = ()) -> SweepStatus:
        """The stored status, with the trials brought up to date and any new ones added."""
        stored, spec = self.sweep.status, self.sweep.spec
        new = [
            TrialRecord(
                name=self.sweep.trial_name(number), state=TrialState.PROPOSED, parameters=dict(values)
            )
            for number, values in enumerate(proposals, len(self.trials))
        ]
        ended = sum(each.ended for each in self.trials)
        return stored.but(
            trials=(*self.trials, *new),
            best=self.best,
            progress=f"{ended}/{max(spec.trial_count, len(self.trials))}" if spec else stored.progress,
            start_time=stored.start_time or now,
        )


def _may_have_launched(job: MPIJob) -> bool:
    """If so, its claim may hold a checkpoint. The status keeps only the latest attempts, or was lost."""
    if not job.sweep_uid or names.RESTORED_ANNOTATION in job.annotations:
        return True
    status = job.status
    forgotten_run = status.attempt > len(status.attempts) and status.condition("Running") is not None
    return forgotten_run or any(attempt.launch_time for attempt in status.attempts)


def with_standing(status: SweepStatus, standing: Standing, now: datetime) -> SweepStatus:
    same_verdict = status.state is standing.state and status.message == standing.message
    status = status.but(**dict(standing))
    if not standing.finished:
        return status.but(conditions=(), completion_time=None)
    if same_verdict:
        return status
    reason = str(standing.state)
    conditions = tuple(
        Condition(type=kind, status="True", reason=reason, message=standing.message, last_transition_time=now)
        for kind in ("Finished", reason)
    )
    return status.but(conditions=conditions, completion_time=now)
