"""What the Temporal UI shows of a job: its current details, and the attributes that the list filters by."""

import re

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from mpiflow.job import names
from mpiflow.job.facts import Facts
from mpiflow.job.model import format_time
from mpiflow.job.status import Attempt
from mpiflow.job.steps import JobRef

NAMESPACE = SearchAttributeKey.for_keyword(names.NAMESPACE_ATTRIBUTE)
STATE = SearchAttributeKey.for_keyword(names.STATE_ATTRIBUTE)
QUEUE = SearchAttributeKey.for_keyword(names.QUEUE_ATTRIBUTE)

HOW_TO_STEER = "Signals: `suspend`, `resume`, `restart`, `cancel`, `scale` (an integer). Query: `status`."
_KEPT_NOTES = 5


def summary(job: JobRef) -> str:
    return _as_text(f"MPIJob {job.namespace}/{job.name}"[:150])


class Display:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self._facts: Facts | None = None

    def show(self, facts: Facts) -> None:
        if self._facts is None or facts.status != self._facts.status or facts.terms != self._facts.terms:
            self._facts = facts
            self._set_details()
            _set_attributes(facts)

    def note(self, text: str) -> None:
        self.notes = [*self.notes, f"{format_time(workflow.now())} {text}"][-_KEPT_NOTES:]
        self._set_details()

    def _set_details(self) -> None:
        blocks = []
        if self._facts and (status := self._facts.status).state:
            ready = "" if status.finished else f", {status.ready_workers} workers ready"
            blocks += [f"**{status.state}**{ready}", _as_text(status.message)]
            if status.attempts:
                heading = ["| Attempt | Started | Ended | Outcome | Cause |", "|---|---|---|---|---|"]
                blocks.append("\n".join([*heading, *map(_row, status.attempts)]))
        if self.notes:
            blocks += ["**Ignored signals**", "\n".join(f"- {_as_text(note)}" for note in self.notes)]
        workflow.set_current_details("\n\n".join(filter(None, blocks)))


def _row(attempt: Attempt) -> str:
    ended = format_time(attempt.end_time) if attempt.end_time else ""
    cause = _as_text(f"{attempt.reason}: {attempt.message}") if attempt.reason else ""
    cells = (str(attempt.number), format_time(attempt.start_time), ended, attempt.outcome or "", cause)
    return f"| {' | '.join(cells)} |"


def _as_text(text: str) -> str:
    """Messages quote users and pods, and must not turn into links, images or markup."""
    return re.sub(r"([\\`*_\[\]<>|~&:@.#!])", r"\\\1", " ".join(text.split()))


def _set_attributes(facts: Facts) -> None:
    """The watcher starts a run with attributes only where they are registered. Others would jam it."""
    current = workflow.info().typed_search_attributes
    if current.get(NAMESPACE) is None:
        return
    wanted = {STATE: facts.status.state, QUEUE: facts.terms.queue}
    updates = [
        key.value_set(str(value)) for key, value in wanted.items() if value and current.get(key) != value
    ]
    if updates:
        workflow.upsert_search_attributes(updates)
