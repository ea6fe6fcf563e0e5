"""Reads a trial's metrics, and holds its verdict back until they can be stored with it."""

import math
import re

from mpiflow.job.agenda import Agenda
from mpiflow.job.status import Status, TrialResult
from mpiflow.job.steps import Action

MAX_METRICS = 32
LOG_LINES = 10_000
NONE_REPORTED = "the trial reported no metrics: no name=value pair is in its termination message or its log"

_PATIENCE_SECONDS = 10  # For a log that cannot be read.
_PAIR = re.compile(
    r"(?<![-\w./@])([A-Za-z_][-\w./@]{0,62}) ?= ?"
    r"([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?))(?![-\w/:]|\.\w)",
    re.ASCII | re.IGNORECASE,
)
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Tally:
    """The last value of each of the latest names. The objective is never crowded out."""

    def __init__(self, objective: str | None = None) -> None:
        self._objective = objective
        self._values: dict[str, float] = {}

    def __bool__(self) -> bool:
        return bool(self._values)

    def read(self, text: str) -> None:
        for name, number in _PAIR.findall(_COLOURS.sub("", text)):
            self._values.pop(name, None)
            self._values[name] = float(number)
            if len(self._values) > MAX_METRICS:
                del self._values[next(each for each in self._values if each != self._objective)]

    def result(self) -> TrialResult:
        """A run that ended on NaN must not be ranked by an earlier value."""
        finite = {name: value for name, value in self._values.items() if math.isfinite(value)}
        diverged = [f"{name} ended as {value}" for name, value in self._values.items() if name not in finite]
        return TrialResult(metrics=finite, message=", ".join(diverged) if self else NONE_REPORTED)


def with_result(agenda: Agenda, advanced: Status) -> Status:
    """Whoever sees a trial succeed sees its metrics too, even if its pods go at once."""
    stored = agenda.facts.status
    if not agenda.facts.terms.is_trial or stored.finished or not advanced.holds("Succeeded"):
        return advanced
    note = agenda.note(Action.READ_METRICS)
    if note and note.result.trial:
        return advanced.but(trial=note.result.trial)
    if note and note.result.refusal and (note.time - note.since).total_seconds() >= _PATIENCE_SECONDS:
        return advanced.but(trial=TrialResult(message=note.result.refusal.message))
    agenda.do(Action.READ_METRICS)
    return stored
