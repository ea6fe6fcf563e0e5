"""Each order is carried out once and in its turn, or its sender can see why not."""

import asyncio
import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client

import mpiflow
from mpiflow.client import pending
from mpiflow.kube.resources import EVENTS, MPIJOBS, MPISWEEPS
from tests.api import runs
from tests.api.command import Command, documented_user_rules, kubeconfig_for
from tests.api.harness import condition, eventually, outcomes
from tests.api.runs import workflow_of
from tests.api.tuning import states, until_sweep
from tests.builders import mpijob, mpisweep


@pytest.fixture
def space(bare_space):
    return bare_space


@pytest.fixture
async def temporal(bare_cluster):
    return await Client.connect(bare_cluster.temporal_address)


async def reset_to_first_task(temporal, handle):
    events = (await handle.fetch_history()).events
    first = next(event for event in events if event.HasField("workflow_task_completed_event_attributes"))
    await temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=handle.id),
            workflow_task_finish_event_id=first.event_id,
            request_id=str(uuid.uuid4()),
        )
    )


async def scale_with_kubectl(space, workers):
    await space.edit(mpiReplicaSpecs={"Worker": {"replicas": workers}})


async def test_signals_in_a_first_task_are_obeyed_and_a_reset_repeats_none(space, start_operator, temporal):
    operator = await start_operator()
    await asyncio.gather(space.create(mpijob()), space.create(mpijob("other")), space.create(mpisweep()))
    await asyncio.gather(space.until_state("Running"), space.until_state("Running", "other"))
    await until_sweep(space, lambda status: states(status) == ["Running"])
    job, other = workflow_of(temporal, space), workflow_of(temporal, space, "other")
    sweep = workflow_of(temporal, space, "tune", sweep=True)

    await job.signal("restart")
    await space.until_state("Running", attempt=2)
    await job.signal("scale", 3)
    await runs.until_applied(space, job)
    await scale_with_kubectl(space, 4)
    await space.until(lambda status: status["readyWorkers"] == "4/4")
    await reset_to_first_task(temporal, job)
    await runs.until_applied(space, job)
    assert await runs.replicas(space) == 4

    # As `kubectl replace` does, with a file that never had our annotations.
    await space.patch(MPIJOBS, "pi", {"metadata": {"annotations": None}})
    await runs.until_applied(space, job)
    assert (await runs.replicas(space), (await space.status())["attempt"]) == (4, 2)
    assert "mpiflow.io/restart" not in (await space.get(MPIJOBS, "pi"))["metadata"]["annotations"]

    await asyncio.to_thread(operator.stop)
    await job.signal("scale", 5)  # The run that is reset never gets to this one.
    for handle in (job, other, sweep):
        await reset_to_first_task(temporal, handle)
    await job.signal("suspend")
    await other.signal("cancel")
    await sweep.signal("stop")
    await start_operator()
    status = await space.until_state("Suspended")
    assert [reason for _, reason in outcomes(status)] == ["Restarted", "Suspended"]
    assert await runs.replicas(space) == 5
    assert condition(await space.until_state("Failed", "other"), "Failed")["reason"] == "Cancelled"
    assert await sweep.result() == "Stopped"
    assert await runs.ignored_signals(space) == await runs.ignored_signals(space, "other") == []


async def test_cancelling_a_suspended_job_gives_one_answer(space, start_operator, temporal):
    await start_operator()

    async def cancel(name):
        await space.create(mpijob(name, run_policy={"suspend": True}))
        await space.until_state("Suspended", name)
        handle = workflow_of(temporal, space, name)
        await handle.signal("cancel")

        # A wake-up that crosses the last task makes Temporal run that task again.
        async def has_closed():
            wake_up = {"job": {"namespace": space.namespace, "name": name, "uid": ""}}
            await asyncio.gather(handle.signal("wake", wake_up), return_exceptions=True)
            return (await handle.describe()).close_time

        await eventually(has_closed)
        assert condition(await space.status(name), "Failed")["reason"] == "Cancelled"
        assert await runs.ignored_signals(space, name) == []

    await asyncio.gather(*(cancel(f"pi-{number}") for number in range(6)))


async def test_a_flood_of_signals_costs_few_writes_and_the_job_is_followed(space, start_operator, temporal):
    await start_operator()
    await space.create(mpijob())
    await space.until_state("Running")
    handle, sent = workflow_of(temporal, space), 0

    async def flood(until):
        nonlocal sent
        while not until():
            await asyncio.gather(*(handle.signal("scale", 2 + number % 2) for number in range(25)))
            await asyncio.gather(*(handle.signal(f"noise-{sent + number}") for number in range(25)))
            sent += 50

    await flood(lambda: sent >= 1800)
    await space.edit(runPolicy={"suspend": True})
    suspended = asyncio.create_task(space.until_state("Suspended"))
    await flood(suspended.done)  # It does not let up until the job has been followed.
    await suspended

    await handle.signal("scale", 7)
    await space.until(lambda status: status["readyWorkers"] == "0/7")
    assert (await space.get(MPIJOBS, "pi"))["metadata"]["generation"] < sent / 10


async def test_an_order_that_the_api_server_refuses_spares_the_others(
    bare_cluster, space, start_operator, temporal
):
    operator = await start_operator()
    await space.create(mpijob())
    await space.until_state("Running")
    api, metadata = "admissionregistration.k8s.io/v1", {"name": space.namespace}
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["mpijobs"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": space.namespace}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [
            {"expression": "object.spec.mpiReplicaSpecs.Worker.replicas < 9", "message": "too big"}
        ],
    }
    binding = {"policyName": space.namespace, "validationActions": ["Deny"]}
    bare_cluster.kubectl.apply(
        {"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": policy},
        {
            "apiVersion": api,
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": metadata,
            "spec": binding,
        },
    )

    async def is_enforced():
        patch, path = (
            {"spec": {"mpiReplicaSpecs": {"Worker": {"replicas": 9}}}},
            MPIJOBS.path(space.namespace, "pi"),
        )
        (outcome,) = await asyncio.gather(space.kube.patch(path, patch, dryRun="All"), return_exceptions=True)
        return "too big" in str(outcome)

    await asyncio.gather(eventually(is_enforced), asyncio.to_thread(operator.stop))
    handle = workflow_of(temporal, space)
    for name, *arguments in (("scale", 3), ("scale", 9), ("suspend",)):
        await handle.signal(name, args=arguments)
    await start_operator()
    await space.until_state("Suspended")
    (complaint,) = await runs.ignored_signals(space)
    assert (await runs.replicas(space), "too big" in complaint) == (3, True)


async def test_a_user_sees_that_an_order_is_not_carried_out_and_why(
    bare_cluster, space, start_operator, tmp_path
):
    """With only the documented Role, and no way to Temporal."""
    user = kubeconfig_for(bare_cluster, space.namespace, documented_user_rules(), tmp_path / "user.yaml")
    cli = Command({"KUBECONFIG": user, "TEMPORAL_ADDRESS": "not an address"}, None)
    operator, temporal = await start_operator(), bare_cluster.servers["temporal"]
    await asyncio.gather(space.create(mpijob()), space.create(mpijob("other")), space.create(mpisweep()))
    await asyncio.gather(space.until_state("Running"), space.until_state("Running", "other"))
    await until_sweep(space, lambda status: states(status) == ["Running"])

    def kubectl_describe(name):
        return bare_cluster.kubectl("describe", "mpijob", name, f"--kubeconfig={user}")

    async def sweep_is_warned():
        return await space.names(EVENTS, fieldSelector="involvedObject.name=tune,reason=TemporalUnavailable")

    temporal.kill()
    try:
        await space.patch(MPISWEEPS, "tune", {"spec": {"stopped": True}})
        await space.create(mpijob("new"))
        assert (await cli("cancel", "pi")).stdout == "mpijob/pi cancel requested, but not carried out yet\n"
        await space.until_event("TemporalUnavailable")
        assert "cannot use Temporal" in (await cli("cancel", "pi")).stderr
        story = (await cli("describe", "pi")).stdout
        assert "Requested: cancel (not carried out yet)" in story
        assert story.splitlines()[-1].startswith("The operator cannot use Temporal")
        assert "cannot use Temporal" in kubectl_describe("pi")
        await space.until_event("TemporalUnavailable", "new")
        assert "cannot use Temporal" in (await cli.json("describe", "new"))["why_pending"]
        await eventually(sweep_is_warned)
        async with mpiflow.AsyncClient(space.namespace, kubeconfig=bare_cluster.kubeconfig) as client:
            _, why_not = await pending.wait(client.kube, await client.get_sweep("tune"))
        assert "nothing happens to this MPISweep" in why_not
        operator.kill()
        await runs.release_lease(space)
    finally:
        await asyncio.to_thread(temporal.start)

    unheard = await cli("suspend", "other")
    assert unheard.stdout == "mpijob/other suspend requested, but not carried out yet\n"
    assert unheard.stderr.startswith("Warning: No operator has acted on it")
    assert (await cli.json("describe", "other"))["pending"] == ["suspend"]
    assert "Requested: suspend. No operator" in kubectl_describe("other")

    await start_operator()
    await asyncio.gather(space.until_state("Failed"), space.until_state("Suspended", "other"))
    await until_sweep(space, lambda status: status["state"] == "Stopped")
    for name in ("pi", "other"):
        found = await cli.json("describe", name)
        assert (found["pending"], found["why_pending"]) == ([], "")
