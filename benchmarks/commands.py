"""The `mpiflow` command and the Python client, each on a small input and a large one."""

import asyncio
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

import mpiflow
from benchmarks.contenders import Heat
from benchmarks.driver import timed
from benchmarks.race import Figures, Workload
from mpiflow.job import documents
from mpiflow.job.model import Manifest
from mpiflow.local.images import catalog

_EXAMPLE = Path(__file__).parents[1] / "examples" / "pi.yaml"

# Each list is run in order. FILE holds the jobs, and NAMES stands for all of their names.
_ON_NOTHING = ["--help", "crd", "completion bash"]
_ON_ONE_RUNNING_JOB = [
    "render -f FILE",
    "submit -f FILE",
    "wait NAMES --for Running",
    "describe NAMES",
    "scale NAMES 2",
    "restart NAMES",
    "delete NAMES",
]
_ON_SUSPENDED_JOBS = [
    "lint -f FILE",
    "convert -f FILE",
    "render -f FILE",
    "submit -f FILE",
    "submit -f FILE --replace",
    "list",
    "list -o json",
    "list -o yaml",
    "history --limit 1000",
    "doctor",
    "release-launchers",
    "suspend NAMES",
    "wait NAMES --for Suspended",
    "cancel NAMES",
    "delete NAMES",
]
_NOT_REPEATABLE = ("submit", "scale", "restart", "cancel", "delete")


async def time_command(heat: Heat, *arguments: str) -> float:
    """The median of three runs."""
    return statistics.median([await time_once(heat, *arguments) for _ in range(3)])


async def commands(heat: Heat, jobs: int = 200) -> Figures:
    figures = await _series(heat, "No input", _ON_NOTHING, [])
    async with heat.driver.simulator:
        for workers in (4, 400):
            job = _job(f"wide-{workers}", workers)
            figures |= await _series(heat, f"{workers} workers", _ON_ONE_RUNNING_JOB, [job])
            figures |= await _client_calls(heat, workers)
        for count in (1, jobs):
            many = [_job(f"many-{count}-{number}", 4, suspend=True) for number in range(count)]
            figures |= await _series(heat, f"A file of {count:,}", _ON_SUSPENDED_JOBS, many)
    return figures


async def logs(heat: Heat) -> Figures:
    figures = {}
    for lines in (10, 100_000):  # The kubelet rotates a log at 10 MiB.
        name = f"lines-{lines}"
        script = f"seq {lines}; sleep 5"  # At an exit, output that is not yet stored may be lost.
        launcher = {"name": "main", "image": catalog.OPEN_MPI_4, "command": ["sh", "-c", script]}
        await heat.driver.submit(name, 0, launcher=launcher)
        await heat.driver.until_condition(name, "Succeeded")
        for command in ("logs NAMES", "logs NAMES --follow"):
            arguments = command.replace("NAMES", name).split()
            figures[f"{lines:,} lines: mpiflow {command} (s)"] = await time_command(heat, *arguments)
        with _client(heat) as client:
            reading = asyncio.create_task(asyncio.to_thread(list, client.logs(name)))
            figures[f"{lines:,} lines: Client.logs (s)"] = await timed(reading)
        if len(reading.result()) != lines:
            raise RuntimeError(f"the log has {len(reading.result()):,} of its {lines:,} lines")
    return figures


async def _series(heat: Heat, title: str, series: list[str], jobs: list[Manifest]) -> Figures:
    file = heat.cluster.state_dir / "jobs.yaml"
    file.write_text(documents.write(jobs))
    names = " ".join(job["metadata"]["name"] for job in jobs)
    figures = {}
    for command in series:
        arguments = shlex.split(command.replace("NAMES", names).replace("FILE", shlex.quote(str(file))))
        measure = time_once if arguments[0] in _NOT_REPEATABLE else time_command
        await _until_quiet(heat)
        figures[f"{title}: mpiflow {command} (s)"] = await measure(heat, *arguments)
    return figures


async def _client_calls(heat: Heat, workers: int) -> Figures:
    name, figures = f"called-{workers}", {}
    with _client(heat) as client:
        calls = {
            "submit": lambda: client.submit(_job(name, workers)),
            "get": lambda: client.get(name),
            "list": client.list,
            "wait": lambda: client.wait(name, state="Running"),
            "describe": lambda: client.describe(name),
            "suspend": lambda: client.suspend(name),
            "resume": lambda: client.resume(name),
            "delete": lambda: client.delete(name),
        }
        for method, call in calls.items():
            await _until_quiet(heat)
            figures[f"{workers} workers: Client.{method} (ms)"] = 1000 * await timed(asyncio.to_thread(call))
            if method == "submit":
                await heat.driver.until_condition(name, "Running")
    return figures


def _client(heat: Heat) -> mpiflow.Client:
    return mpiflow.Client(heat.driver.namespace, kubeconfig=heat.cluster.kubeconfig)


def _job(name: str, workers: int, **run_policy: object) -> Manifest:
    job = mpiflow.load(_EXAMPLE)
    job["metadata"]["name"] = name
    job["spec"]["runPolicy"] |= run_policy
    job["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] = workers
    return job


async def time_once(heat: Heat, *arguments: str) -> float:
    command = [Path(sys.executable).with_name("mpiflow"), "-n", heat.driver.namespace, *arguments]

    def run() -> None:
        result = subprocess.run(command, env=heat.cluster.env, capture_output=True)
        if result.returncode:
            raise RuntimeError(f"mpiflow {arguments[0]} failed: {(result.stderr or result.stdout).decode()}")

    return await timed(asyncio.to_thread(run))


async def _until_quiet(heat: Heat) -> None:
    """So that a command does not share the cores with what the one before it set off."""
    busy = True
    while busy:
        before = heat.cpu_seconds()
        await asyncio.sleep(0.2)
        busy = sum(heat.cpu_since(before).values()) > 0.05


WORKLOADS = {"commands": Workload(commands), "logs": Workload(logs, real_pods=True)}
