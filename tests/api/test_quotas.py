"""Jobs under a ResourceQuota, which admits their pods one at a time."""

import asyncio

from mpiflow.kube.resources import Resource
from tests.api.harness import eventually
from tests.builders import mpijob

QUOTAS = Resource.of("v1", "ResourceQuota")


async def limit(space, hard):
    quota = {"apiVersion": "v1", "kind": QUOTAS.kind, "metadata": {"name": "few"}, "spec": {"hard": hard}}
    await space.create(quota)

    async def is_enforced():
        return (await space.get(QUOTAS, "few")).get("status", {}).get("used")

    await eventually(is_enforced)


async def test_jobs_that_each_hold_part_of_a_quota_run_one_at_a_time(space):
    jobs = ("a", "b", "c")
    await limit(space, {"pods": "0"})
    for name in jobs:
        await space.create(mpijob(name, workers=3, exit_code=0))
    await asyncio.gather(*(space.until_waiting("QuotaExceeded", name) for name in jobs))
    await space.patch(QUOTAS, "few", {"spec": {"hard": {"pods": "6"}}})
    statuses = await asyncio.gather(*(space.until_state("Succeeded", name) for name in jobs))
    assert [status.get("failures", 0) for status in statuses] == [0, 0, 0]


async def test_launchers_kept_for_their_logs_make_room_for_the_next(space):
    await limit(space, {"count/pods": "3"})
    await space.create(mpijob(workers=1, exit_code=1, run_policy={"backoffLimit": 2}))
    assert (await space.until_state("Failed"))["attempt"] == 3
    await space.until_pods("pi-worker-0", "pi-launcher-2", "pi-launcher-3")
