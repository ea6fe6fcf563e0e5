"""A Temporal workflow of your own, whose middle step is an MPIJob: prepare, train, evaluate."""

import asyncio
import json
import random
import statistics
import uuid
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

import mpiflow
from mpiflow import pipeline

TASK_QUEUE = "fit-a-line"
STEP_TIMEOUT = timedelta(minutes=1)

Points = list[tuple[int, int]]


@dataclass
class Prepared:
    manifest: dict[str, Any]
    held_out: Points


@activity.defn
async def prepare() -> Prepared:
    """Make noisy points around y = 3x + 7, and a job that trains on most of them."""
    noise = random.Random(0)
    points = [(x, round(3 * x + 7 + noise.gauss(0, 2))) for x in noise.choices(range(100), k=250)]
    manifest = mpiflow.load(Path(__file__).with_name("train.yaml"))
    launcher = manifest["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"][0]
    launcher["env"].append({"name": "POINTS", "value": " ".join(f"{x},{y}" for x, y in points[:200])})
    return Prepared(manifest, held_out=points[200:])


@activity.defn
async def evaluate(job: pipeline.JobResult, held_out: Points) -> str:
    """Read the model from the job's last line, and try it on points that it has not seen."""
    async with mpiflow.AsyncClient(job.namespace) as client:
        [model] = [json.loads(line.text) async for line in client.logs(job.name, tail=1)]
    slope, intercept = model["slope"], model["intercept"]
    error = statistics.fmean(abs(slope * x + intercept - y) for x, y in held_out)
    return f"{job.name} fitted y = {slope:.2f}x + {intercept:.2f}, with a mean error of {error:.2f}"


@workflow.defn
class FitLine:
    @workflow.run
    async def run(self) -> str:
        prepared = await workflow.execute_activity(prepare, start_to_close_timeout=STEP_TIMEOUT)
        job = await pipeline.run_job(prepared.manifest)
        return await workflow.execute_activity(
            evaluate, args=[job, prepared.held_out], start_to_close_timeout=STEP_TIMEOUT
        )


async def main() -> None:
    client = await Client.connect(**ClientConfig.load_client_connect_config())
    activities = [prepare, evaluate, *pipeline.JobActivities().all()]
    async with Worker(client, task_queue=TASK_QUEUE, workflows=[FitLine], activities=activities):
        print(await client.execute_workflow(FitLine.run, id=f"fit-{uuid.uuid4()}", task_queue=TASK_QUEUE))


if __name__ == "__main__":
    asyncio.run(main())
