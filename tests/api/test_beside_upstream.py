"""Against mpi-operator's own binary: the same objects, a switch in mid-job, and the way back."""

import asyncio
import os
import re
import socket

import pytest

from mpiflow.job import names
from mpiflow.kube.resources import BATCH_JOBS, CONFIG_MAPS, MPIJOBS, PODS, SECRETS, SERVICES
from mpiflow.local import LightCluster, simulator
from mpiflow.local.operator import Operator
from mpiflow.local.process import Server
from tests import public_files
from tests.api import roles
from tests.api.conftest import new_space
from tests.api.harness import condition, eventually
from tests.api.test_public_manifests import jobs_in, submit
from tests.api.test_switching_over import install_crds, launchers, our_crds, running_launcher
from tests.builders import mpijob, template

MAIN = r"(worker|launcher)\.spec\.containers\.[^.]+"
# Each is listed in docs/migrating.md.
DIFFERENCES = {
    "our labels and annotations": r".*\.metadata\.(labels|annotations)\.mpiflow\.io/.*",
    "labels of 2021": r"(worker|launcher)\.metadata\.labels\.(group-name|mpi-job-(name|role)|replica-index)",
    "labels on parts": r"(Service|ConfigMap|Secret)\.metadata\.labels\.training\.kubeflow\.org/.*",
    "a bare launcher": r"launcher\.(metadata\.(ownerReferences|finalizers|labels.*controller-uid).*"
    r"|spec\.restartPolicy)",
    "keys file by file": rf"{MAIN}\.volumeMounts\.[^ ]*/\.ssh(/(id_rsa|id_rsa\.pub|authorized_keys))?\.\w+",
    "key mode": r"(worker|launcher)\.spec\.volumes\.ssh-auth\.secret\.defaultMode",
    "the launcher's search path": r"launcher\.spec\.dnsConfig\.searches.*",
    "more variables": rf"{MAIN}\.env\.(MPIFLOW_ATTEMPT|PRTE_MCA_\w+|HYDRA_LAUNCHER_EXTRA_ARGS)\..*",
    "ssh options": rf"{MAIN}\.env\.(OMPI_MCA_plm_rsh_args|\w*HYDRA_\w+_EXTRA_ARGS)\.value",
    "a held launcher": rf"({MAIN}\.env\.MPIFLOW_GATE\.|ConfigMap\.data\.start-attempt-1"
    r"|launcher\.metadata\.annotations\.mpiflow).*",
    "a GPU launcher sees its GPUs": rf"{MAIN}\.env\.NVIDIA_\w+\.name",
    "names for Hydra": r"Service\.spec\.publishNotReadyAddresses",
    "workers that run on are counted": r"replicaStatuses\.Worker.*",
    "hosts in numeric order": r"ConfigMap\.data\.discover_hosts\.sh",
}
ASSIGNED_BY_THE_SERVER = re.compile(
    r".*(kube-api-access|/var/run/secrets|\.ownerReferences\.[^.]+\.uid).*"
    r"|\w+\.metadata\.(uid|resourceVersion|creationTimestamp|generation|generateName)|launcher\.metadata\.name"
)


@pytest.fixture
def cluster(tmp_path, control_plane_tools):
    if not os.environ.get("MPIFLOW_TEST_MPI_OPERATOR"):
        pytest.skip("set MPIFLOW_TEST_MPI_OPERATOR to the binary of mpi-operator v0.8.2")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip(
            "mpi-operator listens on every interface, so run this in a network namespace with only lo"
        )
    with LightCluster(tmp_path / "cluster") as made:
        install_crds(made, upstream_crd())
        made.kubectl("create", "namespace", "mpi-operator")
        yield made


def upstream_crd():
    return public_files.find("crds/mpijobs-upstream-*.yaml")[0].read_text()


def upstream(cluster):
    rates = ["-kube-api-qps=500", "-kube-api-burst=500", "-controller-queue-rate-limit=500"]
    command = [os.environ["MPIFLOW_TEST_MPI_OPERATOR"], *rates]
    return Server("mpi-operator", command, log=cluster.state_dir / "mpi-operator.log", env=cluster.env)


async def until_holds(space, kind, name):
    return await space.until(lambda status: condition(status, kind).get("status") == "True", name)


def leaves(value, path):
    """Lists of named things are keyed by name, so that an addition does not shift the rest."""
    if isinstance(value, list) and all(isinstance(each, dict) and "name" in each for each in value):
        value = {each.get("mountPath", each["name"]): each for each in value}
    if not isinstance(value, dict):
        return {path: value}
    return {at: leaf for key, child in value.items() for at, leaf in leaves(child, f"{path}.{key}").items()}


async def all_that_shows(cluster, manifest, name):
    """Run a job to its end, and return its objects, conditions and Events as paths and values."""
    async with new_space(cluster) as space:
        await submit(space, manifest, name)
        await until_holds(space, "Running", name)
        launcher = await running_launcher(space, name)
        workers = manifest["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"]

        async def discovered():
            config_map = await space.get(CONFIG_MAPS, names.config_map(name))
            return config_map["data"]["discover_hosts.sh"].count("-worker-") == workers and config_map

        objects = {
            "ConfigMap": await eventually(discovered),
            "Service": await space.get(SERVICES, name),
            "Secret": await space.get(SECRETS, names.secret(name)),
            "worker": await space.get(PODS, names.worker(name, workers - 1)),
            "launcher": await space.get(PODS, launcher),
        }
        objects["Secret"]["data"] = sorted(objects["Secret"]["data"])
        for each in objects.values():
            each.pop("status", None)
            del each["metadata"]["managedFields"]
        await space.exit(launcher, 0)
        status = await until_holds(space, "Succeeded", name)
        await space.until_event("MPIJobSucceeded", name)
        objects |= {
            "hosts": sorted(objects["ConfigMap"]["data"]["discover_hosts.sh"].splitlines()),
            "conditions": [
                [c[f] for f in ("type", "status", "reason", "message")] for c in status["conditions"]
            ],
            "replicaStatuses": status["replicaStatuses"],
            "events": sorted({e["reason"] for e in await space.events(name) if e["type"] == "Normal"}),
        }
        await space.delete(MPIJOBS, name)
    found = {at: leaf for kind, each in objects.items() for at, leaf in leaves(each, kind).items()}
    return {
        at: str(leaf).replace(space.namespace, "NAMESPACE")
        for at, leaf in found.items()
        if not ASSIGNED_BY_THE_SERVER.fullmatch(at)
    }


async def test_objects_match_but_for_the_listed_differences(cluster):
    jobs = [
        (job.manifest, job.name) for path in public_files.find("manifests/*.yaml") for job in jobs_in(path)
    ]
    jobs.append((mpijob(launcher={"template": template(resources={"limits": {"nvidia.com/gpu": 1}})}), "pi"))
    with upstream(cluster):
        theirs = await asyncio.gather(*(all_that_shows(cluster, *job) for job in jobs))
    install_crds(cluster, our_crds())
    with Operator(roles.grant(cluster), "--ignore-upstream-lease", log=cluster.state_dir / "operator.log"):
        ours = await asyncio.gather(*(all_that_shows(cluster, *job) for job in jobs))

    differences = {
        at: (name, before.get(at), after.get(at))
        for (_, name), before, after in zip(jobs, theirs, ours, strict=True)
        for at in before.keys() | after.keys()
        if before.get(at) != after.get(at)
    }
    listed = re.compile("|".join(DIFFERENCES.values()))
    assert {at: values for at, values in differences.items() if not listed.fullmatch(at)} == {}
    unseen = [
        name for name, path in DIFFERENCES.items() if not any(re.fullmatch(path, at) for at in differences)
    ]
    assert unseen == []


async def test_a_switch_in_mid_job_and_the_way_back(cluster):
    log = cluster.state_dir / "operator.log"
    operator = Operator(roles.grant(cluster), log=log)
    async with new_space(cluster) as space:
        with upstream(cluster):
            await space.create(mpijob("suspended", run_policy={"suspend": True}))
            for name in ("running", "evicted", "finished"):
                await space.create(mpijob(name, run_policy={"cleanPodPolicy": "Running"}))
                await until_holds(space, "Running", name)
            pods = {name: await running_launcher(space, name) for name in ("running", "evicted", "finished")}
            await space.exit(pods["finished"], 0)
            await space.set_pod_status(
                "evicted-worker-0", lambda pod: simulator.exited_status(pod, 137) | {"reason": "Evicted"}
            )
            assert "completionTime" not in await until_holds(space, "Failed", "evicted")
            await until_holds(space, "Succeeded", "finished")
            await space.until_exists(BATCH_JOBS, "suspended-launcher")
            keys, workers = (await space.get(SECRETS, "running-ssh"))["data"], await space.worker_uids()

            install_crds(cluster, our_crds())
            operator.start(wait=False)
            await eventually(lambda: "waiting for mpi-operator to stop" in log.read_text())
            assert "state" not in await space.status("running")

        with operator:
            for name in ("running", "evicted"):
                await space.until(lambda status: status.get("readyWorkers") == "2/2", name)
                await space.until_state("Running", name)
            assert (await space.get(SECRETS, "running-ssh"))["data"] == keys
            assert (await space.worker_uids())["running-worker-0"] == workers["running-worker-0"]
            await space.edit("suspended", runPolicy={"suspend": False})
            await space.until_state("Running", "suspended")
            for name in ("running", "evicted"):
                await space.exit(pods[name], 0)
            for name, pod in pods.items():
                await space.until_state("Succeeded", name)
                assert await launchers(space, name) == [pod]

            await space.create(mpijob("native", exit_code=0))
            await space.until_state("Succeeded", "native")
            await space.edit("suspended", runPolicy={"suspend": True})
            await space.until_pods(*pods.values(), "native-launcher", "native-worker-0", "native-worker-1")

        install_crds(cluster, upstream_crd())
        with upstream(cluster):
            await space.edit("suspended", runPolicy={"suspend": False})
            await space.exit(await running_launcher(space, "suspended"), 0)
            await until_holds(space, "Succeeded", "suspended")
            assert await launchers(space, "native") == ["native-launcher"]
            for name, pod in pods.items():
                assert await launchers(space, name) == [pod]
