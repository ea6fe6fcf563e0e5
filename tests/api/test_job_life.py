"""A job from submission to clean-up."""

import base64

import pytest
from cryptography.hazmat.primitives import serialization
from temporalio.client import WorkflowFailureError

from mpiflow.kube.resources import CONFIG_MAPS, MPIJOBS, PODS, SECRETS, SERVICES
from mpiflow.local import simulator
from tests.api.harness import condition, eventually, outcomes
from tests.builders import mpijob, template


async def test_a_job_runs_and_succeeds(space, temporal):
    await space.create(mpijob())
    status = await space.until_state("Running")
    assert status["replicaStatuses"] == {"Launcher": {"active": 1}, "Worker": {"active": 2}}
    assert (await space.get(SERVICES, "pi"))["spec"]["clusterIP"] == "None"
    hosts = [f"pi-worker-{index}.pi.{space.namespace}.svc" for index in range(2)]
    assert (await space.get(CONFIG_MAPS, "pi-config"))["data"] == {
        "hostfile": "".join(f"{host} slots=1\n" for host in hosts),
        "discover_hosts.sh": "#!/bin/sh\n" + "".join(f"echo {host}\n" for host in hosts),
    }

    await space.exit("pi-launcher", 0)
    status = await space.until_state("Succeeded")
    assert [(each["type"], each["status"]) for each in status["conditions"]] == [
        ("Created", "True"),
        ("Running", "False"),
        ("Succeeded", "True"),
    ]
    assert status["startTime"] <= status["completionTime"]
    assert await temporal.get_workflow_handle(f"{space.namespace}/pi").result() == "Succeeded"
    assert {event["reason"] for event in await space.events()} == {
        "MPIJobCreated",
        "MPIJobRunning",
        "MPIJobSucceeded",
    }
    assert "finalizers" not in (await space.get(PODS, "pi-launcher"))["metadata"]


async def test_a_failure_ends_the_job_and_its_workflow_with_the_reason(space, temporal):
    await space.create(mpijob(exit_code=3, launcher={"restartPolicy": "Never"}))
    status = await space.until_state("Failed")
    assert condition(status, "Failed")["reason"] == "BackoffLimitExceeded"
    assert "pi-launcher exited with code 3" in status["message"]
    with pytest.raises(WorkflowFailureError) as failure:
        await temporal.get_workflow_handle(f"{space.namespace}/pi").result()
    assert "exited with code 3" in failure.value.cause.message


async def test_an_evicted_launcher_is_launched_again(space):
    await space.create(mpijob(run_policy={"backoffLimit": 0}))
    await space.until_state("Running")
    await space.evict("pi-launcher")
    await space.until_state("Running", attempt=2)
    await space.exit("pi-launcher-2", 0)
    status = await space.until_state("Succeeded")
    assert outcomes(status) == [("Disrupted", "EvictionByEvictionAPI"), ("Succeeded", "Completed")]


@pytest.mark.parametrize(
    ("spec", "workers_left"),
    [
        pytest.param({}, [0, 1, 2], id="default"),
        pytest.param({"run_policy": {"cleanPodPolicy": "Running"}}, [0], id="Running"),
        pytest.param({"run_policy": {"cleanPodPolicy": "All"}}, [], id="All"),
        pytest.param({"cleanPodPolicy": "Running"}, [0], id="at the top level"),
        pytest.param(
            {"cleanPodPolicy": "All", "run_policy": {"cleanPodPolicy": "None"}}, [0, 1, 2], id="both"
        ),
    ],
)
async def test_clean_pod_policy(space, temporal, spec, workers_left):
    await space.create(mpijob(workers=3, **spec))
    await space.until_state("Running")
    await space.exit("pi-worker-0", 0)
    await space.exit("pi-launcher", 0)
    await temporal.get_workflow_handle(f"{space.namespace}/pi").result()
    await space.until_pods("pi-launcher", *(f"pi-worker-{index}" for index in workers_left))


async def test_deleting_a_job_ends_its_workflow_and_removes_its_objects(space, temporal):
    await space.create(mpijob())
    await space.until_state("Running")
    await space.delete(MPIJOBS, "pi")
    assert await temporal.get_workflow_handle(f"{space.namespace}/pi").result() == "Deleted"
    await space.until_pods()
    for resource, name in ((SERVICES, "pi"), (CONFIG_MAPS, "pi-config"), (SECRETS, "pi-ssh")):
        await space.until_gone(resource, name)


async def test_a_secret_that_lost_a_key_gets_a_new_pair(space):
    await space.create(mpijob())
    await space.until_state("Running")
    await space.patch(SECRETS, "pi-ssh", {"data": {"ssh-publickey": None}})

    async def repaired():
        data = (await space.get(SECRETS, "pi-ssh"))["data"]
        return "ssh-publickey" in data and {name: base64.b64decode(value) for name, value in data.items()}

    keys = await eventually(repaired)
    assert keys["ssh-privatekey"].startswith(b"-----BEGIN EC PRIVATE KEY-----")
    private = serialization.load_pem_private_key(keys["ssh-privatekey"], None)
    assert private.curve.name == "secp521r1"
    assert serialization.load_ssh_public_key(keys["ssh-publickey"]) == private.public_key()


async def test_history_holds_no_key_template_or_environment_value(space, temporal):
    secretive = template(image="example.invalid/classified", env=[{"name": "TOKEN", "value": "hunter2"}])
    await space.create(mpijob(launcher={"template": secretive}, worker={"template": secretive}))
    await space.until_state("Running")
    await space.exit("pi-launcher", 0)
    handle = temporal.get_workflow_handle(f"{space.namespace}/pi")
    await handle.result()
    history = b"".join(event.SerializeToString() for event in (await handle.fetch_history()).events)

    assert b"CreateWorkers" in history
    keys = (await space.get(SECRETS, "pi-ssh"))["data"].values()
    for secret in (
        "classified",
        "hunter2",
        "TOKEN",
        "PRIVATE KEY",
        "ecdsa-sha2",
        *(key[:80] for key in keys),
    ):
        assert secret.encode() not in history


async def test_a_held_launcher_mounts_the_hosts_that_it_will_start_with(space):
    """Its kubelet may start it before refreshing the volume."""
    never_start = {"template": template({simulator.MANUAL: ""})}
    await space.create(mpijob(mpiImplementation="MPICH", worker=never_start))
    await space.until_exists(PODS, "pi-launcher")
    await space.until(lambda status: status["attempts"][0].get("pod"))
    script = (await space.get(CONFIG_MAPS, "pi-config"))["data"]["discover_hosts.sh"]
    assert script.count("echo pi-worker-") == 2
