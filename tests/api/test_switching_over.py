"""Taking over from mpi-operator: its CRD, its jobs and its Lease."""

import base64
from datetime import UTC, datetime

from click.testing import CliRunner

from mpiflow.cli.main import main
from mpiflow.job import names
from mpiflow.job.model import format_time
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import BATCH_JOBS, LEASES, MPIJOBS, PODS, SECRETS
from mpiflow.local import LightCluster, simulator
from mpiflow.local.operator import Operator
from tests import public_files
from tests.api import roles
from tests.api.conftest import new_space
from tests.api.harness import condition, eventually, outcomes
from tests.api.test_start_up import refusal_to_start
from tests.builders import mpijob, template
from worker.election import Lease

KEYS = dict.fromkeys(("ssh-privatekey", "ssh-publickey"), base64.b64encode(b"upstream's").decode())
CREATED, RUNNING = ("Created", "MPIJobCreated"), ("Running", "MPIJobRunning")
SUSPENDED, EVICTED = ("Suspended", "MPIJobSuspended"), ("Failed", "MPIJobEvicted")


async def leave_as_upstream_would(space, name, *conditions, batch=(), **run_policy):
    """A job with mpi-operator's objects and status. The cluster's Job controller runs its launcher."""
    job = await space.create(mpijob(name, run_policy=run_policy))
    owner = {"apiVersion": names.API_VERSION, "kind": names.KIND, "name": name, "controller": True}
    owners = [owner | {"uid": job["metadata"]["uid"]}]
    selector = {names.OPERATOR_LABEL: names.OPERATOR, names.JOB_LABEL: name}

    async def create(api, kind, suffix, labels=None, **content):
        metadata = {"name": name + suffix, "labels": labels or {"app": name}, "ownerReferences": owners}
        await space.create({"apiVersion": api, "kind": kind, "metadata": metadata, **content})

    suspended = run_policy.get("suspend", False)
    pod = template()["spec"] | {"restartPolicy": "Never"}
    await create("v1", "Service", "", spec={"clusterIP": "None", "selector": selector})
    await create("v1", "ConfigMap", "-config", data={"hostfile": "", "discover_hosts.sh": ""})
    await create("v1", "Secret", "-ssh", type="kubernetes.io/ssh-auth", data=KEYS)
    for index in range(0 if suspended else 2):
        host = {"hostname": names.worker(name, index), "subdomain": name}
        await create(
            "v1", "Pod", f"-worker-{index}", selector | {names.ROLE_LABEL: "worker"}, spec=pod | host
        )
    replicas = {"Worker": {}}
    if batch is not None:
        launcher = {"metadata": {"labels": selector | {names.ROLE_LABEL: "launcher"}}, "spec": pod}
        spec = {"suspend": suspended, "template": launcher, **dict(batch)}
        await create("batch/v1", "Job", "-launcher", spec=spec)
        replicas["Launcher"] = {}
    status = {
        "conditions": [{"type": kind, "status": "True", "reason": reason} for kind, reason in conditions],
        "replicaStatuses": replicas,
        "startTime": None if suspended else format_time(datetime.now(UTC)),
    }
    await space.patch(MPIJOBS, name, {"status": status}, "status")


async def launchers(space, name):
    return await space.names(PODS, labelSelector=f"{names.JOB_LABEL}={name},{names.ROLE_LABEL}=launcher")


async def running_launcher(space, name):
    (pod,) = await eventually(lambda: launchers(space, name))

    async def runs():
        return (await space.get(PODS, pod))["status"]["phase"] == "Running"

    await eventually(runs)
    return pod


async def test_mpi_operators_jobs_are_followed_to_their_end_and_launched_once(bare_space, start_operator):
    space = bare_space
    await leave_as_upstream_would(space, "running", CREATED, RUNNING, cleanPodPolicy="Running")
    await leave_as_upstream_would(space, "failing", CREATED, RUNNING, batch={"backoffLimit": 0})
    await leave_as_upstream_would(space, "expiring", CREATED, RUNNING, batch={"ttlSecondsAfterFinished": 0})
    await leave_as_upstream_would(space, "evicted", CREATED, EVICTED)
    await leave_as_upstream_would(space, "ended", CREATED, RUNNING)
    await leave_as_upstream_would(space, "lost", CREATED, RUNNING)
    await leave_as_upstream_would(space, "paused", CREATED, RUNNING)
    launched = ("running", "failing", "expiring", "evicted", "ended", "lost", "paused")
    pods = {name: await running_launcher(space, name) for name in launched}
    await leave_as_upstream_would(space, "suspended", CREATED, SUSPENDED, suspend=True)
    await leave_as_upstream_would(space, "waiting", CREATED, batch=None)
    # What happens while no operator runs.
    await space.exit(pods["ended"], 0)
    await space.delete(BATCH_JOBS, "lost-launcher", propagationPolicy="Background")
    eviction = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}
    await space.set_pod_status("evicted-worker-0", lambda pod: simulator.exited_status(pod, 137) | eviction)
    workers = await space.worker_uids()

    await start_operator()
    for name in ("running", "failing", "expiring", "evicted", "paused"):
        status = await space.until(lambda s: s.get("readyWorkers") == "2/2" and s["state"] == "Running", name)
        assert status["attempts"][0]["adopted"]
        assert not condition(status, "Failed")
        assert (await space.get(SECRETS, f"{name}-ssh"))["data"] == KEYS
    await space.until_state("Running", "waiting")
    now = await space.worker_uids()
    assert [name for name in workers if now[name] != workers[name]] == ["evicted-worker-0"]

    await space.until_state("Suspended", "suspended")
    await space.edit("paused", runPolicy={"suspend": True})
    await space.until_gone(PODS, pods["paused"])
    for name in ("suspended", "paused"):
        await space.edit(name, runPolicy={"suspend": False})
    for name, pod in (("suspended", "suspended-launcher"), ("paused", "paused-launcher-2")):
        await space.until_state("Running", name)
        assert await launchers(space, name) == [pod]
        assert await space.get(BATCH_JOBS, f"{name}-launcher") is None

    assert (await space.get(BATCH_JOBS, "expiring-launcher"))["metadata"]["finalizers"] == [names.FINALIZER]
    await space.exit(pods["failing"], 1)
    for name in ("running", "expiring", "evicted"):
        await space.exit(pods[name], 0)
    for name in ("running", "expiring", "evicted", "ended"):
        assert outcomes(await space.until_state("Succeeded", name)) == [("Succeeded", "Completed")]
    for name, reason in (("failing", "BackoffLimitExceeded"), ("lost", "LauncherLost")):
        assert condition(await space.until_state("Failed", name), "Failed")["reason"] == reason
    await space.until_gone(PODS, "running-worker-1")
    for name in ("running", "failing", "expiring", "evicted", "ended", "lost"):
        assert set(await launchers(space, name)) <= {pods[name]}


async def test_we_wait_for_mpi_operators_lease_and_then_hold_it(bare_cluster, bare_space, tmp_path):
    space = bare_space
    lease = Lease(space.kube, space.namespace, "mpi-operator")

    async def write_as_upstream(seconds):
        return await lease.write(await lease.read(), "host_1234", seconds)

    async def held():
        return (await space.get(LEASES, "mpi-operator"))["spec"]

    await write_as_upstream(3600)
    await space.create(mpijob(exit_code=0))
    flags = (f"-namespace={space.namespace}", f"-lock-namespace={space.namespace}")
    operator = Operator(roles.grant(bare_cluster, *flags), *flags, log=tmp_path / "operator.log")
    operator.start(wait=False)
    try:
        await eventually(lambda: "waiting for mpi-operator to stop" in operator.log.read_text())
        assert await space.status() == {}

        await write_as_upstream(2)  # Its last renewal.
        await space.until_state("Succeeded")
        taken = await held()
        assert taken["holderIdentity"].startswith("mpiflow_")

        async def is_renewed():
            return (await held())["renewTime"] > taken["renewTime"]

        await eventually(is_renewed)

        await eventually(lambda: write_as_upstream(3600))
        await eventually(lambda: not operator.running)
        assert operator.returncode == 1
        assert "mpi-operator (host_1234) has started" in operator.log.read_text()
    finally:
        operator.kill()
        await space.delete(LEASES, "mpi-operator")  # Other tests' `mpiflow doctor` would find it.


def our_crds():
    return CliRunner().invoke(main, ["crd"]).stdout


def install_crds(cluster, crds):
    """By the command that the operator advises."""
    cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=crds)
    cluster.kubectl.wait_for_crds()


async def test_our_crd_applies_over_mpi_operators_and_keeps_its_jobs(control_plane_tools, tmp_path):
    (upstream_crd,) = public_files.find("crds/mpijobs-upstream-*.yaml")
    with LightCluster(tmp_path / "cluster") as cluster:
        assert "is not installed; run: mpiflow crd | kubectl apply" in refusal_to_start(cluster.env)
        install_crds(cluster, upstream_crd.read_text())
        assert "CRD is mpi-operator's, and would drop" in refusal_to_start(cluster.env)

        async with new_space(cluster) as space:
            await leave_as_upstream_would(space, "running", CREATED, RUNNING)
            # Its CRD stores these, and ours would refuse them.
            invalid = {
                "not.a.host": mpijob("not.a.host"),
                "two": mpijob("two", launcher={"replicas": 2}),
                "empty": mpijob("empty", launcher={"template": {}}),
                "typo": mpijob("typo", launcherCreationPolicy="WaitForWorkers"),
            }
            for job in invalid.values():
                await space.create(job)
            before = await space.kube.items(MPIJOBS, space.namespace)

            install_crds(cluster, our_crds())

            async def refuses_bad_jobs():
                try:
                    await space.kube.create(mpijob("1st") | {"metadata": probe}, dryRun="All")
                except ApiError:
                    return True

            probe = {"name": "1st", "namespace": space.namespace}
            await eventually(refuses_bad_jobs)
            assert await space.kube.items(MPIJOBS, space.namespace) == before

            with Operator(roles.grant(cluster), log=tmp_path / "operator.log") as operator:
                for name in invalid:
                    await space.until_state("Invalid", name)
                await space.edit("typo", launcherCreationPolicy=None)
                await space.until_state("Running", "typo")
                await space.until_state("Running", "running")
                await space.exit(await running_launcher(space, "running"), 0)
                await space.until_state("Succeeded", "running")

                async def keeps_only_upstreams_status():
                    return "state" not in await space.status("typo")

                install_crds(cluster, upstream_crd.read_text())
                await eventually(keeps_only_upstreams_status)
                await space.exit("typo-launcher", 0)
                await eventually(lambda: "CRD would drop mpiflow's fields" in operator.log.read_text())
                assert await launchers(space, "typo") == ["typo-launcher"]
