"""Reads a trial's metrics, and holds its verdict back until they can be stored with it."""

import math
import re
from collections.abc import Collection

from mpiflow.job.agenda import Agenda
from mpiflow.job.model import clip
from mpiflow.job.spec import MAX_METRICS
from mpiflow.job.status import Status, TrialResult
from mpiflow.job.steps import REQUEST_FAILED, Action

LOG_LINES = 10_000
NONE_NAMED = (
    "the trial names no metrics, so none were taken from its log; list them as `metrics: [loss]` in its file "
    "or in spec.trial, pass --metric, or write name=value pairs to /dev/termination-log"
)

_PATIENCE_SECONDS = 300  # For a log that cannot be read. Its node may never come back.
_LONGEST_LINE = 65_536
_LONGEST_PAIR = 4_096

# Every repeat is bounded and the number is atomic, so the time is linear in the text.
_NUMBER = (
    r"(?>[-+]?(?:(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:,\d[\d,.]{0,400})?(?:e[-+]?\d{1,4})?"
    r"|nan|inf(?:inity)?))"
)
_SCALAR_TYPE = r"(?:\w{1,20}+\.){0,3}(?:[a-z]{0,20}(?:tensor|array)|(?:b?float|u?int)\d{0,3}|decimal)"
_VALUES = (
    rf"({_NUMBER})(?![-\w/:]|\.\w)",
    # As in tensor(0.1, device='cuda:0'), np.float32(0.1) and Array([0.1], dtype=float32).
    rf"{_SCALAR_TYPE}\([\[' ]{{0,8}}+({_NUMBER})[\]' ]{{0,8}}+(?=\)|, ?\w{{1,20}}=)",
    rf"<tf\.Tensor: shape=\(\), dtype=\w{{1,20}}, numpy=({_NUMBER})>",
)
# The value is optional: whatever else follows the name must still displace an earlier number.
_PAIR = re.compile(
    rf"(?<![-\w./@])([A-Za-z_][-\w./@]{{0,62}}+)[ \t]{{0,40}}+=(?!=)[ \t]{{0,40}}+(?:{'|'.join(_VALUES)})?",
    re.ASCII | re.IGNORECASE,
)
_COLOURS = re.compile(r"\x1b\[[0-9;]*+[A-Za-z]")
_CUT_NAME = re.compile(rb"^[-\w./@]*")


class Tally:
    """The last value of each of the names. Given none, it keeps the latest names that have a number."""

    def __init__(self, names: Collection[str] = ()) -> None:
        self._names = dict.fromkeys(names)
        self._numbers: dict[str, str] = {}  # Empty where the value is no number.
        self._saw_a_number = False
        self._open_line = b""

    def __bool__(self) -> bool:
        """Whether the text reports any metric, wanted or not."""
        return self._saw_a_number or bool(self._numbers)

    def read(self, text: str) -> None:
        for name, *forms in _PAIR.findall(_COLOURS.sub("", text)):
            number = "".join(forms)
            self._saw_a_number |= bool(number)
            if name in (self._names or self._numbers) or (number and not self._names):
                self._numbers.pop(name, None)
                self._numbers[name] = number
                if not self._names and len(self._numbers) > MAX_METRICS:
                    del self._numbers[next(iter(self._numbers))]

    def feed(self, chunk: bytes) -> None:
        """Read part of a stream, which must end with a newline."""
        lines, _, self._open_line = (self._open_line + chunk).rpartition(b"\n")
        self.read(lines.decode(errors="replace"))
        if len(self._open_line) > _LONGEST_LINE:  # Its last pair may be cut short, and so is read again.
            self.read(self._open_line.decode(errors="replace"))
            self._open_line = _CUT_NAME.sub(b"", self._open_line[-_LONGEST_PAIR:])

    def result(self, source: str) -> TrialResult:
        """A run that ended on NaN, or on a value that is unclear, must not be ranked by an earlier one."""
        if not (self._names or self._numbers):
            return TrialResult(message=NONE_NAMED)
        values, faults = {}, []
        for name, number in self._numbers.items():
            if not number:  # It is not quoted, since it is free text.
                faults.append(f"the last value of {name} is not a number")
            elif "," in number:  # It may group thousands, mark decimals or part a list.
                faults.append(f"{name} ended as {clip(number, 30)} (print it without a comma)")
            elif math.isfinite(value := float(number)):
                values[name] = value
            else:
                faults.append(f"{name} ended as {value}")
        if missing := [f"{name}=" for name in self._names if name not in self._numbers]:
            faults.append(f"{source} has no {' or '.join(missing)}")
        return TrialResult(metrics=values, message=clip(", ".join(faults)))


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
