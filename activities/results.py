"""Reads a trial's metrics from its launcher."""

from activities.task import RefusedError, Task
from mpiflow.job.model import Manifest
from mpiflow.job.pods import Pod
from mpiflow.job.steps import StepResult
from mpiflow.job.tuning import metrics
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import PODS


async def read_metrics(task: Task) -> StepResult:
    """A program writes its termination message on purpose, but a log may hold any number, such as a PIN."""
    trial, launcher = task.job.spec.trial, task.snapshot.launcher
    names = trial.metric_names if trial else []
    tally, source = metrics.Tally(names), "the termination message"
    if launcher:
        tally.read(await _termination_message(task, launcher))
        if names and not tally:
            await _read_log(task, launcher, tally)
            source = "the end of the log"
    return StepResult(trial=tally.result(source))


async def _termination_message(task: Task, launcher: Pod) -> str:
    pod = await task.kube.get(PODS, task.job.namespace, launcher.name) or {}
    containers = pod.get("status", {}).get("containerStatuses", ())
    state: Manifest = next((each["state"] for each in containers if each["name"] == launcher.main), {})
    ended = state.get("terminated", {})
    # After an error, the kubelet may have filled it from the log.
    return "" if ended.get("exitCode") else str(ended.get("message", ""))


async def _read_log(task: Task, launcher: Pod, tally: metrics.Tally) -> None:
    path = PODS.path(task.job.namespace, launcher.name, "log")
    query: dict[str, str | int] = {"container": launcher.main, "tailLines": metrics.LOG_LINES}
    try:
        async for chunk in task.kube.stream(path, query, quiet_seconds=10):
            tally.feed(chunk)
    except ApiError as error:
        message = f"no metrics are in the termination message of {launcher.name}, and its log cannot be read"
        raise RefusedError("LogUnavailable", f"{message}: {error}") from error
    tally.feed(b"\n")
