"""A user's workflow, with Temporal's default sandbox and data converter, and a worker that can be killed."""

import asyncio
import os
import sys
from datetime import timedelta

from temporalio import workflow

from mpiflow import pipeline


@workflow.defn
class Train:
    @workflow.run
    async def run(self, manifest: dict) -> pipeline.JobResult:
        return await pipeline.run_job(manifest, heartbeat_timeout=timedelta(seconds=3))


async def main(namespace):
    from temporalio.client import Client
    from temporalio.worker import Worker

    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    activities = pipeline.JobActivities(namespace).all()
    await Worker(
        client, task_queue=namespace, workflows=[Train], activities=activities, max_cached_workflows=0
    ).run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
