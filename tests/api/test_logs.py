"""`mpiflow logs`, through the API server to a stand-in for the kubelet."""

import asyncio
import copy

import pytest
import yaml

import mpiflow
from mpiflow.client import sync
from mpiflow.kube.resources import PODS
from tests.api.harness import eventually
from tests.api.kubelet import node_with_logs
from tests.builders import ELASTIC, mpijob


@pytest.fixture
async def logs(light_cluster, space):
    async with node_with_logs(light_cluster, space) as served:
        yield served


def job_on(node, **spec):
    manifest = mpijob(workers=1, **copy.deepcopy(spec))
    for role in manifest["spec"]["mpiReplicaSpecs"].values():
        role["template"]["spec"]["nodeName"] = node
    return manifest


async def test_following_gives_each_line_once_across_attempts_and_hang_ups(space, cli, logs, tmp_path):
    (tmp_path / "pi.yaml").write_text(yaml.safe_dump(job_on(logs.node)))
    logs.write("pi-launcher", "step 1", "", "same", "same")
    follower = await cli.start("submit", "--follow", "-f", tmp_path / "pi.yaml")
    assert await follower.stdout.readuntil(b"same\nsame\n") == b"step 1\n\nsame\nsame\n"
    logs.hang_up()
    logs.write("pi-launcher", "same", b"\x1b[31m\xcf\x80 \xff\r\n")
    assert await follower.stdout.readline() == b"same\n"

    logs.write("pi-launcher", b"Segmentation fault")
    logs.write("pi-launcher-2", "x" * 200_000, "done")
    await space.exit("pi-launcher", 1)
    logs.hang_up()
    await space.until_state("Running", attempt=2)
    assert (await cli("logs", "pi", "--tail", 1)).stdout == "done\n"
    assert (await cli("logs", "pi", "--attempt", 1)).stdout.startswith("step 1\n")
    assert "choose one of: 1, 2" in await cli.error("logs", "pi", "--attempt", 3)
    assert "sidecar is not valid" in await cli.error("logs", "pi", "-f", "-c", "sidecar")
    assert "Last output of attempt 1:\n  step 1\n" in (await cli("describe", "pi")).stdout

    await space.exit("pi-launcher-2", 0)
    logs.hang_up()
    output, progress = (text.decode() for text in await follower.communicate())
    assert output == f"\x1b[31mπ \ufffd\nSegmentation fault\n{'x' * 200_000}\ndone\n"
    assert "pi: attempt 1 failed: pi-launcher exited with code 1" in progress
    assert "--- attempt 2 ---" in progress
    assert (progress.splitlines()[-1], follower.returncode) == ("pi: Succeeded", 0)

    await space.delete(PODS, "pi-launcher")
    await space.until_gone(PODS, "pi-launcher")
    assert "deleted after the attempt ended" in await cli.error("logs", "pi", "--attempt", 1)
    assert (await cli("logs", "pi", "--follow", "--attempt", 1)).stdout.endswith("x\ndone\n")


async def test_a_workers_log_is_followed_to_its_replacement_and_the_jobs_end(space, cli, logs):
    await space.create(job_on(logs.node, launcher=ELASTIC))
    await space.until_state("Running")
    logs.write("pi-worker-0", "first sshd")
    assert (await cli("logs", "pi", "--worker", 0)).stdout == "first sshd\n"
    assert "no pod pi-worker-1" in await cli.error("logs", "pi", "--worker", 1)
    assert "an attempt or a worker" in await cli.error("logs", "pi", "--worker", 0, "--attempt", 1)

    follower = await cli.start("logs", "pi", "-f", "--worker", "0")
    assert await follower.stdout.readline() == b"first sshd\n"
    await space.evict("pi-worker-0")
    await space.until(lambda status: status.get("lastWorkerLoss") and status["readyWorkers"] == "1/1")
    logs.forget("pi-worker-0")
    logs.write("pi-worker-0", "second sshd")
    logs.hang_up()
    assert await follower.stdout.readline() == b"second sshd\n"
    await space.exit("pi-launcher", 0)
    await space.until_state("Succeeded")
    logs.hang_up()
    assert (await follower.communicate(), follower.returncode) == ((b"", b""), 0)


async def test_the_blocking_client_reads_ahead_until_it_is_closed(space, light_cluster, logs, monkeypatch):
    monkeypatch.setattr(sync, "_READ_AHEAD", 3)
    written = [f"step {n}" for n in range(50)]
    logs.write("pi-launcher", *written)
    await space.create(job_on(logs.node))
    await space.until_state("Running")

    def script():
        with mpiflow.Client(space.namespace, kubeconfig=light_cluster.kubeconfig) as client:
            assert [line.text for line in client.logs("pi")] == written
            followed = client.logs("pi", follow=True)
            assert next(followed).text == "step 0"
        with pytest.raises(mpiflow.ClientError, match="closed"):
            list(followed)

    await asyncio.to_thread(script)


async def test_describe_shows_both_ends_of_the_log_of_the_pod_at_fault(space, cli, logs):
    manifest = job_on(logs.node)
    manifest["spec"]["runPolicy"] = {"backoffLimit": 0}
    manifest["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]["comand"] = ["x"]
    await space.create(manifest)
    await space.until_state("Running")
    logs.write("pi-worker-0", "the cause", *(f"advice {n}" for n in range(30)))
    await space.exit("pi-worker-0", 3)
    await space.until_state("Failed")
    await eventually(lambda: has_ended(space, "pi-launcher"))

    story = (await cli("describe", "pi")).stdout
    assert "First output of pi-worker-0:\n  the cause\n" in story
    assert ("advice 15" in story, "advice 29" in story) == (False, True)
    assert story.endswith(f"mpiflow logs -n {space.namespace} pi --worker 0\n")
    assert "Warning:   The API server warns of the worker template" in story
    assert "activeDeadlineSeconds" not in story


async def has_ended(space, pod):
    return (await space.get(PODS, pod))["status"]["phase"] == "Failed"
