"""The workloads on which mpiflow and mpi-operator are compared. Each returns its figures by name."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime

from benchmarks.contenders import Heat
from benchmarks.driver import Driver, timed
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import MPIJOBS, PODS
from mpiflow.local.images import catalog

Figures = dict[str, float]

_RANK_MARK = b"rank-is-up"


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


async def first_rank(heat: Heat) -> Figures:
    seconds = await _start_ranks(heat.driver)
    await _remove(heat.driver)
    return {"Real pods: submit to first rank (s)": seconds}


async def first_rank_with_dns_cache(heat: Heat) -> Figures:
    return {
        f"{name.removesuffix(' (s)')}, DNS cache of 30 s (s)": value
        for name, value in (await first_rank(heat)).items()
    }


async def drain(heat: Heat) -> Figures:
    driver = heat.driver
    await _start_ranks(driver)
    await asyncio.sleep(2)
    evicted = time.time()
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "ranks-worker-1"}}
    await driver.kube.request("POST", PODS.path(driver.namespace, "ranks-worker-1", "eviction"), eviction)
    seconds = await _next_rank(driver, evicted) - evicted
    await _remove(driver)
    return {"Real pods: an evicted worker to ranks running again (s)": seconds}


async def _start_ranks(driver: Driver) -> float:
    container = {"name": "main", "image": catalog.OPEN_MPI_4, "imagePullPolicy": "Never"}
    ranks = ["sh", "-c", f"echo {_RANK_MARK.decode()}; exec sleep 600"]
    submitted = time.time()
    launcher = {**container, "command": ["mpirun", "--allow-run-as-root", "-n", "4", *ranks]}
    # As in mpi-operator's images: a stock sshd refuses the way it mounts the keys.
    worker = {**container, "command": ["/usr/sbin/sshd", "-De", "-o", "StrictModes=no"]}
    await driver.submit("ranks", 4, launcher=launcher, worker=worker)
    return await _next_rank(driver, submitted) - submitted


async def _next_rank(driver: Driver, after: float) -> float:
    """By the log's own time stamps, so that how often we look makes no difference."""
    async with asyncio.timeout(120):
        while True:
            await asyncio.sleep(1)
            for pod in driver.launchers("ranks"):
                path = PODS.path(driver.namespace, pod["metadata"]["name"], "log")
                try:
                    log = b"".join(
                        [chunk async for chunk in driver.kube.stream(path, {"timestamps": "true"})]
                    )
                except ApiError:  # It has not started.
                    continue
                stamps = [line.split()[0].decode() for line in log.splitlines() if line.endswith(_RANK_MARK)]
                if times := [
                    t for stamp in stamps if (t := datetime.fromisoformat(stamp).timestamp()) > after
                ]:
                    return min(times)


async def _remove(driver: Driver) -> None:
    """So that the next heat has the nodes to itself."""
    await driver.kube.request("DELETE", MPIJOBS.path(driver.namespace, "ranks"))
    await driver.until("ranks", lambda: driver.pod_count("ranks") == 0)


WORKLOADS = {
    "wide": Workload(wide, round_trip=0.010),
    "small": Workload(small),
    "burst": Workload(burst),
    "drain": Workload(drain, real_pods=True),
    "first-rank": Workload(first_rank, real_pods=True),
    "dns-cache": Workload(first_rank_with_dns_cache, real_pods=True, dns_cache=True),
}
