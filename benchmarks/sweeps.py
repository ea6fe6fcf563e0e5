"""A sweep, and one a tenth of its size: run to the verdict, shown, and stopped."""

import asyncio
import statistics
import time

from benchmarks import commands
from benchmarks.contenders import Heat
from benchmarks.driver import Driver, timed
from benchmarks.race import Figures, Workload
from mpiflow.job import documents, names
from mpiflow.job.tuning.spec import MAX_PARALLEL_TRIALS
from mpiflow.kube.cache import Cache
from mpiflow.kube.resources import MPIJOBS, PODS
from mpiflow.local import simulator

_PROCESSES = ("operator", "temporal", "kube-apiserver")
_SEARCH_SPACE = {
    "lr": {"type": "float", "min": 1e-4, "max": 1e-1, "log": True},
    "layers": {"type": "int", "min": 2, "max": 8},
    "optimizer": {"type": "choice", "values": ["adam", "sgd"]},
}


async def sweeps(heat: Heat, trials: int = 200) -> Figures:
    figures, sizes = {}, {max(size, 2) for size in (trials // 10, trials)}
    async with heat.driver.simulator:
        for size in sorted(sizes):
            figures |= {f"{size:,} trials in turn: {what}": n for what, n in (await _run(heat, size)).items()}
        for size in sorted({min(size, MAX_PARALLEL_TRIALS) for size in sizes}):
            figures |= {f"{size} trials at once: {what}": n for what, n in (await _stop(heat, size)).items()}
    return figures


async def _run(heat: Heat, trials: int) -> Figures:
    """Each trial ends as soon as it runs, so all of the time is overhead."""
    driver, name = heat.driver, f"run-{trials}"
    created = _creation_times(driver)
    watching = asyncio.create_task(created.run())
    await created.filled()
    before = heat.cpu_seconds()
    submit = await _submit(heat, name, trials, parallel=1)
    ends = [await _finish(driver, f"{name}-{number}", loss=number % 7) for number in range(trials)]
    await (await heat.workflow(name, names.SWEEP_ID_PREFIX)).result()
    verdict, cpu = time.perf_counter(), heat.cpu_since(before)
    watching.cancel()

    starts = sorted(when for job, when in created.views() if job.startswith(f"{name}-"))
    gaps = [start - end for end, start in zip(ends, starts[1:], strict=False)]
    return {
        "mpiflow sweep submit (s)": submit,
        "first job to the verdict (s)": verdict - starts[0],
        "a launcher's exit to the next job, of the last ten (s)": statistics.median(gaps[-10:]),
        **{f"CPU per trial: {process} (ms)": 1000 * cpu[process] / trials for process in _PROCESSES},
        "memory (MiB)": heat.resident_mib(),
        "mpiflow sweep show (s)": await commands.time_command(heat, "sweep", "show", name),
        "mpiflow sweep list (s)": await commands.time_command(heat, "sweep", "list"),
    }


async def _stop(heat: Heat, trials: int) -> Figures:
    driver, name = heat.driver, f"stop-{trials}"
    await _submit(heat, name, trials, parallel=trials)
    running = (driver.until_condition(f"{name}-{number}", "Running") for number in range(trials))
    figures = {"submitted to all Running (s)": await timed(asyncio.gather(*running))}
    await asyncio.sleep(3)
    workflow = await heat.workflow(name, names.SWEEP_ID_PREFIX)
    return figures | {
        "stop signal to Stopped (s)": await timed(asyncio.gather(workflow.signal("stop"), workflow.result())),
        "mpiflow sweep delete (s)": await commands.time_once(heat, "sweep", "delete", name),
    }


def _creation_times(driver: Driver) -> Cache[tuple[str, float]]:
    return Cache(
        driver.kube,
        MPIJOBS,
        namespace=driver.namespace,
        read=lambda job, first: first or (job["metadata"]["name"], time.perf_counter()),
        group=lambda view: view[0],
        on_change=lambda _: None,
    )


async def _submit(heat: Heat, name: str, trials: int, *, parallel: int) -> float:
    spec = {
        "trial": {"image": "example.invalid/mpi", "command": "train"},
        "searchSpace": _SEARCH_SPACE,
        "objective": {"metric": "loss", "direction": "minimize"},
        "maxTrials": trials,
        "parallelTrials": parallel,
    }
    kind = {"apiVersion": names.SWEEP_API_VERSION, "kind": names.SWEEP_KIND}
    file = heat.cluster.state_dir / "sweep.yaml"
    file.write_text(documents.write([kind | {"metadata": {"name": name}, "spec": spec}]))
    return await commands.time_once(heat, "sweep", "submit", "-f", str(file))


async def _finish(driver: Driver, job: str, loss: float) -> float:
    """End the job's launcher once it runs, and return when that was."""
    await driver.until_condition(job, "Running")
    await driver.until(job, lambda: any(pod["status"]["phase"] == "Running" for pod in driver.launchers(job)))
    (launcher,) = driver.launchers(job)
    status = simulator.exited_status(launcher, 0)
    status["containerStatuses"][0]["state"]["terminated"]["message"] = f"loss={loss}"
    await driver.kube.patch(
        PODS.path(driver.namespace, launcher["metadata"]["name"], "status"), {"status": status}
    )
    return time.perf_counter()


WORKLOADS = {"sweeps": Workload(sweeps)}
