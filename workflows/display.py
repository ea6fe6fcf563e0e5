"""What the Temporal UI shows of a job: its current details, and the attributes that the list filters by."""

import re
from collections.abc import Sequence
from datetime import datetime

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from mpiflow.job import names, record
from mpiflow.job.facts import Facts
from mpiflow.job.model import format_time
from mpiflow.job.record import DELETED, MEMO_KEY, Record
from mpiflow.job.status import Attempt, Status
from mpiflow.job.steps import JobRef

NAMESPACE = SearchAttributeKey.for_keyword(names.NAMESPACE_ATTRIBUTE)
STATE = SearchAttributeKey.for_keyword(names.STATE_ATTRIBUTE)
QUEUE = SearchAttributeKey.for_keyword(names.QUEUE_ATTRIBUTE)

HOW_TO_STEER = "Signals: `suspend`, `resume`, `restart`, `cancel`, `scale` (an integer). Query: `status`."
_GAP = "\N{NO-BREAK SPACE}" * 3
_KEPT_NOTES = 5
_LONGEST_KEYWORD = 255  # Temporal's column on PostgreSQL.


def summary(job: JobRef, kind: str = names.KIND) -> str:
    return as_text(f"{kind} {job.namespace}/{job.name}"[:150])


def first_memo(job: JobRef) -> dict[str, object]:
    return {MEMO_KEY: Record(uid=job.uid).to_manifest()}


class Display:
    def __init__(self, job: JobRef) -> None:
        self.notes: list[str] = []
        self._status = Status()
        self._queue = ""
        self._deleted = False
        self._continued = workflow.info().continued_run_id is not None
        self._uid = job.uid
        # An earlier run may have passed its memo on, and it may be that of an earlier job of this name.
        inherited = record.read(workflow.memo_value(MEMO_KEY, None))
        self._record = inherited if inherited and inherited.uid == job.uid else None

    def show(self, facts: Facts) -> None:
        if (facts.status, facts.terms.queue) != (self._status, self._queue):
            self._status, self._queue = facts.status, facts.terms.queue
            self._refresh()

    def show_gone(self, final_status: Status | None) -> None:
        if not self.verdict and not self._deleted:
            self._status, self._deleted = final_status or self._status, final_status is None
            self._refresh()

    def note(self, text: str) -> None:
        self.notes = [*self.notes, f"{format_time(workflow.now())}: {text}"][-_KEPT_NOTES:]
        self._set_details()

    @property
    def verdict(self) -> Record | None:
        """From the memo, since a job may be gone before a fresh run has seen how it ended."""
        return self._record if self._record and self._record.outcome not in ("", DELETED) else None

    @property
    def verdict_message(self) -> str:
        """The memo keeps only its beginning."""
        verdict = self._status.verdict or self.verdict
        return verdict.message if verdict else ""

    @property
    def _state(self) -> str:
        return DELETED if self._deleted else str(self._status.state or "")

    def _refresh(self) -> None:
        self._set_details()
        self._set_attributes()
        self._set_memo()

    def _set_details(self) -> None:
        status, blocks = self._status, []
        if self._deleted:
            blocks.append(f"**{DELETED}** before it ended")
        elif status.state:
            ready = "" if status.finished else f", {status.ready_workers.replace('/', ' of ')} workers ready"
            queue = f", in queue {as_text(self._queue)}" if self._queue else ""
            blocks += [f"**{status.state}**{ready}{queue}", as_text(status.message)]
        if status.attempts:
            blocks.append(_attempts_table(status.attempts))
        if self.notes:
            blocks += ["**Ignored signals**", "\n".join(f"- {as_text(note)}" for note in self.notes)]
        if self._continued:  # Such a run has no static details.
            blocks.append(HOW_TO_STEER)
        workflow.set_current_details("\n\n".join(filter(None, blocks)))

    def _set_attributes(self) -> None:
        """The watcher starts a run with attributes only where they are registered. Others would jam it."""
        current = workflow.info().typed_search_attributes
        if current.get(NAMESPACE) is None:
            return
        updates = [
            key.value_set(value) if value else key.value_unset()
            for key, value in ((STATE, self._state), (QUEUE, self._queue[:_LONGEST_KEYWORD]))
            if current.get(key, "") != value
        ]
        if updates:
            workflow.upsert_search_attributes(updates)

    def _set_memo(self) -> None:
        latest = self._record or Record(uid=self._uid)
        if self._deleted or self._status.finished:
            ended = Record.of_ended(self._uid, self._status, workflow.now())
            latest = ended.but(start_time=ended.start_time or latest.start_time)
        if latest != self._record:
            self._record = latest
            workflow.upsert_memo({MEMO_KEY: latest.to_manifest()})


def _attempts_table(attempts: Sequence[Attempt]) -> str:
    """The UI's column is narrow and its cells have no padding, so we bring our own."""
    rows = [("Attempt", "Started (UTC)", "Outcome"), *map(_row, attempts)]
    heading, *lines = (f"| {number}{_GAP} | {start}{_GAP} | {end} |" for number, start, end in rows)
    return "\n".join([heading, "|:--|:--|:--|", *lines])


def _row(attempt: Attempt) -> tuple[str, str, str]:
    end = "In progress"
    if attempt.end_time:
        end = f"**{attempt.outcome}** at {_time(attempt.end_time)}: {as_text(attempt.message or '')}"
    return str(attempt.number), _time(attempt.start_time), end


def _time(time: datetime) -> str:
    return f"{time:%b} {time.day} {time:%H:%M:%S}".replace(" ", "\N{NO-BREAK SPACE}")


def as_text(text: str) -> str:
    """Messages quote users and pods, and must not turn into links, images or markup."""
    return re.sub(r"([\\`*_\[\]<>|~&:@.#!])", r"\\\1", " ".join(text.split()))
