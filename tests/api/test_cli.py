"""The `mpiflow` command against a live operator."""

import asyncio
import json
import os
import pty
import shlex
import signal
import socket

import yaml

from mpiflow.kube.resources import MPIJOBS, PODS
from mpiflow.local import simulator
from tests.api.command import Command, documented_user_rules, kubeconfig_for
from tests.api.harness import eventually, outcomes
from tests.builders import mpijob, template

ONE_TRY = {"backoffLimit": 0}


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


async def test_from_submit_to_a_diagnosed_failure_to_a_fixed_job(space, light_cluster, tmp_path):
    """With only the documented Role, the kubeconfig's namespace, and no way to Temporal."""
    user = kubeconfig_for(light_cluster, space.namespace, documented_user_rules(), tmp_path / "user.yaml")
    cli = Command({"KUBECONFIG": user, "TEMPORAL_ADDRESS": "not an address"}, None)
    gpu = {"template": template(resources={"limits": {"nvidia.com/gpu": 4}})}

    failed = await cli.submit(mpijob(exit_code=3, run_policy=ONE_TRY, worker=gpu), flags=["--wait"], code=1)
    assert failed.stdout == "mpijob/pi created\n"
    assert failed.stderr.splitlines()[-1].startswith("pi: Failed: pi-launcher exited with code 3")

    heading, row = rows(await cli("list"))
    assert heading == ["NAME", "STATE", "READY", "ATTEMPTS", "AGE", "MESSAGE"]
    assert row[:4] + row[5:10] == ["pi", "Failed", "-", "1", "pi-launcher", "exited", "with", "code", "3"]

    story = (await cli("describe", "mpijob/pi")).stdout
    assert "Reason:    BackoffLimitExceeded: pi-launcher exited with code 3" in story
    assert "still holds 2 of its workers (nvidia.com/gpu 8)" in story
    timeline = [moment["text"] for moment in (await cli.json("describe", "pi"))["timeline"]]
    assert timeline[:2] == ["Submitted", "Attempt 1 started"]
    assert timeline[-2].startswith("Attempt 1 failed")
    assert timeline[-1] == "Failed: BackoffLimitExceeded"
    assert "has already ended (Failed)" in await cli.error("restart", "pi")
    await asyncio.to_thread(
        light_cluster.kubectl, *shlex.split(story.rpartition("kubectl ")[2].splitlines()[0])
    )
    await space.until_pods("pi-launcher")

    fixed = mpijob(exit_code=0, run_policy={"cleanPodPolicy": "Running"})
    assert "add --replace" in (await cli.submit(fixed, code=2)).stderr
    done = await cli.submit(fixed, flags=["--replace", "--wait", "-o", "json"])
    assert json.loads(done.stdout)["status"]["state"] == "Succeeded"
    await space.until_pods("pi-launcher")
    assert "still holds" not in (await cli("describe", "pi")).stdout
    assert (await cli("delete", "pi")).stdout == "mpijob/pi deleted\n"
    assert await space.get(MPIJOBS, "pi") is None


async def test_steering(space, cli):
    await cli.submit(mpijob(run_policy=ONE_TRY))
    await cli("wait", "pi", "--for", "running")
    assert (await cli("scale", "pi", 3)).stdout == "mpijob/pi scaled to 3\n"
    await space.until(lambda status: status["readyWorkers"] == "3/3")
    assert "from 0 to" in await cli.error("scale", "pi", "--replicas=-1")

    before = await space.worker_uids()
    await cli("restart", "pi")
    await space.until_state("Running", attempt=2)
    assert not set(before.values()) & set((await space.worker_uids()).values())

    await cli("suspend", "pi")
    await cli("wait", "pi", "--for", "Suspended")
    await space.until_pods()
    assert "after 0.5 s" in (await cli("wait", "pi", "--timeout", "0.5s", code=124)).stderr
    await cli("resume", "pi")
    await space.until_state("Running", attempt=3)

    partly = await cli("cancel", "absent", "pi", code=2)
    assert (partly.stdout, "no MPIJob 'absent'" in partly.stderr) == ("mpijob/pi cancelled\n", True)
    status = (await cli.json("wait", "pi", code=1))["status"]
    assert [reason for _, reason in outcomes(status)] == ["Restarted", "Suspended", "Cancelled"]
    assert "failures" not in status


async def test_a_job_that_is_forbidden_does_not_spare_the_others(space, cli, light_cluster, tmp_path):
    await cli.submit(*(mpijob(name, run_policy={"suspend": True}) for name in "abc"))
    rule = documented_user_rules()[0] | {"resourceNames": ["a", "c"]}
    user = kubeconfig_for(light_cluster, space.namespace, [rule], tmp_path / "user.yaml")
    result = await cli("delete", "c", "b", "a", code=2, KUBECONFIG=user)
    assert result.stdout == "mpijob/c deleted\nmpijob/a deleted\n"
    assert '"b" is forbidden' in result.stderr
    assert [job["metadata"]["name"] for job in await space.kube.items(MPIJOBS, space.namespace)] == ["b"]


async def test_a_replacement_says_that_it_waits_for_its_predecessor(space, cli):
    await cli.submit(mpijob(workers=1, worker={"template": template({simulator.STOP_CODE: "never"})}))
    await cli("wait", "pi", "--for", "Running")
    before = (await space.get(MPIJOBS, "pi"))["metadata"]
    no_volume = {"template": template(volumeMounts=[{"name": "absent", "mountPath": "/data"}])}
    for role in ("worker", "launcher"):
        refused = await cli.submit(mpijob(**{role: no_volume}), flags=["--replace"], code=2)
        assert f"its new {role} is invalid" in refused.stderr
    after = (await space.get(MPIJOBS, "pi"))["metadata"]
    assert (after["uid"], after.get("deletionTimestamp")) == (before["uid"], None)

    assert (await cli.submit(mpijob(workers=1), flags=["--replace"])).stdout == "mpijob/pi replaced\n"
    assert "of an earlier job of this name" in await space.until_waiting("ErrResourceExists")
    assert "Running" not in (await cli("describe", "pi")).stdout  # The old pods are not its own.


async def test_a_waiting_job_says_why(space, cli):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}}
    await space.create(quota | {"spec": {"hard": {"pods": 0}}})
    queued = mpijob("queued", run_policy={"suspend": True})
    queued["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "gpus"}
    await cli.submit(mpijob(), queued)

    await space.until_waiting("QuotaExceeded")
    assert "Reason:    QuotaExceeded: " in (await cli("describe", "pi")).stdout
    assert "no log (for a worker's, add --worker N)" in await cli.error("logs", "pi")
    await space.until_state("Suspended", "queued")
    assert "Kueue" in (await cli("list", "-l", "kueue.x-k8s.io/queue-name")).stdout.splitlines()[-1]
    assert "Kueue resumes the job" in await cli.error("resume", "queued")
    assert (await space.get(MPIJOBS, "queued"))["spec"]["runPolicy"]["suspend"]


async def test_bad_input_creates_and_deletes_nothing(space, cli):
    kept = await space.create(mpijob("kept", run_policy={"suspend": True}))
    elsewhere = mpijob() | {"metadata": {"name": "pi", "namespace": "other"}}
    for manifests, complaint in [
        ([], "there is no MPIJob"),
        ([mpijob(), {"apiVersion": "v1", "kind": "ConfigMap"}], "apply the ConfigMap with kubectl"),
        ([mpijob(), mpijob()], "given twice"),
        ([mpijob() | {"apiVersion": "kubeflow.org/v1"}], "mpiflow convert"),
        ([mpijob(), mpijob("kept", slotsPerWorkers=2)], "slotsPerWorkers"),
        ([mpijob("kept", workers=-1)], "replicas"),
        ([mpijob("kept") | {"extra": 1}], "extra"),
        ([elsewhere], "namespace is other"),
    ]:
        refusal = (await cli.submit(*manifests, flags=["--replace"], code=2)).stderr
        assert complaint in refusal
        assert len(refusal.splitlines()) == 1
    assert "line 2" in await cli.error("submit", "-f", "-", stdin="a: [\n")
    (left,) = await space.kube.items(MPIJOBS, space.namespace)
    assert left["metadata"]["uid"] == kept["metadata"]["uid"]

    # Only the API server can find this fault, and only when the operator creates the pod.
    broken = mpijob(worker={"template": template(ports=[{"containerPort": 99999}])})
    assert "containerPort" in (await cli.submit(broken, flags=["--wait"], code=2)).stderr


async def test_kubectls_habits(space, cli, light_cluster, tmp_path):
    assert (await cli("list")).stderr == f"No jobs in namespace {space.namespace}.\n"
    file = tmp_path / "saved on windows.yaml"
    manifest = mpijob(run_policy={"suspend": True}) | {"metadata": {"generateName": "pi-"}}
    file.write_text(yaml.safe_dump(manifest), encoding="utf-8-sig", newline="\r\n")
    name = (await cli.json("submit", "-f", file))["metadata"]["name"]
    await space.until_state("Suspended", name)

    config = yaml.safe_load(light_cluster.kubeconfig.read_text())
    context = config["contexts"][0]["context"] | {"namespace": space.namespace}
    config["contexts"].append({"name": "team", "context": context})
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    plain = Command(light_cluster.env | {"KUBECONFIG": str(tmp_path / "config")}, None)
    assert name not in (await plain("list")).stdout
    assert [space.namespace, name] in [row[:2] for row in rows(await plain("list", "-A"))]
    listed = yaml.safe_load((await plain("list", "--context", "team", "-o", "yaml")).stdout)
    assert listed == await plain.json("list", "-n", space.namespace)
    assert [item["metadata"]["name"] for item in listed["items"]] == [name]
    assert "nowhere" in await plain.error("list", "--context", "nowhere")

    typed = f"mpiflow -n {space.namespace} logs p"
    completed = await plain(_MAIN_COMPLETE="bash_complete", COMP_WORDS=typed, COMP_CWORD="4")
    assert completed.stdout == f"plain,{name}\n"

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        assert "cannot reach Kubernetes" in await plain.error("list")


async def test_on_a_terminal_states_are_coloured_and_ctrl_c_spares_the_job(space, cli):
    await space.create(mpijob())
    await space.until_state("Running")
    assert "\x1b" not in (await cli("list")).stdout

    screen, terminal = pty.openpty()
    listing, waiting = await cli.start("list", stdout=terminal, NO_COLOR=""), await cli.start("wait", "pi")
    assert await listing.wait() == 0
    assert b"\x1b[36mRunning" in os.read(screen, 4096)
    os.close(screen), os.close(terminal)

    assert (await waiting.stderr.readline()).startswith(b"pi: Running")
    waiting.send_signal(signal.SIGINT)
    assert (await waiting.wait(), await waiting.stderr.read()) == (130, b"")
    assert (await space.status())["state"] == "Running"


async def test_history_keeps_every_job_that_had_a_name(space, cli, temporal):
    async def states(*words):
        return [(job["name"], job["state"]) for job in await cli.json("history", *words)]

    async def until(*expected):
        async def check():
            return sorted(await states()) == sorted(expected)

        await eventually(check, f"the history is {expected}")

    # Its time to live keeps the workflow open, so its successor takes the workflow over.
    lingering = mpijob(workers=0, exit_code=7, run_policy=ONE_TRY | {"ttlSecondsAfterFinished": 3600})
    await cli.submit(lingering, mpijob("other", workers=0))
    await asyncio.gather(space.until_state("Failed"), space.until_state("Running", "other"))
    await temporal.get_workflow_handle(f"{space.namespace}/other").terminate()
    await cli.submit(mpijob(workers=0), flags=["--replace"])
    await until(("pi", "Failed"), ("pi", "Running"), ("other", "Running"))

    await space.exit("pi-launcher", 0)
    await space.until_state("Succeeded")
    await cli("delete", "pi", "other")
    await until(("pi", "Failed"), ("pi", "Succeeded"), ("other", "Deleted"))
    assert await states("pi") == [("pi", "Succeeded"), ("pi", "Failed")]
    assert len(await states("-A", "--limit", "2")) == 2
    assert "exited with code 7" in (await cli("history", "pi")).stdout
    assert "not a Kubernetes name" in await cli.error("history", "x' OR WorkflowId != 'x")
    await space.until_gone(PODS, "pi-launcher")
