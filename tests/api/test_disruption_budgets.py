"""PodDisruptionBudgets over a job's pods, under the real disruption controller."""

import asyncio

import pytest

from mpiflow.job import names
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import DISRUPTION_BUDGETS, MPIJOBS
from tests.api import roles
from tests.api.harness import eventually
from tests.builders import mpijob


async def add_budget(space, name, labels=None, **amount):
    selector = {"matchLabels": {names.JOB_LABEL: name} | (labels or {})}
    kind = {"apiVersion": DISRUPTION_BUDGETS.api, "kind": DISRUPTION_BUDGETS.kind}
    await space.create({**kind, "metadata": {"name": name}, "spec": {"selector": selector, **amount}})


async def until_allowed(space, name, count):
    async def check():
        return (await space.get(DISRUPTION_BUDGETS, name))["status"]["disruptionsAllowed"] == count

    await eventually(check, f"{name} allows {count}")


async def until_companions(space, expected):
    """By the budget that each accompanies, how many pods it asks for."""

    async def check():
        found = await space.kube.items(DISRUPTION_BUDGETS, space.namespace)
        owned = (each for each in found if "ownerReferences" in each["metadata"])
        return {
            e["metadata"]["ownerReferences"][0]["name"]: e["spec"]["minAvailable"] for e in owned
        } == expected

    await eventually(check, f"the companions are {expected}")


async def test_a_budget_that_miscounts_lets_no_eviction_through(light_cluster, space):
    amounts = {
        "none": {"maxUnavailable": 0},
        "one": {"maxUnavailable": 1},
        "tenth": {"maxUnavailable": "10%"},
        "all": {"minAvailable": "100%"},
    }
    for name, amount in amounts.items():
        await space.create(mpijob(name))
        await space.until_state("Running", name)
        await add_budget(space, name, **amount)
    await until_allowed(space, "none", 1)  # The miscount itself.
    for name in amounts:
        assert (
            f"PodDisruptionBudget {name} " in (await space.until_event("EvictionsBlocked", name))["message"]
        )
        for pod in ("launcher", "worker-0"):
            with pytest.raises(ApiError, match="more than one PodDisruptionBudget"):
                await space.evict(f"{name}-{pod}")

    await asyncio.to_thread(
        light_cluster.kubectl, "scale", "mpijob/all", "--replicas=3", "-n", space.namespace
    )
    await space.exit("none-launcher", 0)
    await space.delete(MPIJOBS, "tenth")
    await until_companions(space, {"one": 3, "all": 4})
    await space.delete(DISRUPTION_BUDGETS, "all")
    await space.patch(DISRUPTION_BUDGETS, "one", {"spec": {"maxUnavailable": None, "minAvailable": 0}})
    await until_companions(space, {})
    await space.evict("all-worker-0")


async def test_a_budget_that_counts_rightly_is_left_alone(space):
    await add_budget(space, "workers", {names.ROLE_LABEL: names.WORKER}, maxUnavailable=1)
    await add_budget(space, "whole", minAvailable=2)
    await add_budget(space, "wrong", maxUnavailable=0)
    for name in ("workers", "whole", "wrong"):
        await space.create(mpijob(name))
        await space.until_state("Running", name)
    await until_companions(space, {"wrong": 3})
    for name in ("workers", "whole"):
        await until_allowed(space, name, 1)
        await space.evict(f"{name}-worker-0")


async def test_jobs_run_without_the_right_to_budgets(bare_space, start_operator, monkeypatch):
    render = roles.render

    def without_budgets(*args, **options):
        manifests = render(*args, **options)
        for role in (each for each in manifests if "rules" in each):
            role["rules"] = [rule for rule in role["rules"] if rule["apiGroups"] != ["policy"]]
        return manifests

    monkeypatch.setattr(roles, "render", without_budgets)
    await add_budget(bare_space, "pi", maxUnavailable=0)
    await start_operator()
    await bare_space.create(mpijob())
    await bare_space.until_state("Running")
    assert await bare_space.names(DISRUPTION_BUDGETS) == ["pi"]
