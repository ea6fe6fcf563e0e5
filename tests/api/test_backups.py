"""Backups, restored as Velero restores them."""

import asyncio
import copy

import pytest

from mpiflow.job import names
from mpiflow.kube.resources import CLAIMS, CONFIG_MAPS, MPIJOBS, MPISWEEPS, PODS, SECRETS, SERVICES, Resource
from mpiflow.local import simulator
from tests.api.conftest import new_space
from tests.api.harness import eventually
from tests.api.tuning import report, states, until_sweep
from tests.builders import mpijob, mpisweep, template

DEPLOYMENTS = Resource.of("apps/v1", "Deployment")
VELEROS_ORDER = (CLAIMS, SECRETS, CONFIG_MAPS, PODS, SERVICES, DEPLOYMENTS, MPIJOBS, MPISWEEPS)
DROPPED = ("uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences", "managedFields")


async def back_up(space):
    """Without what is being deleted, and pods that have ended, which Velero skips."""
    found = [(kind, item) for kind in VELEROS_ORDER for item in await space.kube.items(kind, space.namespace)]
    return [
        (kind, item)
        for kind, item in found
        if "deletionTimestamp" not in item["metadata"] and item["metadata"]["name"] != "kube-root-ca.crt"
        if not (kind is PODS and item["status"]["phase"] in ("Succeeded", "Failed"))
    ]


async def restore(space, backup, *, kinds=VELEROS_ORDER, status_of=(), velero=True):
    for kind, item in copy.deepcopy([each for each in backup if each[0] in kinds]):
        status = item.pop("status", None)
        metadata = item["metadata"] = {k: v for k, v in item["metadata"].items() if k not in DROPPED}
        if velero:
            metadata.setdefault("labels", {})[names.VELERO_RESTORE_LABEL] = "test"
        if kind == PODS:
            item["spec"].pop("nodeName", None)
        await space.create(item | {"apiVersion": kind.api, "kind": kind.kind})
        if kind in status_of or (
            velero and names.VELERO_STATUS_ANNOTATION in metadata.get("annotations", {})
        ):
            await space.patch(kind, metadata["name"], {"status": status}, "status")


async def until_owned(space, kind, name, owner_kind, owner):
    uid = (await space.get(owner_kind, owner))["metadata"]["uid"]

    async def check():
        metadata = (await space.get(kind, name) or {}).get("metadata", {})
        return [each["uid"] for each in metadata.get("ownerReferences", ())] == [uid]

    await eventually(check, f"{owner} owns {kind.kind} {name}")


async def uids(space, kind):
    items = await space.kube.items(kind, space.namespace)
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in items}


@pytest.fixture
async def target(light_cluster, operator):
    async with new_space(light_cluster) as made:
        yield made


async def test_a_restored_job_starts_only_once_its_restored_pods_have_stopped(space, target):
    stubborn = {"template": template({simulator.STOP_CODE: "never"}, command=["mpirun"])}
    await space.create(mpijob(checkpoint={}, launcher=stubborn, workers=None))
    await space.until_state("Running")
    await space.exit("pi-launcher", 1)
    await space.until_state("Running", attempt=2)
    backup = await back_up(space)

    await restore(target, backup, kinds=VELEROS_ORDER[:-2], velero=False)
    running = (await target.get(PODS, "pi-launcher-2"))["metadata"]["uid"]
    await target.start("pi-launcher-2")
    ((_, original),) = (each for each in backup if each[0] is PODS)
    copied = {"name": "debug", "labels": original["metadata"]["labels"]}
    await target.create({"apiVersion": "v1", "kind": "Pod", "metadata": copied, "spec": template()["spec"]})
    claims = await uids(target, CLAIMS)

    await restore(target, backup, kinds=[MPIJOBS], velero=False)
    await target.until(lambda status: "restored" in status.get("message", ""))
    assert await target.names(PODS) == ["debug", "pi-launcher-2"]
    stopping = (await target.get(PODS, "pi-launcher-2"))["metadata"]
    assert (stopping["uid"], "deletionTimestamp" in stopping) == (running, True)

    await target.exit("pi-launcher-2", 0)
    await target.until_state("Running", attempt=1)
    await target.until_pods("debug", "pi-launcher")
    for kind, name in ((CLAIMS, "pi"), (SECRETS, "pi-ssh"), (CONFIG_MAPS, "pi-config"), (SERVICES, "pi")):
        await until_owned(target, kind, name, MPIJOBS, "pi")

    # The claim is unbound, as it is while a snapshot is copied into it.
    await target.edit(checkpoint={"storageClass": "another"})
    before = dict(backup)[CLAIMS]["metadata"]["annotations"][names.STORAGE_ANNOTATION]

    async def has_seen_the_edit():
        metadata = (await target.get(CLAIMS, "pi"))["metadata"]
        assert (metadata["uid"], metadata.get("deletionTimestamp")) == (claims["pi"], None)
        return metadata["annotations"][names.STORAGE_ANNOTATION] != before

    await eventually(has_seen_the_edit)


async def test_veleros_pods_go_without_their_job_but_not_before_their_volumes_are_filled(space, target):
    await space.create(mpijob(workers=1))
    await space.until_state("Running")
    backup = await back_up(space)
    (worker,) = (item for _, item in backup if item["metadata"]["name"] == "pi-worker-0")
    worker["spec"]["initContainers"] = [{"name": "restore-wait", "image": "example.invalid/velero"}]
    worker["metadata"]["annotations"][simulator.MANUAL] = "true"
    await restore(target, backup, kinds=VELEROS_ORDER[:-2])
    await target.until_pods("pi-worker-0")

    await restore(target, backup, kinds=[MPIJOBS])
    await target.until(lambda status: "restored pod pi-worker-0" in status.get("message", ""))
    assert "deletionTimestamp" not in (await target.get(PODS, "pi-worker-0"))["metadata"]
    assert "ownerReferences" not in (await target.get(SECRETS, "pi-ssh"))["metadata"]
    await target.set_pod_status("pi-worker-0", simulator.running_status)
    await target.until_state("Running")


async def test_the_documented_procedure_repeats_nothing(space, bare_space, start_operator):
    await space.create(mpijob("done", exit_code=0, checkpoint={}))
    await space.create(mpijob("running", checkpoint={}, run_policy={"backoffLimit": 0}))
    await space.create(mpijob("paused", checkpoint={}))
    await space.create(mpisweep("over", maxTrials=1, tensorboard={}))
    await space.create(mpisweep(maxTrials=1))
    for sweep in ("over", "tune"):
        await report(space, f"{sweep}-0", "loss=1")
    await space.patch(MPISWEEPS, "tune", {"spec": {"maxTrials": 4}})
    before = await until_sweep(space, lambda status: states(status) == ["Succeeded", "Running"])
    over = await until_sweep(space, lambda status: status["state"] == "Succeeded", "over")
    done = await space.until_state("Succeeded", "done")
    await space.until_state("Running", "running")
    await space.edit("paused", runPolicy={"suspend": True})
    await space.until_state("Suspended", "paused")

    target = bare_space
    await restore(target, await back_up(space), status_of=(MPIJOBS, MPISWEEPS))
    claims, restored_pods = await uids(target, CLAIMS), await uids(target, PODS)
    assert {"running-launcher", "done-worker-0", "tune-1-launcher"} < restored_pods.keys()
    await start_operator()

    status = await target.until_state("Running", "running", attempt=2)
    assert (status["attempts"][0]["outcome"], status.get("failures")) == ("Disrupted", None)
    await target.until_state("Running", "tune-1", attempt=2)
    for number in (1, 2, 3):
        await report(target, f"tune-{number}", f"loss={number + 1}")
    after = await until_sweep(target, lambda status: status["state"] == "Succeeded")
    assert after["trials"][0] == before["trials"][0]
    assert sorted(trial["parameters"]["x"] for trial in after["trials"]) == [0, 1, 2, 3]

    for job in ("done", "running", "paused", "tune-0", "over-0"):
        await until_owned(target, CLAIMS, job, MPIJOBS, job)
    await until_owned(target, MPIJOBS, "over-0", MPISWEEPS, "over")
    await until_owned(target, CLAIMS, "over-tensorboard", MPISWEEPS, "over")
    assert (await uids(target, CLAIMS)).items() > claims.items()
    pods = {name: uid for name, uid in (await uids(target, PODS)).items() if "tensorboard" not in name}
    assert not set(pods.values()) & set(restored_pods.values())
    assert not [name for name in pods if name.startswith(("done", "paused", "over", "tune-0"))]
    assert (await target.status("done"))["attempts"] == done["attempts"]
    assert (await target.get(MPISWEEPS, "over"))["status"] == over


async def test_a_sweep_restored_without_its_status_finds_its_trials(space, bare_space, start_operator):
    await space.create(mpisweep(parallelTrials=3, maxTrials=3, tensorboard={}))
    await report(space, "tune-1", "loss=0.5")
    await space.delete(MPIJOBS, "tune-0")
    await space.until_gone(CLAIMS, "tune-0")
    before = await until_sweep(space, lambda status: states(status) == ["Cancelled", "Succeeded", "Running"])

    target = bare_space
    await restore(target, await back_up(space))
    jobs = await uids(target, MPIJOBS)
    await start_operator()
    after = await until_sweep(target, lambda status: states(status) == states(before))
    assert after["trials"][1:] == before["trials"][1:]
    await asyncio.gather(
        *(until_owned(target, MPIJOBS, job, MPISWEEPS, "tune") for job in jobs),
        until_owned(target, CLAIMS, "tune-tensorboard", MPISWEEPS, "tune"),
        until_sweep(target, lambda status: status.get("tensorboard")),
    )
    assert await uids(target, MPIJOBS) == jobs
