"""Reads what the policy needs from a launcher's log. Only times and flags leave this module."""

import contextlib
from collections.abc import AsyncGenerator
from datetime import datetime, timedelta

from activities.task import RefusedError, Task
from mpiflow.job import survival
from mpiflow.job.launcher_log import Scanner
from mpiflow.job.model import format_time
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
    """Or all since a worker went, because a script may log a great deal after mpirun's abort."""
    attempt = task.job.status.open_attempt
    causes = (attempt and attempt.worker_loss, *(pod.exit for pod in task.snapshot.intact_crew))
    went = min((cause.time for cause in causes if cause), default=None)
    return await _scan(task, Scanner(), _since(went) if went else {"tailLines": _TAIL_LINES})


async def read_since_loss(task: Task) -> StepResult:
    attempt = task.job.status.open_attempt
    if not (attempt and (loss := attempt.worker_loss)):
        return StepResult()
    return await _scan(task, Scanner(survival.work_from(loss)), _since(loss.time))


async def _scan(task: Task, scanner: Scanner, selection: dict[str, str | int]) -> StepResult:
    if launcher := task.snapshot.launcher:
        with contextlib.suppress(_UnreadableError):
            async for time, text in _lines(task, launcher, **selection):
                scanner.read(time, text)
            return StepResult(log=scanner.summary)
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
