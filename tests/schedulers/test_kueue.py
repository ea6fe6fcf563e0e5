"""Jobs under the real Kueue, with its stock MPIJob integration and the default scheduler."""

import pytest

from mpiflow.job import names
from mpiflow.kube.resources import MPIJOBS, PODS, Resource
from mpiflow.local import simulator
from tests.api.harness import condition, eventually, outcomes
from tests.schedulers import peers
from tests.schedulers.room import every_launcher_policy, pods_of

API = "kueue.x-k8s.io/v1beta2"
WORKLOADS = Resource.of(API, "Workload")
QUEUED = {names.KUEUE_LABEL: "team"}


@pytest.fixture(scope="module")
def scheduler(get_cluster):
    with peers.kueue(get_cluster), peers.default_scheduler(get_cluster()):
        yield "none"


async def define(room, kind, name, **fields):
    await room.kube.create({"apiVersion": API, "kind": kind, "metadata": {"name": name}, **fields})


async def open_queue(room, quota, **flavor):
    name = room.namespace
    await define(room, "ResourceFlavor", name, spec=flavor)
    flavors = [{"name": name, "resources": [{"name": room.device, "nominalQuota": quota}]}]
    spec = {
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": [room.device], "flavors": flavors}],
    }
    await define(room, "ClusterQueue", name, spec=spec)
    local = {"metadata": {"name": "team"}, "spec": {"clusterQueue": name}}
    await room.create({"apiVersion": API, "kind": "LocalQueue", **local})


async def until_workload(room, job, kind, status):
    async def check():
        for workload in await room.kube.items(WORKLOADS, room.namespace):
            found = condition(workload.get("status", {}), kind)
            if workload["metadata"]["ownerReferences"][0]["name"] == job and found.get("status") == status:
                return found
        return None

    return await eventually(check, f"{job}'s Workload has {kind}={status}")


@every_launcher_policy
async def test_with_quota_for_one_job_two_run_in_turn(room, policy):
    await room.add_node(devices=100)
    for job in "ab":
        await room.submit(job, labels=QUEUED, launcherCreationPolicy=policy)
    await open_queue(room, quota=7)

    first = await room.until_one_runs("a", "b")
    second = "b" if first == "a" else "a"
    await until_workload(room, first, "PodsReady", "True")
    await until_workload(room, second, "QuotaReserved", "False")
    status = await room.until_state("Suspended", second)
    assert status["message"] == "waiting for Kueue to admit it from queue team"
    assert await room.names(PODS) == pods_of(first)

    await room.finish(first)
    assert (await until_workload(room, first, "Finished", "True"))["reason"] == "Succeeded"
    assert outcomes(await room.finish(second)) == [("Succeeded", "Completed")]


async def test_quota_is_kept_between_attempts_and_freed_by_failure(room):
    await room.add_node(devices=100)
    await open_queue(room, quota=4)
    await room.submit(labels=QUEUED, run_policy={"backoffLimit": 1, "disruptionLimit": 7})
    await room.until_state("Running")
    await room.submit("next", labels=QUEUED)

    await room.exit("pi-launcher", 1)
    await room.until_state("Running", attempt=2)
    assert await room.pods("next") == []
    # Kueue's Go types lack this field, and it has patched the job twice.
    assert (await room.get(MPIJOBS, "pi"))["spec"]["runPolicy"]["disruptionLimit"] == 7

    await room.exit("pi-launcher-2", 1)
    assert (await until_workload(room, "pi", "Finished", "True"))["reason"] == "Failed"
    await room.finish("next")


async def test_every_pod_goes_where_its_flavor_says(room):
    taint = {"key": "spot", "effect": "NoSchedule"}
    await room.add_node(devices=100, name="plain")
    spot = await room.add_node(devices=4, name="spot", labels={"pool": "spot"}, taints=[taint])
    await open_queue(room, quota=4, nodeLabels={"pool": "spot"}, tolerations=[taint | {"operator": "Exists"}])
    await room.submit(labels=QUEUED)
    await room.until_state("Running")
    assert [pod["spec"]["nodeName"] for pod in await room.pods()] == [spot] * 4


async def test_topology_aware_placement_keeps_every_attempt_in_one_rack(room):
    levels = [{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}]
    await define(room, "Topology", room.namespace, spec={"levels": levels})
    pool = {"pool": room.namespace}
    await room.add_node(devices=2, name="small", labels=pool | {"rack": "1"})
    rack = {await room.add_node(devices=2, name=name, labels=pool | {"rack": "2"}) for name in "ab"}
    await open_queue(room, quota=6, nodeLabels=pool, topologyName=room.namespace)
    together = {"kueue.x-k8s.io/podset-required-topology": "rack", "kueue.x-k8s.io/podset-group-name": "all"}
    await room.submit(labels=QUEUED, pods=together)
    await room.until_state("Running")
    await room.exit("pi-launcher", 1)
    await room.until_state("Running", attempt=2)
    await room.evict("pi-launcher-2")
    await room.until_state("Running", attempt=3)
    assert {pod["spec"]["nodeName"] for pod in await room.pods()} == rack


async def test_a_preempted_job_keeps_its_quota_until_it_has_stopped_and_comes_back_for_free(room):
    await room.add_node(devices=100)
    await open_queue(room, quota=4)
    await define(room, "WorkloadPriorityClass", room.namespace, value=100)
    await room.submit(labels=QUEUED, run_policy={"backoffLimit": 0})
    await room.until_state("Running")
    saving = {"metadata": {"annotations": {simulator.STOP_CODE: "never"}}}
    await room.patch(PODS, "pi-launcher", saving)

    await room.submit("urgent", labels=QUEUED | {"kueue.x-k8s.io/priority-class": room.namespace})
    assert (await until_workload(room, "pi", "Evicted", "True"))["reason"] == "Preempted"
    await room.until(lambda status: not status["replicaStatuses"]["Worker"].get("active"))
    await room.until_pods("pi-launcher")
    await until_workload(room, "pi", "QuotaReserved", "True")

    await room.exit("pi-launcher", 143)
    await room.until_state("Running", "urgent")
    assert await room.holders() == pods_of("urgent")
    await room.finish("urgent")
    assert outcomes(await room.finish()) == [("Stopped", "Suspended"), ("Succeeded", "Completed")]
