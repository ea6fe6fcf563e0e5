"""Reads what the policy needs from a launcher's log. Only times and flags leave this module."""

import contextlib
from collections.abc import AsyncGenerator
from datetime import datetime, timedelta

from activities.task import RefusedError, Task
from mpiflow.job import survival
from mpiflow.job.launcher_log import LogSummary
from mpiflow.job.model import LONG_AGO, format_time
from mpiflow.job.pods import Pod
from mpiflow.job.status import Cause
from mpiflow.job.steps import StepResult
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import PODS

_TAIL_LINES = 200
_STAMP_BYTES = 40
_LINE_END_BYTES = 4096  # A progress bar makes one endless line, and mpirun's words come at its end.
_NOTICED_WITHIN = timedelta(minutes=1)  # mpirun may know of a dead node this long before Kubernetes does.


class _UnreadableError(Exception):
    pass


async def read_tail(task: Task) -> StepResult:
    summary = LogSummary()
    # sshd exits 0 on SIGTERM, and a script may log a great deal after the abort that follows.
    left = min((pod.exit.time for pod in task.snapshot.intact_crew if pod.exit), default=LONG_AGO)
    part = _since(left) if left > LONG_AGO else {"tailLines": _TAIL_LINES}
    if launcher := task.snapshot.launcher:
        with contextlib.suppress(_UnreadableError):
            async for time, text in _lines(task, launcher, **part):
                summary = summary.with_line(time, text)
            return StepResult(log=summary)
    return StepResult()


async def read_since_loss(task: Task) -> StepResult:
    launcher, attempt, summary = task.snapshot.launcher, task.job.status.open_attempt, LogSummary()
    if launcher and attempt and (loss := attempt.worker_loss):
        start = survival.proof_starts(loss)
        lines = _lines(task, launcher, **_since(loss.time))
        with contextlib.suppress(_UnreadableError):
            async with contextlib.aclosing(lines):
                async for time, text in lines:
                    summary = summary.with_line(time, text, first_from=start)
                    if summary.first_line and time - summary.first_line > survival.PROOF_TIME:
                        break
            return StepResult(log=summary)
    return StepResult()


async def read_last_output(task: Task) -> StepResult:
    if (launcher := task.snapshot.launcher) is None:
        return StepResult()
    try:
        times = [time async for time, _ in _lines(task, launcher, tailLines=1, limitBytes=_STAMP_BYTES)]
    except _UnreadableError as error:
        raise RefusedError("LogUnavailable", f"cannot check {launcher.name} for a stall: {error}") from error
    return StepResult(finding=Cause(reason="Output", time=times[0]) if times else None)


def _since(loss: datetime) -> dict[str, str | int]:
    return {"sinceTime": format_time(loss - _NOTICED_WITHIN)}


async def _lines(task: Task, launcher: Pod, **selection: str | int) -> AsyncGenerator[tuple[datetime, bytes]]:
    path, rest = PODS.path(task.job.namespace, launcher.name, "log"), b""
    query = {"container": launcher.main, "timestamps": "true", **selection}
    try:
        async with contextlib.aclosing(task.kube.stream(path, query, quiet_seconds=10)) as chunks:
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                rest = rest[:_STAMP_BYTES] + rest[_STAMP_BYTES:][-_LINE_END_BYTES:]
                for line in lines:
                    yield _stamped(line)
    except ApiError as error:
        raise _UnreadableError(str(error)) from error
    if rest:
        yield _stamped(rest)


def _stamped(line: bytes) -> tuple[datetime, bytes]:
    stamp, _, text = line.partition(b" ")
    try:
        return datetime.fromisoformat(stamp.decode()), text
    except ValueError:  # A kubelet that has lost the container says so in place of its log.
        raise _UnreadableError("its node sent no log") from None
