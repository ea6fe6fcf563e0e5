"""mpiflow alone: many jobs, huge jobs, and each operation small and large."""

import asyncio
import itertools
import statistics
from collections.abc import Awaitable, Callable, Iterable

from benchmarks import ranks
from benchmarks.commands import time_command
from benchmarks.contenders import Heat
from benchmarks.driver import timed
from benchmarks.race import Figures, Workload
from mpiflow.kube.resources import MPIJOBS

_AT_ONCE = 50
_IDLE_SECONDS = 30


async def fleet(heat: Heat, jobs: int = 2000) -> Figures:
    driver = heat.driver
    figures = {"Memory with no jobs (MiB)": heat.resident_mib()}
    async with driver.simulator:
        figures["A new job on an empty cluster: submit to Running (s)"] = await _new_job(heat, "first")
        seconds = 0.0
        for done, goal in itertools.pairwise([0, *_small_and_large(jobs)]):
            seconds += await timed(
                _each(range(done, goal), lambda number: driver.start(f"fleet-{number}", 4))
            )
            figures[f"Start {goal:,} jobs of 4 workers (s)"] = seconds
            figures[f"Memory with {goal:,} running jobs (MiB)"] = heat.resident_mib()

        await asyncio.sleep(10)
        before = heat.cpu_seconds()
        await asyncio.sleep(_IDLE_SECONDS)
        cpu = heat.cpu_since(before)
        for name in ("operator", "temporal"):
            figures[f"Idle CPU among them: {name} (% of a core)"] = 100 * cpu[name] / _IDLE_SECONDS
        figures["A new job among them: submit to Running (s)"] = await _new_job(heat, "late")
        figures["Its launcher's exit to no workers (s)"] = await timed(_clean_up(heat, "late-0"))
        figures["mpiflow list of them (s)"] = await time_command(heat, "list")

        await asyncio.to_thread(heat.operator.stop)
        figures["Ready after a restart among them (s)"] = await timed(asyncio.to_thread(heat.operator.start))
        figures["A new job just after that: submit to Running (s)"] = await _new_job(heat, "later")
        figures["Memory after that (MiB)"] = heat.resident_mib()
    return figures


async def giant(heat: Heat, size: int = 5000) -> Figures:
    driver, figures = heat.driver, {}
    async with driver.simulator:
        for workers in _small_and_large(size):
            name = f"giant-{workers}"
            starting = asyncio.create_task(timed(driver.start(name, workers)))
            await driver.until(name, lambda name=name: driver.pod_count(name) > 0)
            beside = await timed(driver.start(f"beside-{workers}", 2))
            figures[f"{workers:,} workers: submit to Running (s)"] = await starting
            figures[f"A small job submitted just after {workers:,} workers: to Running (s)"] = beside
            figures[f"Memory with that job of {workers:,} (MiB)"] = heat.resident_mib()
        for name in (f"beside-{size}", *(f"giant-{workers}" for workers in _small_and_large(size))):
            description = await (await heat.workflow(name)).describe()
            workers = driver.status(name)["workers"]
            figures[f"History events of a running job of {workers:,} workers"] = description.history_length
    return figures


async def churn(heat: Heat, jobs: int = 10_000) -> Figures:
    driver, figures = heat.driver, {}

    async def run_and_delete(number: int) -> None:
        name = f"churn-{number}"
        await driver.run(name, 0)
        await driver.kube.request("DELETE", MPIJOBS.path(driver.namespace, name))

    async with driver.simulator:
        for done, goal in itertools.pairwise(sorted({jobs * fifths // 5 for fifths in range(6)})):
            await _each(range(done, goal), run_and_delete)
            figures[f"Memory after {goal:,} jobs have finished and been deleted (MiB)"] = heat.resident_mib()
    return figures


async def strangers(heat: Heat, pods: int = 50_000) -> Figures:
    driver = heat.driver

    async def create(number: int) -> None:
        spec = {
            "containers": [{"name": "main", "image": "example.invalid/other"}],
            "automountServiceAccountToken": False,
        }
        metadata = {"name": f"other-{number}", "namespace": driver.namespace}
        await driver.kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    async with driver.simulator:
        memory, before = heat.resident_mib(), heat.cpu_seconds()
        seconds = await timed(_each(range(pods), create))
        return {
            f"Memory added by {pods:,} pods that are not ours (MiB)": heat.resident_mib() - memory,
            "Operator CPU while they are made (% of a core)": 100
            * heat.cpu_since(before)["operator"]
            / seconds,
            "A new job among those pods: submit to Running (s)": await _new_job(heat, "among"),
            "Its launcher's exit to no workers (s)": await timed(_clean_up(heat, "among-0")),
        }


async def drains(heat: Heat) -> Figures:
    await ranks.start(heat.driver, backoffLimit=0)
    figures = {}
    for number, pause in enumerate((2, 30, 30), 1):
        await asyncio.sleep(pause)
        figures[f"Real pods: eviction {number} to ranks running again (s)"] = await ranks.evict_worker(
            heat.driver
        )
    await ranks.remove(heat.driver)
    return figures


async def starts(heat: Heat, jobs: int = 20, setting: str = "DNS not cached") -> Figures:
    seconds, attempts = [], []
    for name in (f"start-{number}" for number in range(jobs)):
        seconds.append(await ranks.start(heat.driver, name))
        attempts.append(heat.driver.status(name)["attempt"])
        await ranks.remove(heat.driver, name)
    return {
        f"{jobs} starts, {setting}: the slowest to its first rank (s)": max(seconds),
        f"{jobs} starts, {setting}: how many took one attempt": attempts.count(1),
    }


async def operations(heat: Heat, size: int = 400) -> Figures:
    figures: Figures = {}
    async with heat.driver.simulator:
        for workers in sorted({4, size}):
            figures |= {
                f"{workers} workers: {what} (s)": t for what, t in (await _operate(heat, workers)).items()
            }
    return figures


async def _operate(heat: Heat, workers: int) -> Figures:
    driver, name = heat.driver, f"steered-{workers}"
    await driver.start(name, workers)
    workflow = await heat.workflow(name)

    async def signal(verb: str, done: Callable[[], object], *arguments: int) -> float:
        await asyncio.sleep(2)
        return await timed(asyncio.gather(workflow.signal(verb, args=arguments), driver.until(name, done)))

    def runs(attempt: int) -> Callable[[], bool]:
        return lambda: (driver.status(name)["state"], driver.status(name)["attempt"]) == ("Running", attempt)

    return {
        "suspend signal to no pods": await signal("suspend", lambda: driver.pod_count(name) == 0),
        "resume signal to Running": await signal("resume", runs(2)),
        "restart signal to Running": await signal("restart", runs(3)),
        "scale signal to twice the pods": await signal(
            "scale", lambda: driver.pod_count(name) > 2 * workers, 2 * workers
        ),
        "scale signal to half again": await signal(
            "scale", lambda: driver.pod_count(name) == workers + 1, workers
        ),
        "launcher exit to no workers": await timed(_clean_up(heat, name)),
    }


async def _clean_up(heat: Heat, name: str) -> None:
    driver = heat.driver
    await driver.finish(name)
    await driver.until(name, lambda: driver.pod_count(name) == len(driver.launchers(name)))


def _small_and_large(size: int) -> list[int]:
    return sorted({size // 10, size} - {0})


async def _each(numbers: Iterable[int], act: Callable[[int], Awaitable[None]]) -> None:
    queue = iter(numbers)

    async def lane() -> None:
        for number in queue:
            await act(number)

    await asyncio.gather(*(lane() for _ in range(_AT_ONCE)))


async def _new_job(heat: Heat, prefix: str) -> float:
    return statistics.median([await timed(heat.driver.start(f"{prefix}-{number}", 2)) for number in range(5)])


WORKLOADS = {run.__name__: Workload(run) for run in (operations, giant, fleet, churn, strangers)}
WORKLOADS |= {
    "drains": Workload(drains, real_pods=True),
    "starts": Workload(starts, real_pods=True),
    "cached-starts": Workload(
        lambda heat: starts(heat, setting="DNS cached"), real_pods=True, dns_cache=True
    ),
}
