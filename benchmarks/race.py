"""The workloads on which mpiflow and mpi-operator are compared. Each returns its figures by name."""

import asyncio
import statistics
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from benchmarks import ranks
from benchmarks.contenders import Heat
from benchmarks.driver import timed

Figures = dict[str, float]


@dataclass(frozen=True)
class Workload:
    run: Callable[..., Awaitable[Figures]]  # Takes a Heat, and perhaps a size.
    round_trip: float = 0
    real_pods: bool = False
    dns_cache: bool = False

    def of_size(self, size: int) -> "Workload":
        return replace(self, run=lambda heat: self.run(heat, size))


async def wide(heat: Heat, workers: int = 1000) -> Figures:
    """Nothing schedules the pods, so this is the operator's and the API server's work alone."""

    async def create() -> None:
        await heat.driver.submit("wide", workers)
        await heat.driver.until("wide", lambda: heat.driver.pod_count("wide") >= workers)

    return {f"{workers:,} workers, API 10 ms away: until every worker exists (s)": await timed(create())}


async def small(heat: Heat) -> Figures:
    seconds = []
    async with heat.driver.simulator:
        for number in range(3):
            await asyncio.sleep(2.5)  # Lets mpi-operator's rate limit fill up again.
            seconds.append(await timed(heat.driver.run(f"small-{number}", 2)))
    return {"One small job: submit to Running, plus exit to Succeeded (s)": statistics.median(seconds)}


async def burst(heat: Heat, jobs: int = 100) -> Figures:
    driver, names = heat.driver, [f"burst-{number}" for number in range(jobs)]
    async with driver.simulator:
        before = heat.cpu_seconds()
        seconds = await timed(asyncio.gather(*(driver.run(name, 4) for name in names)))
        for name in names:
            await driver.until(name, lambda name=name: driver.pod_count(name) == 1)
        await asyncio.sleep(1)  # For the last Events.
        cpu = heat.cpu_since(before)
    return {
        f"{jobs} jobs of 4 workers at once: until all succeed (s)": seconds,
        "API writes per job in that burst": 1 + heat.writes() / jobs,
        **{f"  CPU per job in that burst: {name} (ms)": 1000 * used / jobs for name, used in cpu.items()},
    }


async def first_rank(heat: Heat, setting: str = "DNS not cached") -> Figures:
    seconds = await ranks.start(heat.driver)
    await ranks.remove(heat.driver)
    return {f"Real pods, {setting}: submit to first rank (s)": seconds}


async def drain(heat: Heat) -> Figures:
    await ranks.start(heat.driver)
    await asyncio.sleep(2)
    seconds = await ranks.evict_worker(heat.driver)
    await ranks.remove(heat.driver)
    return {"Real pods: an evicted worker to ranks running again (s)": seconds}


WORKLOADS = {
    "wide": Workload(wide, round_trip=0.010),
    "small": Workload(small),
    "burst": Workload(burst),
    "drain": Workload(drain, real_pods=True),
    "first-rank": Workload(first_rank, real_pods=True),
    "dns-cache": Workload(
        lambda heat: first_rank(heat, "DNS cached for 30 s"), real_pods=True, dns_cache=True
    ),
}
