"""Reads orders from workflow histories, which keep each signal whatever becomes of its run.

Any release may have written the history, so nothing here replays it or relies on a payload's shape.
"""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

import orjson
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent, MarkerRecordedEventAttributes
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from mpiflow.client.temporal import RPC_TIMEOUT
from mpiflow.job import orders, steps
from mpiflow.job.orders import Position, Signal

_RESET = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW
_UNREADABLE = object()


@dataclass
class Run:
    """What one run's history says about orders."""

    start: Position
    uid: str | None = None  # Of its job or sweep.
    previous_run: str | None = None  # It may have left orders for this one.
    signals: list[Signal] = field(default_factory=list)
    applied: Position | None = None  # How far it is known to have got with them.
    wake_up: object = None  # The latest.

    @classmethod
    def read(cls, run_id: str, events: Sequence[HistoryEvent]) -> Self:
        arguments = events[0].workflow_execution_started_event_attributes.input.payloads
        start = decode(arguments[0]) if arguments else None
        run = cls(_position(run_id, events[0]), _text(start, "job", "uid"), _text(start, "previousRun"))
        copying = False
        for event in events:
            failure = event.workflow_task_failed_event_attributes
            if failure.cause == _RESET:
                # Every signal up to the next task is a copy, whose original is in the run that was reset.
                run.start, run.previous_run = _position(run_id, event), failure.base_run_id
                run.signals, copying = [], True
            elif event.HasField("workflow_task_scheduled_event_attributes"):
                copying = False
            elif event.HasField("marker_recorded_event_attributes"):
                run._note_result(event.marker_recorded_event_attributes)
            elif not copying:
                run._note_signal(run_id, event)
        return run

    def _note_signal(self, run_id: str, event: HistoryEvent) -> None:
        if event.HasField("workflow_execution_cancel_requested_event_attributes"):
            self.signals.append(Signal(_position(run_id, event), "cancel", (), "a request to Temporal"))
        elif event.HasField("workflow_execution_signaled_event_attributes"):
            sent = event.workflow_execution_signaled_event_attributes
            arguments = tuple(map(decode, sent.input.payloads))
            if sent.signal_name == steps.WAKE and len(arguments) == 1 and _text(arguments[0], "job", "name"):
                self.wake_up = arguments[0]
            else:
                self.signals.append(Signal(_position(run_id, event), sent.signal_name, arguments))

    def _note_result(self, marker: MarkerRecordedEventAttributes) -> None:
        if not (results := marker.details["result"].payloads):
            return
        match _text(orjson.loads(marker.details["data"].payloads[0].data), "activity_type"):
            case orders.APPLY:
                self.applied = Position.parse(_text(decode(results[0]), "position")) or self.applied
            # Histories of 0.1.0 have no positions. They have one result for each signal to a job, in order,
            case "ApplySignal":
                del self.signals[:1]
            case "StopSweep":  # and one for a sweep's stop, after which no signal matters.
                self.signals.clear()


@dataclass(frozen=True)
class Backlog:
    signals: list[Signal]  # Oldest first.
    position: Position  # Where the object stands once they are applied.
    runs_read: int
    wake_up: object

    @classmethod
    def of(cls, runs: Sequence[Run], uid: str, created: datetime, stored: Position | None) -> Self:
        """`runs` is latest first. The object knows its position best, but an update may have dropped it."""
        current = runs[0]
        marks = [mark for mark in (stored, *(run.applied for run in runs)) if mark]

        def is_applied(position: Position) -> bool:
            # Clocks order only earlier runs, so that a clock that is wrong cannot swallow a new signal.
            return any(
                position.event_id <= mark.event_id
                if position.run_id == mark.run_id
                else position.run_id != current.start.run_id and position.time <= mark.time
                for mark in marks
            )

        # An object is not bound by what was sent to an earlier one of its name.
        signals = [
            signal
            for run in reversed(runs)
            for signal in run.signals
            if (run.uid == uid or signal.position.time > created) and not is_applied(signal.position)
        ]
        position = current.signals[-1].position if current.signals else current.start
        return cls(signals, position, len(runs), next((run.wake_up for run in runs if run.wake_up), None))


async def backlog(
    client: Client, workflow_id: str, uid: str, created: datetime, stored: Position | None
) -> Backlog:
    """Reads from the current run, not the caller's: an activity can outlive a run that was replaced."""
    current = await client.get_workflow_handle(workflow_id).describe(rpc_timeout=RPC_TIMEOUT)
    runs = [await _fetch(client, workflow_id, current.run_id)]
    while (run := runs[-1]).previous_run and (run.uid == uid or run.start.time > created):
        if _any_in(run, [stored, *(each.applied for each in runs)]):
            break
        try:
            runs.append(await _fetch(client, workflow_id, run.previous_run))
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:  # Past its retention.
                raise
            break
    return Backlog.of(runs, uid, created, stored)


def decode(payload: Payload) -> Any:
    """People type signals by hand. Some clients send an empty payload where nothing was typed."""
    if not payload.data:
        return None
    if payload.metadata.get("encoding") == b"json/plain":
        with contextlib.suppress(orjson.JSONDecodeError):
            return orjson.loads(payload.data)
    return _UNREADABLE


async def _fetch(client: Client, workflow_id: str, run_id: str) -> Run:
    history = await client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history(
        rpc_timeout=RPC_TIMEOUT
    )
    return Run.read(run_id, history.events)


def _any_in(run: Run, marks: Iterable[Position | None]) -> bool:
    return any(mark and mark.run_id == run.start.run_id for mark in marks)


def _position(run_id: str, event: HistoryEvent) -> Position:
    return Position(run_id, event.event_id, event.event_time.ToDatetime(UTC))


def _text(value: object, *path: str) -> str | None:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None
