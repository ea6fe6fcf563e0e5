"""A job of four real Open MPI ranks, timed by its log's own time stamps."""

import asyncio
import time
from datetime import datetime

from benchmarks.driver import Driver
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import MPIJOBS, PODS
from mpiflow.local.images import catalog

NAME = "ranks"
_MARK = b"rank-is-up"


async def start(driver: Driver, name: str = NAME, **run_policy: object) -> float:
    """Return the seconds from submission to a rank's first output."""
    container = {"name": "main", "image": catalog.OPEN_MPI_4, "imagePullPolicy": "Never"}
    rank = ["sh", "-c", f"echo {_MARK.decode()}; exec sleep 600"]
    launcher = {**container, "command": ["mpirun", "--allow-run-as-root", "-n", "4", *rank]}
    # As in mpi-operator's images: a stock sshd refuses the way it mounts the keys.
    worker = {**container, "command": ["/usr/sbin/sshd", "-De", "-o", "StrictModes=no"]}
    submitted = time.time()
    await driver.submit(name, 4, launcher=launcher, worker=worker, **run_policy)
    return await _seconds_to_next_rank(driver, name, submitted)


async def evict_worker(driver: Driver) -> float:
    """Return the seconds until ranks run again."""
    pod, evicted = f"{NAME}-worker-1", time.time()
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    await driver.kube.request("POST", PODS.path(driver.namespace, pod, "eviction"), eviction)
    return await _seconds_to_next_rank(driver, NAME, evicted)


async def remove(driver: Driver, name: str = NAME) -> None:
    """So that the next job has the nodes to itself."""
    await driver.kube.request("DELETE", MPIJOBS.path(driver.namespace, name))
    await driver.until(name, lambda: driver.pod_count(name) == 0)


async def _seconds_to_next_rank(driver: Driver, name: str, since: float) -> float:
    async with asyncio.timeout(120):
        while True:
            await asyncio.sleep(0.3)
            for pod in driver.launchers(name):
                path = PODS.path(driver.namespace, pod["metadata"]["name"], "log")
                try:
                    log = b"".join(
                        [chunk async for chunk in driver.kube.stream(path, {"timestamps": "true"})]
                    )
                except ApiError:  # It has not started.
                    continue
                stamps = (line.split()[0].decode() for line in log.splitlines() if line.endswith(_MARK))
                delays = (datetime.fromisoformat(stamp).timestamp() - since for stamp in stamps)
                if later := [delay for delay in delays if delay > 0]:
                    return min(later)
