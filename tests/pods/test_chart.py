"""The chart on a real node, from `helm install` with no values to `helm uninstall`."""

import json
import re

import pytest

from deploy.generate import CHART
from mpiflow.local import FullCluster, janitor, loopback, process, storage, tools
from mpiflow.local.images import catalog
from mpiflow.local.process import Server
from tests.api.harness import outcomes
from tests.pods import operator_image
from tests.pods.harness import pi_job

OPERATOR = ("--namespace=mpiflow", "deployment/mpiflow")


@pytest.fixture
def cluster(real_nodes):
    """With both of the chart's images and a free volume, but no CRD and no operator."""
    with janitor.temporary_folder() as folder:
        images = [operator_image.build_operator(folder / "a"), operator_image.build_temporal(folder / "b")]
        with FullCluster(folder / "cluster", images=[catalog.OPEN_MPI_4]) as started:
            for image in images:
                started.import_image(image)
            storage.install(started, 1)
            started.kubectl("create", "namespace", "mpiflow")
            started.kubectl("label", "namespace", "mpiflow", "pod-security.kubernetes.io/enforce=restricted")
            yield started


def pi_that_waits(name):
    """Its ranks run until /tmp/go appears in their pods."""
    launcher = "mpirun -n 2 sh -c 'until [ -e /tmp/go ]; do sleep 0.2; done; exec /home/mpiuser/pi'"
    return pi_job(launcher=launcher) | {"metadata": {"name": name}}


def helm(cluster, *arguments):
    flags = (f"--kubeconfig={cluster.kubeconfig}", "--namespace=mpiflow", "--timeout=3m")
    process.run(tools.tool("helm"), *arguments, *flags)


def roll_out(cluster):
    cluster.kubectl("rollout", "status", "--timeout=3m", *OPERATOR)


def restart(cluster):
    cluster.kubectl("rollout", "restart", *OPERATOR)
    roll_out(cluster)


def until_state(cluster, job, state):
    cluster.kubectl("wait", f"mpijob/{job}", f"--for=jsonpath={{.status.state}}={state}", "--timeout=2m")


def pods(cluster):
    return {pod["metadata"]["name"]: pod["metadata"] for pod in cluster.kubectl.get("pods")["items"]}


def run_id_in_the_ui(cluster):
    port = loopback.free_port()
    url = f"http://{loopback.HOST}:{port}/api/v1/namespaces/default/workflows"
    command = cluster.kubectl.command("port-forward", *OPERATOR, f"{port}:8233")
    log = cluster.state_dir / "logs" / "port-forward.log"
    with Server("port-forward", command, log=log, is_ready=lambda: loopback.answers(url)):
        runs = [each["execution"] for each in json.loads(loopback.get(url))["executions"]]
    (run,) = (run for run in runs if run["workflowId"] == "default/pi")
    return run["runId"]


def ports_open_beyond_loopback(cluster):
    table = cluster.kubectl("exec", *OPERATOR, "--", "sh", "-c", "cat /proc/net/tcp*")
    listening = re.findall(r"^ *\d+: (\w+):(\w+) \S+ 0A ", table, re.MULTILINE)
    return {int(port, 16) for address, port in listening if address != "0100007F"}


@pytest.mark.timeout(900)
def test_a_job_outlives_restarts_an_upgrade_and_an_uninstall(cluster):
    kubectl = cluster.kubectl
    helm(cluster, "install", "mpiflow", CHART)
    roll_out(cluster)
    assert ports_open_beyond_loopback(cluster) == {8080, 8081}

    kubectl.apply(pi_that_waits("pi"), pi_that_waits("left"))
    until_state(cluster, "pi", "Running")
    until_state(cluster, "left", "Running")
    uids = {name: metadata["uid"] for name, metadata in pods(cluster).items()}
    run = run_id_in_the_ui(cluster)
    restart(cluster)
    assert run_id_in_the_ui(cluster) == run  # The volume has kept the history.

    external = f"--set=temporal.address={cluster.temporal_address_in_pods},replicas=2"
    helm(cluster, "upgrade", "mpiflow", CHART, external)
    roll_out(cluster)
    restart(cluster)

    for worker in ("pi-worker-0", "pi-worker-1"):
        kubectl("exec", worker, "--", "touch", "/tmp/go")
    until_state(cluster, "pi", "Succeeded")
    assert outcomes(kubectl.get("mpijob/pi")["status"]) == [("Succeeded", "Completed")]
    log = kubectl("logs", "pi-launcher")
    assert set(re.findall(r"on host (pi-worker-\d)", log)) == {"pi-worker-0", "pi-worker-1"}
    assert "pi is approximately 3.14159" in log

    assert pods(cluster)["left-launcher"]["finalizers"]
    helm(cluster, "uninstall", "mpiflow")
    assert {name: metadata["uid"] for name, metadata in pods(cluster).items()} == uids
    assert not any("finalizers" in metadata for metadata in pods(cluster).values())
    assert kubectl.get("mpijob/left")["status"]["state"] == "Running"
    assert "mpiflow" not in kubectl("get", "clusterroles,clusterrolebindings", "--output=name")
