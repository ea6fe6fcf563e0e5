"""Gang back ends against the API server and the schedulers' real CRDs. No scheduler runs here."""

import asyncio
import json
from pathlib import Path

import pytest

from mpiflow.job import quantities
from mpiflow.kube.resources import MPIJOBS, PODS, RUNTIME_CLASSES, Resource
from mpiflow.local import simulator
from tests.api.harness import condition, eventually, outcomes
from tests.builders import mpijob, template

CRDS = Path(__file__).resolve().parents[3] / "shared" / "crds"
VOLCANO = Resource.of("scheduling.volcano.sh/v1beta1", "PodGroup")
COSCHEDULING = Resource.of("scheduling.x-k8s.io/v1alpha1", "PodGroup")
CRD_FILES = {
    VOLCANO: "volcano-podgroups-v1.15.1.yaml",
    COSCHEDULING: "scheduler-plugins-podgroups-v0.34.7.yaml",
}
ALL_PODS = ("pi-launcher", "pi-worker-0", "pi-worker-1")


@pytest.fixture(scope="module")
def crd_files():
    if not CRDS.is_dir():
        pytest.skip(f"the schedulers' CRDs are not in {CRDS}")
    return {kind: f"--filename={CRDS / name}" for kind, name in CRD_FILES.items()}


@pytest.fixture(scope="module")
def crds(crd_files, light_cluster):
    files = crd_files.values()
    light_cluster.kubectl("apply", "--server-side", *files)
    light_cluster.kubectl.wait_for_crds()
    yield
    light_cluster.kubectl("delete", *files)


def gang(scheduler, name="pi", *, unplaced=False, policy=None, run_policy=None, **spec):
    role = {
        "template": template({simulator.MANUAL: ""} if unplaced else {}, resources={"limits": {"cpu": 1}})
    }
    run_policy = {"schedulingPolicy": {"scheduler": scheduler, **(policy or {})}, **(run_policy or {})}
    return mpijob(name, launcher=role, worker=role, run_policy=run_policy, **spec)


async def until_group(space, kind, test):
    async def check():
        group = await space.get(kind, "pi")
        return group if group and test(group) else None

    return await eventually(check, "the PodGroup is as it should be")


@pytest.mark.parametrize(
    ("scheduler", "kind", "own_fields", "membership"),
    [
        (
            "volcano",
            VOLCANO,
            {"queue": "team", "priorityClassName": "system-node-critical"},
            ("annotations", "scheduling.k8s.io/group-name"),
        ),
        (
            "plugins",
            COSCHEDULING,
            {"scheduleTimeoutSeconds": 30},
            ("labels", "scheduling.x-k8s.io/pod-group"),
        ),
    ],
    ids=["volcano", "coscheduling"],
)
async def test_the_life_of_a_pod_group(crds, space, scheduler, kind, own_fields, membership):
    policy = {"queue": "team", "priorityClass": "system-node-critical", "scheduleTimeoutSeconds": 30}
    before = (await space.kube.request("GET", PODS.path(space.namespace))).version
    job = await space.create(gang(scheduler, policy=policy))
    await space.until_state("Running")
    group = await space.get(kind, "pi")
    assert group["spec"] == {"minMember": 3, "minResources": {"cpu": "3"}, **own_fields}
    assert group["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
    for pod in await space.kube.items(PODS, space.namespace):
        assert (pod["spec"]["schedulerName"], pod["metadata"][membership[0]][membership[1]]) == (
            scheduler,
            "pi",
        )
    events = space.kube.watch(PODS, space.namespace, before)
    _, first_pod = await anext(events)
    await events.aclose()
    assert int(group["metadata"]["resourceVersion"]) < int(first_pod["metadata"]["resourceVersion"])

    await space.edit(mpiReplicaSpecs={"Worker": {"replicas": 4}})
    scaled = await until_group(space, kind, lambda each: each["spec"]["minMember"] == 5)
    assert scaled["spec"]["minResources"] == {"cpu": "5"}
    assert scaled["metadata"]["uid"] == group["metadata"]["uid"]

    await space.delete(kind, "pi")
    assert (await space.until_exists(kind, "pi"))["spec"] == scaled["spec"]

    await space.edit(runPolicy={"suspend": True})
    await space.until_gone(kind, "pi")
    await space.edit(runPolicy={"suspend": False})
    await space.until_state("Running", attempt=2)
    assert await space.get(kind, "pi")

    await space.exit("pi-launcher-2", 0)
    await space.until_gone(kind, "pi")
    assert len(await space.worker_uids()) == 4  # cleanPodPolicy is None.


async def test_every_end_takes_the_group_and_the_pods_that_still_wait(crds, space):
    await space.create(gang("volcano", "fails", run_policy={"backoffLimit": 0}, workers=0))
    for name in ("expires", "cancelled"):
        await space.create(gang("volcano", name, unplaced=True))
    for name in ("fails", "expires", "cancelled"):
        await space.until_exists(PODS, f"{name}-launcher")
    assert len(await space.names(VOLCANO)) == 3

    await space.until_state("Running", "fails")
    await space.exit("fails-launcher", 1)
    await space.edit("expires", runPolicy={"activeDeadlineSeconds": 0})
    await space.patch(MPIJOBS, "cancelled", {"metadata": {"annotations": {"mpiflow.io/cancel": "enough"}}})
    for name in ("fails", "expires", "cancelled"):
        await space.until_gone(VOLCANO, name)
    await space.until_pods("fails-launcher")


async def test_volcanos_word_shows_in_the_status_and_its_writes_set_off_none_of_ours(crds, space):
    await space.create(gang("volcano", unplaced=True))
    await space.until_pods(*ALL_PODS)
    assert (await space.get(VOLCANO, "pi"))["spec"]["queue"] == "default"

    async def write_as_volcano(message):
        group = await space.get(VOLCANO, "pi")
        why = {"type": "Unschedulable", "status": "True", "message": message}
        group["status"] = {"phase": "Inqueue", "conditions": [why]}
        group["spec"] |= {"minResources": {"cpu": "3000m"}, "networkTopology": {"mode": "soft"}}
        written = await space.kube.replace(group)
        status = await space.until(lambda each: message in each.get("message", ""))
        assert condition(status, "Waiting")["reason"] == "GangUnschedulable"
        assert await space.kube.version_of(VOLCANO, space.namespace, "pi") == str(written.version)

    for message in ("3/3 tasks unschedulable", "2/3 tasks unschedulable"):
        await write_as_volcano(message)

    # The group has no status subresource, so a careless repair would wipe the status.
    await space.patch(VOLCANO, "pi", {"spec": {"minMember": 9}})
    group = await until_group(space, VOLCANO, lambda each: each["spec"]["minMember"] == 3)
    assert (group["status"]["phase"], group["spec"]["networkTopology"]["mode"]) == ("Inqueue", "soft")


async def test_coschedulings_word_comes_from_the_pods_and_its_phase_decides_nothing(crds, space):
    await space.create(gang("plugins", unplaced=True))
    await space.until_pods(*ALL_PODS)
    await space.patch(COSCHEDULING, "pi", {"status": {"phase": "Failed", "failed": 1}}, "status")
    version = await space.kube.version_of(COSCHEDULING, space.namespace, "pi")
    await space.set_pod_status("pi-worker-0", lambda _: unschedulable("Insufficient cpu"))
    assert "Insufficient cpu" in await space.until_waiting("Unschedulable")
    assert (await space.status())["state"] == "Starting"
    assert await space.kube.version_of(COSCHEDULING, space.namespace, "pi") == version

    # The plugin looks at such a pod again only when the group is written.
    await space.set_pod_status("pi-worker-1", lambda _: unschedulable("resource gap: 2 cpu"))
    await until_group(space, COSCHEDULING, lambda group: group["metadata"]["resourceVersion"] != version)


def unschedulable(message):
    why = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return {"conditions": [why]}


async def test_yunikorns_word_comes_from_its_placeholders_and_an_edit_makes_a_new_application(space):
    await space.create(gang("yunikorn", unplaced=True))
    await space.until_pods(*ALL_PODS)
    application = "yunikorn.apache.org/app-id"
    first = (await space.get(PODS, "pi-launcher"))["metadata"]["labels"][application]
    metadata = {"name": "tg-worker", "labels": {application: first}}
    await space.create({"apiVersion": "v1", "kind": "Pod", **template(), "metadata": metadata})
    await space.set_pod_status("tg-worker", lambda _: unschedulable("over the queue's quota"))
    await space.until(lambda status: "over the queue's quota" in status.get("message", ""))

    await space.edit(mpiReplicaSpecs={"Worker": {"replicas": 1}})
    metadata = (await space.until_exists(PODS, "pi-launcher-2"))["metadata"]
    assert metadata["labels"][application] != first
    groups = json.loads(metadata["annotations"]["yunikorn.apache.org/task-groups"])
    assert [each["minMember"] for each in groups] == [1, 1]
    assert outcomes(await space.status())[0] == ("Stopped", "SpecChanged")


async def test_a_gang_that_is_failed_before_its_launcher_joins_starts_anew(space):
    await space.create(gang("yunikorn", unplaced=True, launcherCreationPolicy="AtStartup"))
    await space.until_pods(*ALL_PODS)
    await space.set_pod_status("pi-worker-0", lambda _: {"phase": "Failed", "reason": "ApplicationRejected"})
    await space.until_exists(PODS, "pi-launcher-2")
    assert outcomes(await space.status())[0] == ("Disrupted", "ApplicationRejected")


async def test_spare_workers_give_way_to_a_launcher_that_has_no_room(crds, space):
    await space.create(gang("volcano", workers=3, unplaced=True, policy={"minAvailable": 2}))
    await space.until_pods(*ALL_PODS, "pi-worker-2")
    await space.set_pod_status("pi-launcher", lambda _: unschedulable("no room"))
    await space.until_pods("pi-launcher", "pi-worker-0")
    binding = {"metadata": {"name": "pi-launcher"}, "target": {"name": simulator.NODE}}
    await space.kube.request("POST", PODS.path(space.namespace, "pi-launcher", "binding"), binding)
    await space.until_pods(*ALL_PODS, "pi-worker-2")


async def test_naming_another_scheduler_leaves_no_group_behind(crds, space):
    await space.create(gang("volcano"))
    await space.until_state("Running")
    await space.edit(runPolicy={"schedulingPolicy": {"scheduler": "plugins"}})
    await space.until_exists(COSCHEDULING, "pi")
    assert await space.names(VOLCANO) == []
    await space.edit(runPolicy={"schedulingPolicy": {"scheduler": "kai-scheduler"}})
    await space.until_gone(COSCHEDULING, "pi")


async def test_a_group_that_is_refused_or_someone_elses_holds_back_the_pods(crds, space):
    theirs = {"metadata": {"name": "taken"}, "spec": {"minMember": 7}}
    await space.create({"apiVersion": VOLCANO.api, "kind": "PodGroup", **theirs})
    await space.create(gang("volcano", "taken"))
    await space.create(gang("volcano", policy={"queue": "No Such Name"}))
    assert "PodGroup" in await space.until_waiting("ErrResourceExists", "taken")
    assert "spec.queue" in await space.until_waiting("RequestRefused")
    assert await space.names(PODS) == []
    assert (await space.get(VOLCANO, "taken"))["spec"]["minMember"] == 7


async def test_min_resources_are_what_kubernetes_itself_counts(crds, space):
    """A ResourceQuota's usage is the API server's own sum of the pods' requests."""
    runtime = {"metadata": {"name": space.namespace}, "handler": "kata"}
    runtime["overhead"] = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    await space.kube.request("POST", RUNTIME_CLASSES.path(), runtime)
    quotas = Resource.of("v1", "ResourceQuota")
    hard = {"spec": {"hard": {"cpu": "1k", "memory": "1Pi"}}}
    await space.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "all"}, **hard})

    def container(name, cpu, memory, given_as="requests", **more):
        return {"name": name, "image": "x", "resources": {given_as: {"cpu": cpu, "memory": memory}}, **more}

    worker = {
        "runtimeClassName": space.namespace,
        "initContainers": [
            container("proxy", "100m", "64Mi", restartPolicy="Always"),
            container("fetch", 3, "1G", "limits"),
            container("logs", "0.0505", "1e6", restartPolicy="Always"),
        ],
        "containers": [container("main", "1.5", "1.5Gi"), container("helper", "200m", "10M", "limits")],
    }
    launcher = {"resources": {"requests": {"cpu": 2}}, "containers": [container("main", "1", "1Gi")]}
    job = gang("volcano")
    for role, spec in (("Launcher", launcher), ("Worker", worker)):
        job["spec"]["mpiReplicaSpecs"][role]["template"] = {"spec": spec}
    await space.create(job)
    await space.until_state("Running")
    ours = quantities.parse_all((await space.get(VOLCANO, "pi"))["spec"]["minResources"])

    async def agrees():
        return quantities.parse_all((await space.get(quotas, "all"))["status"].get("used")) == ours

    await eventually(agrees, f"the quota's usage is {ours}")


async def test_without_the_crd_only_jobs_that_need_it_wait(
    crd_files, bare_cluster, bare_space, start_operator
):
    space, crd = bare_space, crd_files[VOLCANO]
    await start_operator("--gang-scheduling", "volcano")
    await space.create(gang(None))
    await space.create(gang("none", "plain"))
    await space.until_state("Running", "plain")
    assert f"{VOLCANO.key} is not installed" in await space.until_waiting("GangSchedulerUnavailable")
    assert await space.names(PODS) == ["plain-launcher", "plain-worker-0", "plain-worker-1"]

    await asyncio.to_thread(bare_cluster.kubectl, "apply", "--server-side", crd)
    try:
        await space.until_state("Running")
        assert await space.names(VOLCANO) == ["pi"]
    finally:
        await asyncio.to_thread(bare_cluster.kubectl, "delete", crd)
    await space.until_waiting("GangSchedulerUnavailable")
    await space.exit("pi-launcher", 0)
    await space.until_state("Succeeded")


async def test_an_eviction_and_admission_by_kueue_that_no_operator_saw_still_move_the_pods(
    bare_space, start_operator
):
    space, operator = bare_space, await start_operator()
    job = mpijob(run_policy={"backoffLimit": 0})
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team"}
    await space.create(job)
    await space.until_state("Running")
    await asyncio.to_thread(operator.stop)

    flavor = {"template": {"spec": {"nodeSelector": {"pool": "spot"}}}}
    await space.edit(runPolicy={"suspend": True})
    await space.edit(runPolicy={"suspend": False}, mpiReplicaSpecs={"Launcher": flavor, "Worker": flavor})
    await asyncio.to_thread(operator.start)
    assert outcomes(await space.until_state("Running", attempt=2))[0] == ("Stopped", "Suspended")
    pods = await space.kube.items(PODS, space.namespace)
    assert [pod["spec"].get("nodeSelector") for pod in pods] == [{"pool": "spot"}] * 3
