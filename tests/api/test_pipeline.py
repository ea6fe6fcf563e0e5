"""An MPIJob as one step of a user's own workflow."""

import asyncio
import os
import sys

import pytest
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.worker import Worker

from mpiflow.kube.resources import MPIJOBS
from mpiflow.pipeline import JobActivities
from tests.api.harness import eventually
from tests.api.user_pipeline import Train
from tests.builders import mpijob


@pytest.fixture
def start(space, temporal):
    async def start(manifest, name="train"):
        queue = space.namespace
        return await temporal.start_workflow(Train.run, manifest, id=f"{queue}-{name}", task_queue=queue)

    return start


@pytest.fixture
def worker(space, temporal, light_cluster):
    activities = JobActivities(space.namespace, kubeconfig=str(light_cluster.kubeconfig)).all()
    return lambda: Worker(
        temporal, task_queue=space.namespace, workflows=[Train], activities=activities, max_cached_workflows=0
    )


async def cause_of(handle):
    with pytest.raises(WorkflowFailureError) as failure:
        await handle.result()
    return failure.value.cause.cause or failure.value.cause


async def test_the_step_ends_as_its_job_does(space, start, worker):
    await space.create(mpijob("taken", workers=0))
    async with worker():
        good = await start(mpijob(workers=0, exit_code=0) | {"metadata": {"generateName": "pi-"}})
        bad = await start(mpijob("bad", workers=0, exit_code=3, run_policy={"backoffLimit": 0}), "bad")
        invalid, taken = await start(mpijob(workers=-1), "invalid"), await start(mpijob("taken"), "taken")
        cancelled, ended = [await start(mpijob(name, workers=0), name) for name in ("cancelled", "ended")]

        result = await good.result()
        assert (await space.status(result.name))["state"] == "Succeeded"
        failure = await cause_of(bad)
        assert (failure.type, "exited with code 3" in failure.message) == ("BackoffLimitExceeded", True)
        assert (await cause_of(invalid)).type == "InvalidJobError"
        assert "generateName" in (await cause_of(taken)).message

        for name in ("cancelled", "ended"):
            await space.until_exists(MPIJOBS, name)
        await asyncio.gather(cancelled.cancel(), ended.terminate())
        assert isinstance(await cause_of(cancelled), CancelledError)
        for name in ("cancelled", "ended"):
            status = await space.until_state("Failed", name)
            assert status["message"] == f"Cancelled by workflow {space.namespace}-{name}"
    assert (await space.status("taken"))["state"] == "Running"


async def test_the_step_survives_its_worker(space, start, worker, light_cluster):
    handles = {name: await start(mpijob(name, workers=0), name) for name in ("pi", "cancelled", "deleted")}

    async def all_reported():
        steps = [(await each.describe()).raw_description.pending_activities for each in handles.values()]
        return all("Running" in str([each.heartbeat_details for each in step]) for step in steps)

    env = os.environ | light_cluster.env
    killed = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "tests.api.user_pipeline", space.namespace, env=env
    )
    try:
        await eventually(all_reported)
    finally:
        killed.kill()
        await killed.wait()
    uid = (await space.get(MPIJOBS, "pi"))["metadata"]["uid"]
    await handles["cancelled"].cancel()
    await space.delete(MPIJOBS, "deleted")

    async with worker():
        assert "Cancelled by workflow" in (await space.until_state("Failed", "cancelled"))["message"]
        assert "was deleted" in (await cause_of(handles["deleted"])).message

        async def taken_over():
            (step,) = (await handles["pi"].describe()).raw_description.pending_activities
            return step.attempt > 1 and step.HasField("last_started_time")

        await eventually(taken_over)
    # That was a graceful shutdown, which cancels activities. The job must not notice.
    await space.exit("pi-launcher", 0)
    async with worker():
        result = await handles["pi"].result()
    assert (result.uid, result.attempts) == (uid, 1)
    assert await space.names(MPIJOBS) == ["cancelled", "pi"]
