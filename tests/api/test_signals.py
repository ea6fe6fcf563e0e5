"""Seeing and steering a job through Temporal, with the commands that docs/temporal.md gives."""

import asyncio
import os
import re
import shlex
from pathlib import Path

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue

import mpiflow
from mpiflow.kube.resources import MPIJOBS, PODS
from mpiflow.local import LightCluster, process
from tests.api.harness import condition, eventually, outcomes
from tests.builders import mpijob

PAGE = (Path(__file__).parents[2] / "docs" / "temporal.md").read_text()


async def metadata_of(handle):
    """As the UI asks for it."""
    return await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)


async def details(handle):
    return (await metadata_of(handle)).current_details


async def until_cancelled(space, name="pi"):
    status = await space.until_state("Failed", name)
    assert condition(status, "Failed")["reason"] == "Cancelled"

    async def stopped():
        pods = await space.kube.items(PODS, space.namespace, labelSelector=f"mpi-job-name={name}")
        return all(pod["status"]["phase"] == "Failed" for pod in pods)

    await eventually(stopped)
    return status


@pytest.mark.parametrize("tool", ["temporal", "tctl"])
async def test_every_documented_command(space, light_cluster, tool, tmp_path):
    program = os.environ.get("MPIFLOW_TEST_TCTL") if tool == "tctl" else LightCluster.tool(tool)
    if not program:
        pytest.skip("set MPIFLOW_TEST_TCTL to the path of tctl")
    unused = set(re.findall(rf"`({tool} workflow (?:signal|query|cancel|list) [^`]+)`", PAGE))

    async def run(word, name="pi"):
        (line,) = (line for line in unused if re.search(word, line))
        unused.remove(line)
        line = line.replace("default/pi", f"{space.namespace}/{name}").replace(
            "'default'", f"'{space.namespace}'"
        )
        command = ("env", f"HOME={tmp_path}", program, "--address", light_cluster.temporal_address)
        return await asyncio.to_thread(process.run, *command, *shlex.split(line)[1:])

    await asyncio.gather(space.create(mpijob(run_policy={"backoffLimit": 0})), space.create(mpijob("other")))
    await space.until_state("Running")
    await run("scale")
    await space.until(lambda status: status["readyWorkers"] == "4/4")
    assert (await space.get(MPIJOBS, "pi"))["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] == 4
    assert '"state":"Running"' in await run("workflow query")
    assert f"{space.namespace}/pi" in await run("workflow list")

    await run("restart")
    await space.until_state("Running", attempt=2)
    await run("suspend")
    await space.until_state("Suspended")
    assert (await space.get(MPIJOBS, "pi"))["spec"]["runPolicy"]["suspend"] is True
    await run("resume")
    await space.until_state("Running", attempt=3)
    await run("signal.*cancel")
    status = await until_cancelled(space)
    assert [reason for _, reason in outcomes(status)] == ["Restarted", "Suspended", "Cancelled"]

    await run("workflow cancel", "other")
    await until_cancelled(space, "other")
    assert not unused


async def test_a_wrong_signal_changes_nothing_and_leaves_a_note(space, temporal):
    await space.create(mpijob())
    await space.until_state("Running")
    handle = temporal.get_workflow_handle(f"{space.namespace}/pi")

    def raw(encoding, data):
        return RawValue(Payload(metadata={"encoding": encoding}, data=data))

    wrong = [
        ("scale", []),
        ("scale", [1, 2]),
        ("suspend", [1, 2]),
        *(("scale", [value]) for value in ("3", 2.5, True, None, {"workers": 3}, b"3", 10**30, -1, 10_001)),
        ("scale", [raw(b"json/plain", b"three")]),
        ("scale", [raw(b"binary/encrypted", b"3")]),
        *((name, ["now"]) for name in ("suspend", "resume", "restart", "cancel", "wake")),
        ("wake", []),
        ("Suspend", []),
        ("status", []),
        ("![x](http://example.invalid/x)", []),
    ]
    for name, arguments in wrong:
        await handle.signal(name, args=arguments)

    async def noted():
        return "example" in await details(handle)

    await eventually(noted)
    assert r"\!\[x\](http\://example\.invalid/x)" in await details(handle)
    assert "there is no signal 'status'" in (await handle.query("status"))["ignoredSignals"][-2]
    messages = {event["message"] for event in await space.events() if event["reason"] == "SignalIgnored"}
    assert {"cancel takes no argument", "scale changed nothing: a job has from 0 to 10000 workers"} < messages
    metadata = (await space.get(MPIJOBS, "pi"))["metadata"]
    assert (metadata["generation"], list(metadata["annotations"])) == (1, ["mpiflow.io/last-signal"])

    await space.exit("pi-launcher", 0)
    assert await handle.result() == "Succeeded"
    history = (await handle.fetch_history()).events
    # A task may be run again because a wake-up crossed it, but never because it raised.
    causes = {event.workflow_task_failed_event_attributes.cause for event in history}
    assert causes <= {0, WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND}


async def test_the_list_filters_and_resume_leaves_a_kueue_queue_alone(space, temporal):
    async def until_listed(query, *expected):
        async def check():
            runs = temporal.list_workflows(f"MPIJobNamespace = '{space.namespace}' AND {query}")
            return sorted([run.id.partition("/")[2] async for run in runs]) == list(expected)

        await eventually(check, f"{query} lists {expected}")

    queued = mpijob("queued", run_policy={"suspend": True})
    queued["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "gpus"}
    await asyncio.gather(space.create(queued), space.create(mpijob(workers=0)))
    await until_listed("MPIJobState = 'Running'", "pi")
    await until_listed("MPIJobQueue = 'gpus' AND MPIJobState = 'Suspended'", "queued")

    handle = temporal.get_workflow_handle(f"{space.namespace}/queued")
    await handle.signal("resume")

    async def refused():
        return "Kueue resumes the job" in await details(handle)

    await eventually(refused)
    assert (await space.get(MPIJOBS, "queued"))["spec"]["runPolicy"]["suspend"] is True
    await space.delete(MPIJOBS, "pi")
    await until_listed("MPIJobState = 'Running'")
    await until_listed("MPIJobState = 'Deleted'", "pi")


async def test_a_jobs_page_tells_its_story(space, temporal):
    await space.create(mpijob())
    await space.until_state("Running")
    await space.evict("pi-launcher")
    await space.until_state("Running", attempt=2)
    handle = temporal.get_workflow_handle(f"{space.namespace}/pi")
    assert await (await handle.describe()).static_summary() == f"MPIJob {space.namespace}/pi"
    menu = {signal.name for signal in (await metadata_of(handle)).definition.signal_definitions}
    assert menu >= {"suspend", "resume", "scale", "restart", "cancel"}
    page = await details(handle)
    assert page.startswith("**Running**, 2 of 2 workers ready")
    assert re.search(
        r"^\| 1\s.*\*\*Disrupted\*\* at .*pi-launcher.*\n\| 2\s.*In progress", page, re.MULTILINE
    )

    await handle.cancel()
    with pytest.raises(WorkflowFailureError) as failure:
        await handle.result()
    assert (failure.value.cause.type, failure.value.cause.message) == (
        "Cancelled",
        "Cancelled by a request to Temporal",
    )
    assert not failure.value.cause.failure.stack_trace
    history = b"".join(event.SerializeToString() for event in (await handle.fetch_history()).events)
    for step in ("EnsureService", "EnsureConfigMap", "EnsureSSHSecret", "CreateWorkers", "ReportRunning"):
        assert step.encode() in history


async def test_jobs_that_are_deleted_the_moment_they_end_keep_their_verdicts(space, temporal, light_cluster):
    async def run_and_delete(client, name):
        job = await client.submit(mpijob(name, workers=0, exit_code=3, run_policy={"backoffLimit": 0}))
        await client.wait(job)
        await space.delete(MPIJOBS, name)
        with pytest.raises(WorkflowFailureError) as failure:
            await temporal.get_workflow_handle(job.workflow_id).result()
        assert "exited with code 3" in failure.value.cause.message

    async with mpiflow.AsyncClient(space.namespace, kubeconfig=light_cluster.kubeconfig) as client:
        await asyncio.gather(*(run_and_delete(client, f"pi-{number}") for number in range(6)))
