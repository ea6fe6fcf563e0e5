"""Reads a trial's metrics from its launcher."""

from activities.task import RefusedError, Task
from mpiflow.job.model import Manifest
from mpiflow.job.pods import Pod
from mpiflow.job.steps import StepResult
from mpiflow.job.tuning import metrics
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import PODS

_LONGEST_LINE = 65_536


async def read_metrics(task: Task) -> StepResult:
    trial, launcher = task.job.spec.trial, task.snapshot.launcher
    tally = metrics.Tally(trial.objective if trial else None)
    if launcher:
        tally.read(await _termination_message(task, launcher))
        if not tally:
            await _read_log(task, launcher, tally)
    return StepResult(trial=tally.result())


async def _termination_message(task: Task, launcher: Pod) -> str:
    pod = await task.kube.get(PODS, task.job.namespace, launcher.name) or {}
    containers = pod.get("status", {}).get("containerStatuses", ())
    state: Manifest = next((each["state"] for each in containers if each["name"] == launcher.main), {})
    return str(state.get("terminated", {}).get("message", ""))


async def _read_log(task: Task, launcher: Pod, tally: metrics.Tally) -> None:
    path, rest = PODS.path(task.job.namespace, launcher.name, "log"), b""
    query: dict[str, str | int] = {"container": launcher.main, "tailLines": metrics.LOG_LINES}
    try:
        async for chunk in task.kube.stream(path, query, quiet_seconds=10):
            lines, _, rest = (rest[-_LONGEST_LINE:] + chunk).rpartition(b"\n")
            tally.read(lines.decode(errors="replace"))
    except ApiError as error:
        message = f"no metrics are in the termination message of {launcher.name}, and its log cannot be read"
        raise RefusedError("LogUnavailable", f"{message}: {error}") from error
    tally.read(rest.decode(errors="replace"))
