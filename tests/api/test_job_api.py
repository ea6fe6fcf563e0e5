"""The MPIJob's fields, and what kubectl does with them."""

import asyncio
import base64
import contextlib
import json
import ssl
from datetime import datetime, timedelta

from aiohttp import web
from aiohttp.test_utils import TestServer

from mpiflow.job import names
from mpiflow.kube.resources import CONFIG_MAPS, MPIJOBS, PODS, SECRETS, SERVICES, Resource
from mpiflow.local import loopback, simulator
from mpiflow.local.credentials import Credentials
from tests.api.conftest import new_space
from tests.api.harness import condition, eventually, outcomes
from tests.builders import ELASTIC, mpijob, template

GATES = {"schedulingGates": [{"name": "example.com/gate"}]}
GATED = {"template": {"spec": template()["spec"] | GATES}}


def conditions(status):
    return [(each["type"], each["status"], each["reason"]) for each in status["conditions"]]


def time_of(text):
    return datetime.fromisoformat(text)


async def kubectl(cluster, space, *arguments):
    return await asyncio.to_thread(cluster.kubectl, f"--namespace={space.namespace}", *arguments)


async def ungate(space, pod):
    await space.until_exists(PODS, pod)
    await space.patch(PODS, pod, {"spec": {"schedulingGates": None}})


async def until_discovered(space, workers):
    hosts = [f"pi-worker-{index}.pi.{space.namespace}.svc" for index in range(workers)]
    expected = {
        "hostfile": "".join(f"{host} slots=1\n" for host in hosts),
        "discover_hosts.sh": "#!/bin/sh\n" + "".join(f"echo {host}\n" for host in hosts),
    }

    async def check():
        return (await space.get(CONFIG_MAPS, "pi-config") or {}).get("data") == expected

    await eventually(check, f"{workers} hosts are listed")


async def test_every_kind_of_job_succeeds(space):
    gpu = template({simulator.EXIT_CODE: "0"}, resources={"limits": {"nvidia.com/gpu": 1}})
    jobs = {
        "intel": {"mpiImplementation": "Intel"},
        "mpich": {"mpiImplementation": "MPICH", "launcherCreationPolicy": "WaitForWorkersReady"},
        "as-worker": {"runLauncherAsWorker": True},
        "alone": {"workers": None},
        "alone-as-worker": {"workers": 0, "runLauncherAsWorker": True},
        "at-startup": {"launcherCreationPolicy": "AtStartup"},
        "named": {"serviceName": "named-worker"},
        "ours": {"run_policy": {"managedBy": names.MANAGER}},
        "gpu": {"cleanPodPolicy": "None", "launcher": {"template": gpu}},
    }
    await space.create(mpijob("theirs", run_policy={"managedBy": "kueue.x-k8s.io/multikueue"}))
    for name, spec in jobs.items():
        await space.create(mpijob(name, exit_code=0, **spec))
    for name in jobs:
        assert outcomes(await space.until_state("Succeeded", name)) == [("Succeeded", "Completed")]

    await space.until_event("LauncherRunsRanks", "gpu")
    assert await space.get(SERVICES, "named-worker")
    assert await space.status("theirs") == {}
    assert not await space.events("theirs")
    assert not await space.get(SERVICES, "theirs")


async def test_the_launcher_waits_for_the_workers_after_every_resume(space):
    policies = {"unset": None, "wait": "WaitForWorkersReady"}
    for name, policy in policies.items():
        run_policy = {"suspend": True, "backoffLimit": 0}
        await space.create(mpijob(name, worker=GATED, run_policy=run_policy, launcherCreationPolicy=policy))

    async def resume_and_suspend(name, attempt):
        await space.until_state("Suspended", name)
        for index in range(2):
            await space.until_gone(PODS, names.worker(name, index))
        await space.edit(name, runPolicy={"suspend": False})
        await ungate(space, f"{name}-worker-0")
        await space.until(lambda status: status.get("readyWorkers") == "1/2", name)
        launcher = await space.get(PODS, names.launcher(name, attempt))
        assert launcher is None or (name == "unset" and launcher["status"]["phase"] == "Pending")
        await ungate(space, f"{name}-worker-1")
        await space.until_state("Running", name, attempt=attempt)
        await space.edit(name, runPolicy={"suspend": True})

    for attempt in (1, 2):
        await asyncio.gather(*(resume_and_suspend(name, attempt) for name in policies))


async def test_at_startup_does_not_wait(space):
    await space.create(mpijob(worker=GATED, launcherCreationPolicy="AtStartup"))
    status = await space.until(lambda status: status.get("attempts", [{}])[0].get("launchTime"))
    assert status["readyWorkers"] == "0/2"


async def test_a_resumed_job_is_built_from_its_live_spec(space):
    await space.create(mpijob())
    await space.until_state("Running")
    await space.edit(runPolicy={"suspend": True})
    await space.until_pods()
    status = await space.until(
        lambda s: not any(each.get("active") for each in s["replicaStatuses"].values())
    )
    assert conditions(status) == [
        ("Created", "True", "MPIJobCreated"),
        ("Suspended", "True", "MPIJobSuspended"),
        ("Running", "False", "MPIJobSuspended"),
    ]

    placement = {"nodeSelector": {"pool": "a"}, **GATES}
    toleration = {"key": "spot", "operator": "Exists"}
    change = {"metadata": {"labels": {"flavour": "a"}}, "spec": placement | {"tolerations": [toleration]}}
    roles = {role: {"template": change} for role in ("Launcher", "Worker")}
    await space.edit(mpiReplicaSpecs=roles, runPolicy={"suspend": False})
    for name in ("pi-worker-0", "pi-worker-1", "pi-launcher-2"):
        pod = await space.until_exists(PODS, name)
        assert pod["metadata"]["labels"]["flavour"] == "a"
        assert pod["spec"].items() >= placement.items()
        assert toleration in pod["spec"]["tolerations"]
        await ungate(space, name)
    status = await space.until_state("Running", attempt=2)
    assert conditions(status)[1:] == [
        ("Suspended", "False", "MPIJobResumed"),
        ("Running", "True", "MPIJobRunning"),
    ]
    assert "failures" not in status
    for reason in ("MPIJobSuspended", "MPIJobResumed"):
        await space.until_event(reason)


async def test_kubectl_scales_one_of_two_same_named_jobs_under_its_launcher(light_cluster, space):
    async with new_space(light_cluster) as other:
        for each in (space, other):
            await each.create(mpijob(launcher=ELASTIC))
            await each.until_state("Running")
        others_workers = await other.worker_uids()
        for workers in (4, 1, 0, 2):
            await kubectl(light_cluster, space, "scale", "mpijob/pi", f"--replicas={workers}")
            await space.until_pods("pi-launcher", *(f"pi-worker-{index}" for index in range(workers)))
            await until_discovered(space, workers)
        await until_discovered(other, 2)
        assert await other.worker_uids() == others_workers

    await space.until(lambda status: (status["observedGeneration"], status["readyWorkers"]) == (5, "2/2"))
    header, row = (await kubectl(light_cluster, space, "get", "mpijobs")).splitlines()
    assert header.split() == ["NAME", "STATE", "READY", "ATTEMPTS", "AGE"]
    assert row.split()[:4] == ["pi", "Running", "2/2", "1"]
    scale = await kubectl(light_cluster, space, "get", "mpijob/pi", "--subresource=scale", "--output=json")
    assert json.loads(scale)["status"]["replicas"] == 2

    await space.exit("pi-launcher", 0)
    await kubectl(light_cluster, space, "wait", "mpijob/pi", "--for=condition=Succeeded", "--timeout=90s")
    assert outcomes(await space.status()) == [("Succeeded", "Completed")]


@contextlib.asynccontextmanager
async def mesh_webhook(cluster, space):
    """Puts a container in front of the others in every pod of the namespace, as a service mesh does."""
    addition = {"op": "add", "path": "/spec/containers/0", "value": {"name": "mesh", "image": "mesh"}}
    patch = {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps([addition]).encode()).decode()}

    async def admit(request):
        review = await request.json()
        answer = {"uid": review.pop("request")["uid"], "allowed": True, **patch}
        return web.json_response(review | {"response": answer})

    async def is_in_force():
        pod = {"metadata": {"name": "probe"}, "spec": template()["spec"]}
        reply = await space.kube.request("POST", PODS.path(space.namespace), pod, query={"dryRun": "All"})
        return len(reply.body["spec"]["containers"]) == 2

    credentials, tls = Credentials.inside(cluster.state_dir), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(credentials.certificate, credentials.key)
    application = web.Application()
    application.router.add_post("/", admit)
    server = TestServer(application, host=loopback.HOST)
    await server.start_server(ssl=tls)
    authority = base64.b64encode(credentials.ca.read_bytes()).decode()
    hook = {
        "name": "mesh.example.com",
        "clientConfig": {"url": str(server.make_url("/")), "caBundle": authority},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    hooks = Resource.of("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration")
    await space.kube.request(
        "POST", hooks.path(), {"metadata": {"name": space.namespace}, "webhooks": [hook]}
    )
    try:
        await eventually(is_in_force)
        yield
    finally:
        await space.kube.request("DELETE", hooks.path(name=space.namespace))
        await server.close()


async def test_a_job_ends_with_its_main_container(light_cluster, space):
    launcher = template({simulator.EXIT_CODE: "0"})
    launcher["spec"]["containers"].append({"name": "proxy", "image": "example.invalid/proxy"})
    async with mesh_webhook(light_cluster, space):
        await space.create(mpijob(launcher={"template": launcher}))
        await space.until_state("Succeeded")
    states = (await space.get(PODS, "pi-launcher"))["status"]["containerStatuses"]
    assert [(each["name"], *each["state"]) for each in states] == [
        ("mesh", "running"),
        ("main", "terminated"),
        ("proxy", "running"),
    ]


async def test_objects_that_go_missing_or_drift_are_repaired(space):
    await space.create(mpijob())
    await space.until_state("Running")
    selector = (await space.get(SERVICES, "pi"))["spec"]["selector"]

    async def service_is_sound():
        service = await space.get(SERVICES, "pi")
        return service and service["spec"]["selector"] == selector and service["metadata"].get("labels")

    await space.patch(SERVICES, "pi", {"metadata": {"labels": None}, "spec": {"selector": {"app": "other"}}})
    await space.patch(CONFIG_MAPS, "pi-config", {"data": {"hostfile": "elsewhere\n"}})
    await eventually(service_is_sound)
    await until_discovered(space, 2)

    for resource, name in ((SERVICES, "pi"), (CONFIG_MAPS, "pi-config"), (SECRETS, "pi-ssh")):
        await space.delete(resource, name)
    await eventually(service_is_sound)
    await until_discovered(space, 2)
    await space.until_exists(SECRETS, "pi-ssh")
    await space.until_state("Running", attempt=1)


async def test_time_to_live_removes_all_but_the_verdict(space):
    await space.create(mpijob(exit_code=0, run_policy={"ttlSecondsAfterFinished": 2}))
    await space.create(mpijob("now", exit_code=0, run_policy={"ttlSecondsAfterFinished": 0}))
    for name in ("pi", "now"):
        await space.until_state("Succeeded", name)
        for resource, suffix in ((SERVICES, ""), (CONFIG_MAPS, "-config"), (SECRETS, "-ssh")):
            await space.until_gone(resource, name + suffix)
    await space.until_pods()
    for name in ("pi", "now"):
        assert outcomes(await space.status(name)) == [("Succeeded", "Completed")]


async def test_operator_flags_shape_jobs_and_timers_outlive_a_restart(bare_space, start_operator):
    space = bare_space
    flags = ["-cluster-domain=kube.local", "--default-clean-pod-policy=Running", "--delete-job-after-ttl"]
    only_a_role = {"rbac": {"clusterRoles": False}}
    first = await start_operator("-alsologtostderr", "-threadiness=2", *flags, **only_a_role)
    await space.create(mpijob())
    await space.create(mpijob("brief", run_policy={"ttlSecondsAfterFinished": 1}))
    await space.until_state("Running", "brief")
    await space.until_state("Running")
    await space.create(mpijob("late", worker=GATED, run_policy={"activeDeadlineSeconds": 6}))
    await space.until(lambda status: status.get("startTime"), "late")

    domain = f"pi.{space.namespace}.svc.kube.local"
    assert all(domain in text for text in (await space.get(CONFIG_MAPS, "pi-config"))["data"].values())
    assert (await space.get(PODS, "pi-worker-0"))["spec"]["dnsConfig"]["searches"] == [domain]
    (line,) = (line for line in first.log.read_text().splitlines() if "threadiness" in line)
    assert "alsologtostderr" in line

    await asyncio.to_thread(first.stop)
    for launcher in ("pi-launcher", "brief-launcher"):
        await space.exit(launcher, 0)
    await start_operator(*flags, **only_a_role)
    status = await space.until_state("Failed", "late")
    assert condition(status, "Failed")["reason"] == "DeadlineExceeded"
    assert time_of(status["completionTime"]) - time_of(status["startTime"]) >= timedelta(seconds=6)
    await space.until_gone(MPIJOBS, "brief")
    await space.until_pods("pi-launcher")
    await space.until_state("Succeeded")
