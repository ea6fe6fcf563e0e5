"""spec.checkpoint, on any job."""

import pytest
import yaml

import mpiflow
from mpiflow.job.tuning import trials
from mpiflow.kube.resources import CLAIMS, CONFIG_MAPS, MPIJOBS, MPISWEEPS, PODS, SERVICES
from mpiflow.local.simulator import PodSimulator
from tests.api.conftest import new_space
from tests.api.harness import condition, eventually
from tests.api.tuning import until_sweep
from tests.builders import mpijob, mpisweep


async def claim_uid(space):
    return (await space.until_exists(CLAIMS, "pi"))["metadata"]["uid"]


async def test_the_claim_is_mounted_everywhere_and_kept_until_the_job_is_deleted(space):
    job = await space.create(mpijob(checkpoint={}, run_policy={"ttlSecondsAfterFinished": 0}))
    await space.until_state("Running")
    claim = await space.get(CLAIMS, "pi")
    assert claim["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]
    assert claim["spec"]["resources"] == {"requests": {"storage": "1Gi"}}
    assert "storageClassName" not in claim["spec"]
    for name in ("pi-launcher", "pi-worker-0", "pi-worker-1"):
        spec = (await space.get(PODS, name))["spec"]
        (volume,) = (
            v["name"] for v in spec["volumes"] if v.get("persistentVolumeClaim") == {"claimName": "pi"}
        )
        assert {"name": volume, "mountPath": "/mpiflow/checkpoint"} in spec["containers"][0]["volumeMounts"]

    await space.evict("pi-launcher")
    await space.until_state("Running", attempt=2)
    await space.edit(runPolicy={"suspend": True})
    await space.until_gone(PODS, "pi-worker-0")
    await space.edit(runPolicy={"suspend": False})
    await space.until_state("Running", attempt=3)
    await space.exit("pi-launcher-3", 0)
    await space.until_pods()
    await space.until_gone(SERVICES, "pi")
    await space.until_gone(CONFIG_MAPS, "pi-config")
    kept = (await space.get(CLAIMS, "pi"))["metadata"]
    assert (kept["uid"], kept.get("deletionTimestamp")) == (claim["metadata"]["uid"], None)

    await space.delete(MPIJOBS, "pi")
    await space.until_gone(CLAIMS, "pi")


async def test_an_unbound_claim_names_the_setting_and_follows_it_until_it_is_bound(space):
    manifest = mpijob(checkpoint={"storageClass": "block"}, workers=1)
    gates = [{"name": "example.invalid/unbound"}]  # The simulator would otherwise ignore the claim.
    manifest["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["schedulingGates"] = gates
    await space.create(manifest)
    about = {"kind": CLAIMS.kind, "namespace": space.namespace, "name": "pi", "uid": await claim_uid(space)}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "no"}, "involvedObject": about}
    await space.create(event | {"type": "Warning", "reason": "ProvisioningFailed", "message": "only RWO"})

    status = await space.until(lambda status: "only RWO" in status.get("message", ""))
    assert condition(status, "Waiting")["reason"] == "CheckpointUnbound"
    for words in ("storage class block", "spec.checkpoint.storageClass", "spec.checkpoint.accessMode"):
        assert words in status["message"]

    async def is_on_nfs():
        claim = await space.get(CLAIMS, "pi")
        return claim and claim["spec"]["storageClassName"] == "nfs"

    await space.edit(checkpoint={"storageClass": "nfs"})
    await eventually(is_on_nfs)
    await space.patch(CLAIMS, "pi", {"spec": {"volumeName": "holds-data"}})
    await space.edit(checkpoint={"storageClass": "another"})
    await space.patch(PODS, "pi-worker-0", {"spec": {"schedulingGates": None}})
    await space.until_state("Running")
    assert await is_on_nfs()


async def test_a_claim_that_is_not_the_jobs_is_left_alone(space):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}}
    await space.create({"apiVersion": "v1", "kind": CLAIMS.kind, "metadata": {"name": "pi"}, "spec": spec})
    await space.create(mpijob(checkpoint={}))
    assert "PersistentVolumeClaim" in await space.until_waiting("ErrResourceExists")
    assert "ownerReferences" not in (await space.get(CLAIMS, "pi"))["metadata"]
    assert await space.names(PODS) == []


async def test_the_claim_outlives_an_expired_job_and_serves_the_next(bare_space, start_operator):
    space = bare_space
    await start_operator("--delete-job-after-ttl")
    await space.create(mpijob(checkpoint={}, exit_code=0, run_policy={"ttlSecondsAfterFinished": 0}))
    uid = await claim_uid(space)
    await space.until_gone(MPIJOBS, "pi")
    assert not (await space.get(CLAIMS, "pi"))["metadata"].get("ownerReferences")

    job = await space.create(mpijob(checkpoint={}))
    await space.until_state("Running")
    metadata = (await space.get(CLAIMS, "pi"))["metadata"]
    assert (metadata["uid"], metadata["ownerReferences"][0]["uid"]) == (uid, job["metadata"]["uid"])


async def test_replacing_a_job_keeps_its_claim_or_deletes_nothing(space, light_cluster, tmp_path):
    old = await space.create(mpijob(checkpoint={}))
    await space.until_state("Running")
    uid = await claim_uid(space)

    for words in (
        "create serviceaccount user",
        "create role jobs --verb=* --resource=mpijobs.kubeflow.org",
        f"create rolebinding jobs --role=jobs --serviceaccount={space.namespace}:user",
    ):
        light_cluster.kubectl(*words.split(), f"--namespace={space.namespace}")
    config = yaml.safe_load(light_cluster.kubeconfig.read_text())
    token = light_cluster.kubectl("create", "token", "user", f"--namespace={space.namespace}")
    config["users"][0]["user"] = {"token": token.strip()}
    (tmp_path / "user").write_text(yaml.safe_dump(config))
    async with mpiflow.AsyncClient(space.namespace, kubeconfig=tmp_path / "user") as client:
        with pytest.raises(mpiflow.RefusedError, match="claim could not be kept"):
            await client.submit(mpijob(checkpoint={}), replace=True)
        assert (await client.get("pi")).uid == old["metadata"]["uid"]

    async with mpiflow.AsyncClient(space.namespace, kubeconfig=light_cluster.kubeconfig) as client:
        new = await client.submit(mpijob(checkpoint={}, workers=1), replace=True)
    await space.until_state("Running")
    metadata = (await space.get(CLAIMS, "pi"))["metadata"]
    assert (metadata["uid"], metadata["ownerReferences"][0]["uid"]) == (uid, new.uid)


async def refuse(space, claim_name):
    """As the default class of a cloud does. This cluster has no provisioner."""
    claim = await space.until_exists(CLAIMS, claim_name)
    await space.patch(CLAIMS, claim_name, {"spec": {"storageClassName": "gp3"}})
    uid = claim["metadata"]["uid"]
    about = {"kind": CLAIMS.kind, "namespace": space.namespace, "name": claim_name, "uid": uid}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": uid}, "involvedObject": about}
    message = "Volume capabilities MULTI_NODE_MULTI_WRITER not supported."
    await space.create(event | {"type": "Warning", "reason": "ProvisioningFailed", "message": message})


def claims_of(pod):
    volumes = pod["spec"]["volumes"]
    return [each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each]


async def test_trials_run_where_the_default_class_cannot_share_a_volume(light_cluster, operator):
    file = {"name": "tune", "image": "example.invalid/mpi", "command": "train", "mpiImplementation": "MPICH"}
    files = {"one": file, "two": file | {"workers": 2}, "asked": file | {"checkpoint": {}}}
    async with new_space(light_cluster, bind=False) as space:
        for case, each in files.items():
            await space.create(trials.from_file(each, case, {}))
            await space.until_exists(PODS, f"tune-{case}-launcher")
            await refuse(space, f"tune-{case}")

        assert "spec.checkpoint.storageClass" in await space.until_waiting("CheckpointUnbound", "tune-asked")
        assert "only the worker" in (await space.until_event("CheckpointFallback", "tune-one"))["message"]
        assert "starts afresh" in (await space.until_event("CheckpointFallback", "tune-two"))["message"]
        mounts = {}
        for job in ("tune-one", "tune-two"):
            await space.until_exists(PODS, f"{job}-launcher-2")
        async with PodSimulator(light_cluster.kubeconfig, space.namespace):
            for job in ("tune-one", "tune-two"):
                assert "failures" not in await space.until_state("Running", job)
                for pod in (f"{job}-launcher-2", f"{job}-worker-0"):
                    mounts[pod] = claims_of(await space.get(PODS, pod))
        assert {pod: claims for pod, claims in mounts.items() if claims} == {
            "tune-one-worker-0": ["tune-one"]
        }
        assert (await space.get(CLAIMS, "tune-one"))["spec"]["accessModes"] == ["ReadWriteOnce"]
        await space.until_gone(CLAIMS, "tune-two")
        assert "MPIFLOW_CHECKPOINT_DIR" not in (await space.get(CONFIG_MAPS, "tune-two"))["data"]


async def test_a_tensorboard_claim_that_cannot_bind_is_named_and_follows_edits(light_cluster, operator):
    async with new_space(light_cluster, bind=False) as space:
        await space.create(mpisweep(tensorboard={}))
        await refuse(space, "tune-tensorboard")
        await until_sweep(space, lambda status: "spec.tensorboard.storageClass" in status.get("message", ""))

        async def is_on_nfs():
            claim = await space.get(CLAIMS, "tune-tensorboard")
            return claim and claim["spec"]["storageClassName"] == "nfs"

        await space.patch(MPISWEEPS, "tune", {"spec": {"tensorboard": {"storageClass": "nfs"}}})
        await eventually(is_on_nfs)

        async def does_without():
            pod = await space.get(PODS, "tune-0-worker-0")
            return pod and claims_of(pod) == ["tune-0"]

        await space.patch(MPISWEEPS, "tune", {"spec": {"tensorboard": None}})
        await eventually(does_without)
