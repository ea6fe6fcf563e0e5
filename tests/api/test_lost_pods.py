"""Jobs that lose pods or cannot start. The variations are in tests/unit/test_failure_policy.py."""

import asyncio
from datetime import UTC, datetime, timedelta

from mpiflow.job import names, ssh
from mpiflow.job.model import format_time
from mpiflow.kube.resources import EVENTS, LEASES, MPIJOBS, PODS, SECRETS, Resource
from mpiflow.local import simulator
from tests.api.harness import condition, eventually, outcomes
from tests.builders import mpijob, template

NO_RETRY = {"backoffLimit": 0}
MANUAL = {"template": template({simulator.MANUAL: ""})}
RUNNING = (None, None)


async def kubelet_event(space, pod, reason, message, kind="Warning"):
    uid = (await space.until_exists(PODS, pod))["metadata"]["uid"]
    subject = {"kind": "Pod", "namespace": space.namespace, "name": pod, "uid": uid}
    event = {"apiVersion": "v1", "kind": EVENTS.kind, "metadata": {"generateName": f"{pod}."}, "type": kind}
    await space.create(event | {"involvedObject": subject, "reason": reason, "message": message})


async def until_replaced(space, pod, old_uids):
    async def replaced():
        return (await space.worker_uids()).get(pod, old_uids[pod]) != old_uids[pod]

    await eventually(replaced, f"{pod} is replaced")


async def test_an_evicted_worker_is_replaced_and_the_job_goes_on(space):
    await space.create(mpijob(workers=3, run_policy=NO_RETRY | {"cleanPodPolicy": "Running"}))
    await space.until_state("Running")
    before = await space.worker_uids()
    evicted = {"reason": "Evicted", "message": "The node was low on resource: memory."}
    await space.set_pod_status("pi-worker-1", lambda pod: simulator.exited_status(pod, 137) | evicted)
    await until_replaced(space, "pi-worker-1", before)

    status = await space.status()
    assert (outcomes(status), condition(status, "Failed")) == ([RUNNING], {})
    assert status["lastWorkerLoss"]["pod"] == "pi-worker-1"
    assert len((await space.worker_uids()).items() & before.items()) == 2


async def test_a_preemption_is_free_and_is_recorded_in_status_event_and_workflow(space, temporal):
    await space.create(mpijob(run_policy=NO_RETRY | {"restartOnWorkerLoss": True}))
    await space.until_state("Running")
    preempted = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    preempted["lastTransitionTime"] = format_time(datetime.now(UTC))  # Kubernetes withdraws an old one.
    await space.set_pod_status(
        "pi-worker-0", lambda pod: {"conditions": [*pod["status"]["conditions"], preempted]}
    )
    await space.until_state("Running", attempt=2)
    await space.exit("pi-launcher-2", 0)

    status = await space.until_state("Succeeded")
    assert outcomes(status) == [("Disrupted", "PreemptionByScheduler"), ("Succeeded", "Completed")]
    assert "failures" not in status
    messages = {event["reason"]: event["message"] for event in await space.events()}
    assert messages["AttemptDisrupted"].startswith("Attempt 1 ended (PreemptionByScheduler): pi-worker-0")
    handle = temporal.get_workflow_handle(f"{space.namespace}/pi")
    await handle.result()
    assert outcomes(await handle.query("status")) == outcomes(status)


async def test_retries_follow_the_restart_policy_and_every_launcher_is_kept(space):
    cases = {"never": ("Never", 1, 4), "signal": ("ExitCode", 137, 4), "error": ("ExitCode", 1, 1)}
    for name, (policy, code, _) in cases.items():
        launcher = {"restartPolicy": policy}
        await space.create(
            mpijob(name, workers=0, exit_code=code, launcher=launcher, run_policy={"backoffLimit": 3})
        )
    for name, (_, code, runs) in cases.items():
        status = await space.until_state("Failed", name)
        assert [attempt["exitCode"] for attempt in status["attempts"]] == [code] * runs
        for attempt in status["attempts"]:
            variables = (await space.get(PODS, attempt["pod"]))["spec"]["containers"][0]["env"]
            assert {"name": "MPIFLOW_ATTEMPT", "value": str(attempt["number"])} in variables


async def test_a_worker_that_keeps_crashing_fails_the_job_while_the_launcher_only_waits(space):
    crashing = {"template": template({simulator.EXIT_CODE: "1"})}
    await space.create(
        mpijob(workers=1, worker=crashing, run_policy={"backoffLimit": 2}, launcherCreationPolicy="AtStartup")
    )
    status = await space.until_state("Failed")
    assert status["message"].startswith("pi-worker-0 exited with code 1 (failure 3")


async def test_only_an_event_tells_that_a_pod_passed_its_storage_limit(space):
    limited = {"template": template(resources={"limits": {"ephemeral-storage": "1Mi"}})}

    async def overflow(name, pod):
        await space.create(mpijob(name, launcher=limited, worker=limited, run_policy=NO_RETRY))
        await space.until_state("Running", name)
        message = "Pod ephemeral local storage usage exceeds the total limit of containers 1Mi."
        await kubelet_event(space, f"{name}-{pod}", "Evicted", message)
        await space.exit(f"{name}-{pod}", 0)
        status = await space.until_state("Failed", name)
        assert outcomes(status) == [("Failed", "StorageLimitExceeded")]
        assert f"{name}-{pod} was evicted" in status["message"]

    await asyncio.gather(overflow("a", "launcher"), overflow("b", "worker-1"))


async def test_a_sidecar_that_never_exits_does_not_hold_the_job(space):
    launcher = template({simulator.EXIT_CODE: "0"})
    launcher["spec"]["containers"].append({"name": "istio-proxy", "image": "example.invalid/istio"})
    await space.create(mpijob(launcher={"template": launcher}))
    await space.until_state("Succeeded")


async def test_a_worker_that_lost_its_labels_is_not_taken_for_lost(space):
    await space.create(mpijob(run_policy={"restartOnWorkerLoss": True}))
    await space.until_state("Running")
    before = await space.worker_uids()
    await space.patch(PODS, "pi-worker-0", {"metadata": {"labels": {names.OPERATOR_LABEL: None}}})
    await eventually(lambda: space.names(PODS, labelSelector=f"{names.OPERATOR_LABEL},replica-index=0"))
    assert (await space.worker_uids(), outcomes(await space.status())) == (before, [RUNNING])


async def test_a_silent_node_is_found_by_its_lease_before_a_final_verdict(space):
    node = space.namespace
    renewed = (datetime.now(UTC) - timedelta(seconds=30)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    lease = {"metadata": {"name": node}, "spec": {"renewTime": renewed, "leaseDurationSeconds": 40}}
    await space.kube.request("POST", LEASES.path("kube-node-lease"), lease)
    await space.kube.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}})
    worker = template()
    worker["spec"]["nodeName"] = node
    try:
        await space.create(mpijob(worker={"template": worker}, run_policy=NO_RETRY))
        await space.until_state("Running")
        await space.exit("pi-launcher", 255)
        assert outcomes(await space.until_state("Running", attempt=2)) == [("Disrupted", "NodeLost"), RUNNING]
    finally:
        await space.kube.request("DELETE", f"/api/v1/nodes/{node}")


async def test_stuck_and_waiting_jobs(space):
    """Each of these takes a while, so they run side by side."""
    await asyncio.gather(
        a_launcher_that_never_stops_is_waited_for_then_locked_out(space),
        a_waiting_job_says_why(space),
        a_job_waits_for_quota_and_then_runs(space),
        a_startup_timeout_frees_the_pods_and_tries_again(space),
    )


async def a_launcher_that_never_stops_is_waited_for_then_locked_out(space):
    await space.create(
        mpijob(launcher={"template": template({simulator.STOP_CODE: "never"})}, run_policy=NO_RETRY)
    )
    await space.until_state("Running")
    old_key = (await space.get(SECRETS, "pi-ssh"))["data"][ssh.PUBLIC_KEY]
    old_worker = (await space.get(PODS, "pi-worker-0"))["metadata"]["uid"]
    await space.delete(PODS, "pi-launcher", gracePeriodSeconds=1)
    deadline = datetime.fromisoformat((await space.get(PODS, "pi-launcher"))["metadata"]["deletionTimestamp"])
    assert await space.until_waiting("PodsStopping") == "pi-launcher was deleted; waiting for it to stop"

    successor = await space.until_exists(PODS, "pi-launcher-2")
    assert datetime.fromisoformat(successor["metadata"]["creationTimestamp"]) >= deadline + timedelta(
        seconds=30
    )
    assert await space.get(PODS, "pi-launcher") is None
    assert (await space.get(SECRETS, "pi-ssh"))["data"][ssh.PUBLIC_KEY] != old_key
    assert (await space.get(PODS, "pi-worker-0"))["metadata"]["uid"] != old_worker


async def a_waiting_job_says_why(space):
    await space.create(mpijob("waits", workers=1, worker=MANUAL))
    pod, no_room = "waits-worker-0", "0/3 nodes are available: 3 Insufficient nvidia.com/gpu."
    unscheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": no_room}
    await space.set_pod_status(pod, lambda _: {"conditions": [unscheduled]})
    assert no_room in await space.until_waiting("Unschedulable", "waits")

    binding = {"metadata": {"name": pod}, "target": {"name": simulator.NODE}}
    await kubelet_event(space, pod, "FailedMount", 'secret "data" not found')
    await space.kube.request("POST", PODS.path(space.namespace, pod, "binding"), binding)
    assert 'secret "data" not found' in await space.until_waiting("FailedMount", "waits")

    await space.set_pod_status(
        pod, lambda each: simulator.waiting_status(each, "ErrImagePull", "no such tag")
    )
    assert "no such tag" in await space.until_waiting("ImagePullBackOff", "waits")

    await space.set_pod_status(pod, simulator.running_status)
    assert not condition(await space.until_state("Running", "waits"), "Waiting")


async def a_job_waits_for_quota_and_then_runs(space):
    quotas, gpus = Resource.of("v1", "ResourceQuota"), "requests.nvidia.com/gpu"
    await space.create(
        {"apiVersion": "v1", "kind": quotas.kind, "metadata": {"name": "gpus"}, "spec": {"hard": {gpus: "1"}}}
    )

    async def is_enforced():
        return (await space.get(quotas, "gpus"))["status"].get("used")

    await eventually(is_enforced)
    await space.create(
        mpijob("greedy", worker={"template": template(resources={"limits": {"nvidia.com/gpu": 1}})})
    )
    assert "exceeded quota: gpus" in await space.until_waiting("QuotaExceeded", "greedy")
    await space.delete(quotas, "gpus")
    assert outcomes(await space.until_state("Running", "greedy")) == [RUNNING]


async def a_startup_timeout_frees_the_pods_and_tries_again(space):
    await space.create(
        mpijob("slow", workers=1, worker=MANUAL, run_policy=NO_RETRY | {"startupTimeoutSeconds": 5})
    )
    first = await space.until_exists(PODS, "slow-worker-0")
    status = await space.until(lambda each: each.get("attempt", 0) > 1, "slow")
    assert outcomes(status)[0] == ("Stopped", "StartupTimeout")
    assert status["attempts"][1]["startTime"] > status["attempts"][0]["endTime"]
    assert (await space.until_exists(PODS, "slow-worker-0"))["metadata"]["uid"] != first["metadata"]["uid"]
    await space.delete(MPIJOBS, "slow")
