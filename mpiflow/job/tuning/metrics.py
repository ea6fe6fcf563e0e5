"""Reads a trial's metrics, and holds its verdict back until they can be stored with it."""

import math
import re

from mpiflow.job.agenda import Agenda
from mpiflow.job.model import clip
from mpiflow.job.status import Status, TrialResult
from mpiflow.job.steps import REQUEST_FAILED, Action

MAX_METRICS = 32
LOG_LINES = 10_000
NONE_REPORTED = "the trial reported no metrics: no name=value pair is in its termination message or its log"
ONLY_OTHERS = "the trial reported only other metrics"

_PATIENCE_SECONDS = 300  # For a log that cannot be read. Its node may never come back.
# Every repeat is bounded and the number is atomic, so the time is linear in the text.
_PAIR = re.compile(
    r"(?<![-\w./@])([A-Za-z_][-\w./@]{0,62}+) ?= ?"
    r"((?>[-+]?(?:(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:,\d[\d,.]{0,400})?(?:e[-+]?\d{1,4})?"
    r"|nan|inf(?:inity)?)))(?![-\w/:]|\.\w)",
    re.ASCII | re.IGNORECASE,
)
_COLOURS = re.compile(r"\x1b\[[0-9;]*+[A-Za-z]")


class Tally:
    """The last value of the objective, or without one, of each of the latest names."""

    def __init__(self, objective: str | None = None) -> None:
        self._objective = objective
        self._numbers: dict[str, str] = {}
        self._saw_a_pair = False

    def __bool__(self) -> bool:
        return self._saw_a_pair

    def read(self, text: str) -> None:
        for name, number in _PAIR.findall(_COLOURS.sub("", text)):
            self._saw_a_pair = True
            if not self._objective or name == self._objective:
                self._numbers.pop(name, None)
                self._numbers[name] = number
                if len(self._numbers) > MAX_METRICS:
                    del self._numbers[next(iter(self._numbers))]

    def result(self) -> TrialResult:
        """A run that ended on NaN, or on a number that is unclear, must not be ranked by an earlier one."""
        if not self._numbers:
            return TrialResult(message=ONLY_OTHERS if self else NONE_REPORTED)
        values, faults = {}, []
        for name, number in self._numbers.items():
            if "," in number:  # It may group thousands, mark decimals or part a list.
                faults.append(f"{name} ended as {clip(number, 30)} (print it without a comma)")
            elif math.isfinite(value := float(number)):
                values[name] = value
            else:
                faults.append(f"{name} ended as {value}")
        return TrialResult(metrics=values, message=", ".join(faults))


def with_result(agenda: Agenda, advanced: Status) -> Status:
    """Whoever sees a trial succeed sees its metrics too, even if its pods go at once."""
    stored = agenda.facts.status
    if not agenda.facts.terms.is_trial or stored.finished or not advanced.holds("Succeeded"):
        return advanced
    note = agenda.note(Action.READ_METRICS)
    if note and note.result.trial:
        return advanced.but(trial=note.result.trial)
    # An outage of the API server ends, and no verdict could be stored before then anyway.
    refusal = note.result.refusal if note else None
    lasted = (note.time - note.since).total_seconds() if note else 0
    if refusal and refusal.reason != REQUEST_FAILED and lasted >= _PATIENCE_SECONDS:
        return advanced.but(trial=TrialResult(message=refusal.message))
    agenda.do(Action.READ_METRICS)
    return stored
