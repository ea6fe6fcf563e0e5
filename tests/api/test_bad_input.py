"""What the CRD refuses, and how the rest shows in a job's status."""

import asyncio

import pytest

from mpiflow.job import render
from mpiflow.job.options import Options
from mpiflow.job.spec import MAX_WORKERS
from mpiflow.job.written import WrittenJob
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import CONFIG_MAPS, MPIJOBS, PODS, SECRETS, SERVICES, Resource
from tests.api.harness import condition, eventually, outcomes
from tests.builders import mpijob, template

QUOTAS = Resource.of("v1", "ResourceQuota")
NO_SUCH_VOLUME = template(volumeMounts=[{"name": "absent", "mountPath": "/data"}])
NO_QUANTITY = template(resources={"limits": {"memory": "4GB"}})


async def test_the_api_server_refuses_what_it_can_see(space):
    for job, said in [
        (mpijob("1st"), "must start with a letter"),
        (mpijob("a.b"), "must start with a letter"),
        (mpijob("p" * 55), "metadata.name is too long"),
        (mpijob("p" * 54, workers=11), "metadata.name is too long"),
        (mpijob(mpiReplicaSpecs={}), "a Launcher is required"),
        (mpijob(mpiReplicaSpecs=None), "spec.mpiReplicaSpecs: Required"),
        (mpijob(launcher={"replicas": 2}), "Launcher.replicas must be 1"),
        (mpijob(launcher={"restartPolicy": "Always"}), "Launcher.restartPolicy must be"),
        (mpijob(launcher={"template": None}), "Launcher.template.spec.containers"),
        (mpijob(worker={"template": {"spec": {"containers": []}}}), "Worker.template.spec.containers"),
        (mpijob(workers=-1), "Worker.replicas"),
        (mpijob(workers=MAX_WORKERS + 1), "less than or equal to 10000"),
        (mpijob(slotsPerWorker=-1), "spec.slotsPerWorker"),
        (mpijob(mpiImplementation="LAM"), "spec.mpiImplementation"),
        (mpijob(launcherCreationPolicy="Later"), "spec.launcherCreationPolicy"),
        (mpijob(serviceName="Pi"), "spec.serviceName"),
        (mpijob(run_policy={"cleanPodPolicy": "Some"}), "spec.runPolicy.cleanPodPolicy"),
        (mpijob(run_policy={"backoffLimit": -1}), "spec.runPolicy.backoffLimit"),
    ]:
        with pytest.raises(ApiError, match=said) as refusal:
            await space.create(job)
        assert refusal.value.status == 422
    assert await space.names(MPIJOBS) == []


async def test_edits_that_would_break_a_running_job_are_refused(space):
    name = "p" * 54
    await space.create(mpijob(name, workers=1))
    await space.until_state("Running", name)
    with pytest.raises(ApiError, match="managedBy cannot be changed"):
        await space.edit(name, runPolicy={"managedBy": "kueue.x-k8s.io/multikueue"})
    with pytest.raises(ApiError, match="serviceName cannot be changed"):
        await space.edit(name, serviceName="other")
    stored = (await space.get(MPIJOBS, name))["spec"]
    assert not {"launcherCreationPolicy", "runLauncherAsWorker"} & stored.keys()


async def test_a_bad_template_shows_in_status_until_it_is_fixed(space):
    cases = {
        "ours": ("Worker", NO_QUANTITY, "ValidationError", "containers[0].resources.limits.memory"),
        "worker": ("Worker", NO_SUCH_VOLUME, "PodInvalid", 'volumeMounts[0].name: Not found: "absent"'),
        "launcher": ("Launcher", NO_SUCH_VOLUME, "PodInvalid", 'volumeMounts[0].name: Not found: "absent"'),
        "mistyped": ("Worker", template(workingDir=5), "PodInvalid", "workingDir"),
    }
    for name, (role, bad, _, _) in cases.items():
        await space.create(mpijob(name, **{role.lower(): {"template": bad}}))
    await space.create(mpijob("good", exit_code=0))
    await space.until_state("Succeeded", "good")

    for name, (role, _, reason, said) in cases.items():
        assert said in await space.until_waiting(reason, name)
        assert (await space.status(name))["state"] == "Invalid"
        await space.until_event("ValidationError" if name == "ours" else "MPIJobFailed", name)
        await space.edit(name, mpiReplicaSpecs={role: {"template": template()}})
    for name in cases:
        assert not condition(await space.until_state("Running", name, attempt=1), "Waiting")


async def test_a_bad_edit_never_harms_a_running_job(space):
    await space.create(mpijob())
    await space.until_state("Running")
    workers = await space.worker_uids()

    await space.edit(mpiReplicaSpecs={"Worker": {"replicas": 1, "template": NO_QUANTITY}})
    await space.until_waiting("ValidationError")
    await space.edit(mpiReplicaSpecs={"Worker": {"replicas": 3, "template": NO_SUCH_VOLUME}})
    await space.until_waiting("PodInvalid")
    assert (await space.status())["state"] == "Running"
    await space.edit(mpiReplicaSpecs={"Launcher": {"template": NO_QUANTITY}})
    await space.until_waiting("ValidationError")

    await space.exit("pi-launcher", 0)
    assert outcomes(await space.until_state("Succeeded")) == [("Succeeded", "Completed")]
    assert await space.worker_uids() == workers


async def test_the_api_servers_warnings_become_events(space):
    await space.create(mpijob(worker={"template": template(imagePullPolcy="Always")}))
    assert "imagePullPolcy" in (await space.until_event("TemplateWarning"))["message"]
    await space.until_state("Running")


async def test_a_job_of_10000_workers_waits_visibly_for_quota_and_delays_no_other(space):
    quota = {"hard": {"pods": "3"}, "scopes": ["NotBestEffort"]}
    await space.create({"apiVersion": "v1", "kind": QUOTAS.kind, "metadata": {"name": "few"}, "spec": quota})

    async def is_enforced():
        return (await space.get(QUOTAS, "few")).get("status", {}).get("used")

    await eventually(is_enforced)
    name, worker = "j" * 51, {"template": template(resources={"requests": {"cpu": "1"}})}
    await space.create(mpijob(name, workers=MAX_WORKERS, worker=worker))
    assert "exceeded quota: few" in await space.until_waiting("QuotaExceeded", name)
    hostfile = (await space.get(CONFIG_MAPS, f"{name}-config"))["data"]["hostfile"]
    assert len(hostfile.splitlines()) == MAX_WORKERS

    await space.create(mpijob(exit_code=0))
    await space.until_state("Succeeded")
    await space.edit(name, mpiReplicaSpecs={"Worker": {"replicas": 4}})
    await space.patch(QUOTAS, "few", {"spec": {"hard": {"pods": "4"}}})
    await space.until_state("Running", name, attempt=1)


async def test_the_status_follows_a_change_of_the_quota_that_refuses(space):
    async def add_quota(name):
        quota = {"metadata": {"name": name}, "spec": {"hard": {"pods": "0"}}}
        await space.create({"apiVersion": "v1", "kind": QUOTAS.kind, **quota})

        async def is_enforced():
            return (await space.get(QUOTAS, name)).get("status", {}).get("used")

        await eventually(is_enforced)

    await add_quota("first")
    await space.create(mpijob())
    await space.until_waiting("QuotaExceeded")
    await asyncio.sleep(5)  # Until the watcher has lost interest.
    await add_quota("second")
    await space.delete(QUOTAS, "first")
    await space.until(lambda status: "exceeded quota: second" in status["message"])


async def test_an_object_that_the_job_does_not_own_is_never_changed(space):
    strangers = {
        "service": (SERVICES, "service", {"spec": {"clusterIP": "None"}}),
        "config": (CONFIG_MAPS, "config-config", {"data": {"hostfile": "mine"}}),
        "secret": (SECRETS, "secret-ssh", {}),
        "worker": (PODS, "worker-worker-1", {"spec": template()["spec"]}),
        "launcher": (PODS, "launcher-launcher", {"spec": template()["spec"]}),
    }
    versions = {}
    for job, (resource, name, content) in strangers.items():
        stranger = {"apiVersion": "v1", "kind": resource.kind, "metadata": {"name": name}, **content}
        versions[job] = (await space.create(stranger))["metadata"]["resourceVersion"]
        await space.create(mpijob(job))
    for job, (resource, name, _) in strangers.items():
        message = f'Resource "{name}" of Kind "{resource.kind}" already exists and is not managed by MPIJob'
        assert await space.until_waiting("ErrResourceExists", job) == message
        await space.until_event("ErrResourceExists", job)
        assert (await space.get(resource, name))["metadata"]["resourceVersion"] == versions[job]
        await space.delete(resource, name)
    for job in strangers:
        await space.until_state("Running", job, attempt=1)


async def test_the_api_server_accepts_what_render_prints(space):
    manifest = mpijob()
    job = WrittenJob(manifest, manifest).read(Options(network_policy=True), space.namespace)
    for each in render.objects(job):
        reply = await space.kube.create(each, dryRun="All", fieldValidation="Strict")
        assert reply.warnings == []
