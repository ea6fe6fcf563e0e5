"""Jobs under the real Volcano scheduler, coscheduling plugin and YuniKorn."""

import asyncio

import pytest

from mpiflow.kube.resources import PODS
from mpiflow.local import simulator
from tests.api.harness import eventually, outcomes
from tests.schedulers import peers
from tests.schedulers.room import every_launcher_policy, pods_of

SCHEDULERS = {"volcano": peers.volcano, peers.COSCHEDULING: peers.coscheduling, "yunikorn": peers.yunikorn}


@pytest.fixture(scope="module", params=SCHEDULERS)
def scheduler(request, get_cluster):
    with SCHEDULERS[request.param](get_cluster):
        yield request.param


@every_launcher_policy
async def test_with_room_for_one_job_two_run_in_turn_and_neither_holds_part_of_it(room, policy):
    # A job takes four. YuniKorn's placeholders take whatever is free, so it gets no fifth and no tie.
    rivals, devices = ("a", 4) if room.scheduler == "yunikorn" else ("ab", 5)
    await asyncio.gather(*(room.submit(job, launcherCreationPolicy=policy) for job in rivals))
    for job in rivals:
        await room.until_unschedulable(job)
    await room.add_node(devices=devices)

    first = await room.until_one_runs(*rivals)
    second = "b" if first == "a" else "a"
    if second not in rivals:
        await room.submit(second, launcherCreationPolicy=policy)
    await room.until_unschedulable(second)
    await room.until_holders(*pods_of(first))
    await room.finish(first)
    await room.until_holders(*pods_of(second))
    assert outcomes(await room.finish(second)) == [("Succeeded", "Completed")]
    await room.until_holders()


async def test_the_workers_of_two_jobs_do_not_take_the_room_of_both_late_launchers(room):
    for job in "ab":
        await room.submit(job, workers=1, launcherCreationPolicy="WaitForWorkersReady")
    for job in "ab":
        await room.until_unschedulable(job)
    await room.add_node(devices=2)
    first = await room.until_one_runs("a", "b")
    await room.finish(first)
    await room.finish("b" if first == "a" else "a")


@every_launcher_policy
async def test_in_a_full_room_a_job_gets_its_place_back(room, policy):
    await room.add_node(devices=4)
    await room.submit(launcherCreationPolicy=policy)
    await room.until_state("Running")

    # After a failure, with the same workers.
    workers = await room.worker_uids()
    await room.exit("pi-launcher", 1)
    await room.until_state("Running", attempt=2)
    assert await room.worker_uids() == workers

    # After losing a worker.
    await room.evict("pi-worker-1")

    async def is_replaced():
        pod = await room.get(PODS, "pi-worker-1")
        return pod and pod["metadata"]["uid"] != workers["pi-worker-1"] and pod["spec"].get("nodeName")

    await eventually(is_replaced)

    # After losing the launcher, with new workers.
    await room.evict("pi-launcher-2")
    await room.until_state("Running", attempt=3)
    await room.until_holders(*pods_of("pi", attempt=3))

    # After a suspension.
    await room.edit(runPolicy={"suspend": True})
    await room.until_holders()
    await room.edit(runPolicy={"suspend": False})
    await room.until_state("Running", attempt=4)
    await room.until_holders(*pods_of("pi", attempt=4))
    await room.finish()


async def test_a_worker_lost_before_any_pod_has_started_is_replaced(room):
    await room.add_node(devices=4)
    await room.submit(pods={simulator.MANUAL: ""})  # As if they were pulling a large image.
    await room.until_holders(*pods_of("pi"))
    before = await room.worker_uids()
    # Give the scheduler some rounds to see the gang whole, and then without one of its pods.
    await asyncio.sleep(2)
    await room.delete(PODS, "pi-worker-1")
    await asyncio.sleep(2)
    await room.delete(PODS, "pi-worker-1", gracePeriodSeconds=0)
    await room.until_holders(*pods_of("pi"))
    assert (await room.worker_uids())["pi-worker-1"] != before["pi-worker-1"]


async def test_a_gang_that_is_too_large_starts_no_pod_and_runs_once_it_is_scaled_down(room):
    await room.add_node(devices=3)
    await room.submit(workers=4)
    assert await room.until_unschedulable()
    assert not any(pod["spec"].get("nodeName") for pod in await room.pods("pi"))
    await room.edit(mpiReplicaSpecs={"Worker": {"replicas": 2}})
    await room.until_state("Running")

    await room.add_node(devices=2, name="b")
    await room.edit(mpiReplicaSpecs={"Worker": {"replicas": 4}})
    await room.until(lambda status: status["readyWorkers"] == "4/4")
    assert "lastWorkerLoss" not in await room.finish()


@every_launcher_policy
async def test_spare_workers_do_not_keep_the_launcher_out(room, policy):
    await room.add_node(devices=4)
    await room.submit(workers=5, scheduling={"minAvailable": 3}, launcherCreationPolicy=policy)
    await room.until(lambda status: (status["state"], status["readyWorkers"]) == ("Running", "3/5"))
    await room.exit("pi-launcher", 1)  # A waiting worker takes its place.
    await room.until_state("Running", attempt=2)
    await room.finish()


async def test_a_job_that_ends_while_it_waits_never_takes_the_room(room):
    await room.submit("late", run_policy={"cleanPodPolicy": "None"})
    await room.until_unschedulable("late")
    await room.edit("late", runPolicy={"activeDeadlineSeconds": 1})
    await room.until_state("Failed", "late")
    await room.until_pods()

    await room.add_node(devices=4)
    await room.submit()
    await room.finish()


async def test_a_job_with_no_workers_is_retried(room):
    await room.add_node(devices=1)
    await room.submit(workers=0)
    await room.until_state("Running")
    await room.exit("pi-launcher", 1)
    await room.until_state("Running", attempt=2)
    await room.finish()
