"""spec.checkpoint, on any job."""

import pytest
import yaml

import mpiflow
from mpiflow.kube.resources import CLAIMS, CONFIG_MAPS, MPIJOBS, PODS, SERVICES
from tests.api.harness import condition, eventually
from tests.builders import mpijob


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
