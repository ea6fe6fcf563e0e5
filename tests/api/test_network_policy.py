"""The --network-policy option. Nothing here enforces a policy, so we check what it selects."""

import asyncio

from mpiflow.job import names
from mpiflow.kube.resources import NETWORK_POLICIES, PODS
from tests.api.harness import eventually
from tests.builders import mpijob


async def test_a_policy_guards_a_jobs_own_pods_from_before_they_exist_until_it_expires(
    bare_space, start_operator
):
    space = bare_space
    without = await start_operator()
    await space.create(mpijob("other"))
    await space.until_state("Running", "other")
    assert await space.names(NETWORK_POLICIES) == []
    await asyncio.to_thread(without.stop)

    await start_operator("--network-policy")
    await space.until_exists(NETWORK_POLICIES, "other")
    theirs = {"apiVersion": NETWORK_POLICIES.api, "kind": "NetworkPolicy", "spec": {"podSelector": {}}}
    await space.create(theirs | {"metadata": {"name": "taken"}})
    await space.create(mpijob("taken"))
    await space.create(mpijob(run_policy={"ttlSecondsAfterFinished": 0}))
    await space.until_state("Running")

    assert "NetworkPolicy" in await space.until_waiting("ErrResourceExists", "taken")
    assert await space.names(PODS, labelSelector=f"{names.JOB_LABEL}=taken") == []

    spec = (await space.get(NETWORK_POLICIES, "pi"))["spec"]
    assert spec["policyTypes"] == ["Ingress"]
    assert spec["ingress"] == [{"from": [{"podSelector": spec["podSelector"]}]}]
    selected = await space.names(PODS, labelSelector=names.selector(spec["podSelector"]["matchLabels"]))
    assert selected == ["pi-launcher", "pi-worker-0", "pi-worker-1"]

    async def restored():
        return (await space.get(NETWORK_POLICIES, "pi") or {}).get("spec") == spec

    await space.patch(NETWORK_POLICIES, "pi", {"spec": {"ingress": [{}]}})
    await eventually(restored)
    await space.delete(NETWORK_POLICIES, "pi")
    await eventually(restored)

    await space.exit("pi-launcher", 0)
    await space.until_gone(NETWORK_POLICIES, "pi")
