"""What the operator tells Prometheus and its log."""

import asyncio
import json
import re
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from temporalio.client import Client

from mpiflow.kube.resources import MPIJOBS
from tests.api.harness import eventually
from tests.builders import mpijob
from worker.metrics import Metrics


async def scrape(operator):
    async with aiohttp.request("GET", operator.metrics_url) as response:
        families = text_string_to_metric_families(await response.text())
    samples = (sample for family in families for sample in family.samples)
    return {(s.name, *(value for _, value in sorted(s.labels.items()))): s.value for s in samples}


def job_counts(metrics):
    return [metrics[(f"mpi_operator_jobs_{kind}_total",)] for kind in ("created", "successful", "failed")]


async def test_metrics_are_served_before_temporal_is_reached():
    metrics = Metrics(exported=True)
    assert b"mpi_operator_is_leader 0.0" in await metrics.export()
    _listening = metrics.temporal_runtime()
    assert b"mpi_operator_is_leader 0.0" in await metrics.export()


async def test_each_job_counts_once_and_its_series_goes_with_it(bare_space, bare_cluster, start_operator):
    space, operator = bare_space, await start_operator()
    await space.create(mpijob(workers=1))
    await space.create(mpijob("bad", workers=0, exit_code=1, run_policy={"backoffLimit": 1}))
    await space.create(mpijob("theirs", run_policy={"managedBy": "kueue.x-k8s.io/multikueue"}))
    await space.until_state("Running")
    temporal = await Client.connect(bare_cluster.temporal_address)
    await temporal.get_workflow_handle(f"{space.namespace}/pi").terminate()
    await space.evict("pi-launcher")
    await asyncio.gather(space.until_state("Running", attempt=2), space.until_state("Failed", "bad"))

    async def until(check):
        async def passes():
            return check(metrics := await scrape(operator)) and metrics

        return await eventually(passes)

    metrics = await until(lambda m: m["mpiflow_jobs", "Running"] == m["mpiflow_jobs", "Failed"] == 1)
    assert job_counts(metrics) == [2, 0, 1]
    assert metrics[("mpi_operator_is_leader",)] == 1
    assert {key[1:] for key in metrics if key[0] == "mpi_operator_job_info"} == {
        ("pi-launcher", space.namespace),
        ("bad-launcher", space.namespace),
    }
    assert metrics["mpiflow_attempts_total", "Disrupted", "EvictionByEvictionAPI"] == 1
    assert sum(n for key, n in metrics.items() if key[:2] == ("mpiflow_attempts_total", "Failed")) == 2
    assert metrics[("mpiflow_time_to_running_seconds_count",)] >= 1
    assert metrics[("mpiflow_time_to_recover_seconds_count",)] >= 1
    assert metrics["mpiflow_api_requests_total", "201", "POST"] > 0
    page = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    served = {re.sub("_(bucket|count|sum|total)$", "", key[0]) for key in metrics}
    documented = set(re.findall(r"`((?:mpi|temporal)\w*?_\w*?)(?:_total)?`", page))
    assert documented - served <= {"mpiflow_jobs_waiting"}  # It has series only while jobs wait.
    assert {name for name in served if name.startswith("mpi")} <= documented

    # The next operator replays the running workflow, and counts only what happens from then on.
    await asyncio.to_thread(operator.stop)
    lines = [json.loads(line) for line in operator.log.read_text().splitlines()]
    assert ("job is Failed", f"{space.namespace}/bad") in [(line["event"], line.get("job")) for line in lines]
    operator = await start_operator()
    await until(lambda m: m[("mpi_operator_is_leader",)])
    await space.exit("pi-launcher-2", 0)
    assert job_counts(await until(lambda m: m["mpiflow_jobs", "Succeeded"])) == [0, 1, 0]
    for name in ("pi", "bad"):
        await space.delete(MPIJOBS, name)
    await until(lambda m: not any(key[0] == "mpi_operator_job_info" for key in m))
