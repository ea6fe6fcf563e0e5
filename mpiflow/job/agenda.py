"""The scratch pad of one decision: what to do now, and when to look again."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from mpiflow.job.facts import Facts
from mpiflow.job.snapshot import Pods
from mpiflow.job.status import Cause
from mpiflow.job.steps import Action, Note, Notes, Step

_SOONEST_RETRY = timedelta(seconds=1)
_LATEST_RETRY = timedelta(seconds=30)


@dataclass(frozen=True, order=True)
class Alarm:
    time: datetime
    purpose: str


@dataclass
class Agenda:
    facts: Facts
    notes: Notes
    now: datetime
    steps: list[Step] = field(default_factory=list)
    alarm: Alarm | None = None
    refusal: Cause | None = None
    pressing: bool = False

    def is_due(self, start: datetime, seconds: float, purpose: str) -> bool:
        """Whether that long has passed since `start`. If not, the workflow wakes when it has."""
        if (self.now - start).total_seconds() >= seconds:
            return True
        # A far deadline is approached in strides, which also keeps the sum within a datetime.
        stride = (self.now - start).days // 365 + 1
        alarm = Alarm(start + timedelta(seconds=min(seconds, stride * 365 * 86400)), purpose)
        self.alarm = min(self.alarm or alarm, alarm)
        return False

    def note(self, key: str) -> Note | None:
        note = self.notes.get(key)
        return note if note and note.applies_to(self.facts) else None

    def do(self, action: Action, pods: Pods | None = None, *, size: int = 1, pressing: bool = True) -> None:
        """Plan a step, unless it was refused and it is too soon to ask again."""
        step = Step(action=action, pods=pods, size=size)
        if (note := self.note(step.key)) and note.result.refusal:
            self.refusal = self.refusal or note.result.refusal
            if not self.is_time_to_repeat(note, f"Retry {action}"):
                return
        self.steps.append(step)
        self.pressing |= pressing

    def do_to(self, action: Action, pods: Pods) -> None:
        if count := self.facts.count(pods):
            self.do(action, pods, size=count)

    def is_time_to_repeat(self, note: Note, purpose: str) -> bool:
        """The longer an answer has stood, the less often we ask."""
        pause = min(max((note.time - note.since) / 4, _SOONEST_RETRY), _LATEST_RETRY)
        return self.is_due(note.time, pause.total_seconds(), purpose)
