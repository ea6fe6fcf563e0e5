"""Looks at the runs of a workflow, and plays a release whose histories today's code cannot replay."""

import asyncio
import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import aiohttp
from temporalio import activity, workflow
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import RawValue, TypedSearchAttributes
from temporalio.worker import Worker

from mpiflow.client.temporal import ATTRIBUTES
from mpiflow.job import names, orders
from mpiflow.kube import leases
from mpiflow.kube.resources import LEASES, MPIJOBS
from tests.api import roles
from tests.api.harness import eventually


async def until_new_run(handle, old_run_id):
    async def check():
        run = await handle.describe()
        return run.run_id != old_run_id and run.run_id

    return await eventually(check, f"{handle.id} has a new run")


async def until_applied(space, handle, name="pi"):
    """Wait until every signal sent so far is dealt with, which a later one shows."""
    sent = datetime.now(UTC)
    await handle.signal("mark-")

    async def check():
        annotations = (await space.get(MPIJOBS, name))["metadata"].get("annotations", {})
        position = orders.Position.parse(annotations.get(orders.POSITION_ANNOTATION))
        return position and position.time >= sent

    await eventually(check, f"{name} has read its signals")


async def ignored_signals(space, name="pi"):
    messages = (event["message"] for event in await space.events(name) if event["reason"] == "SignalIgnored")
    return [message for message in messages if "mark-" not in message]


async def replicas(space, name="pi"):
    return (await space.get(MPIJOBS, name))["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"]


async def until_history(cli, expected):
    listed = set()

    async def check():
        nonlocal listed
        listed = {(job["name"], job["state"]) for job in await cli.json("history")}
        return listed == expected

    await eventually(check, lambda: f"the history has {expected - listed}, and not {listed - expected}")


async def failed_workflows(temporal, space):
    return {
        run.id.replace(f"{space.namespace}/", "")
        async for run in temporal.list_workflows()
        if f"{space.namespace}/" in run.id and run.status is WorkflowExecutionStatus.FAILED
    }


async def failures_counted(operator):
    """By our metric for jobs, and by the SDK's for workflows."""
    async with aiohttp.request("GET", operator.metrics_url) as response:
        lines = (await response.text()).splitlines()
    return [
        sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(metric))
        for metric in ("mpi_operator_jobs_failed", "temporal_workflow_failed")
    ]


@activity.defn(name="Poll")
async def poll_of_another_release() -> dict:
    return {"facts": "of another shape"}


@workflow.defn(dynamic=True, sandboxed=False)
class WorkflowOfAnotherRelease:
    @workflow.run
    async def run(self, _: Sequence[RawValue]) -> None:
        if workflow.memo_value("polls"):
            await workflow.execute_local_activity(
                poll_of_another_release, start_to_close_timeout=timedelta(minutes=1)
            )
        await workflow.sleep(86400)


async def replace_with_foreign_run(temporal, handle, *, polls=False, start=None, task_queue=None):
    """Its memo claims today's build, so that only its replay gives it away. Returns its handle."""
    run, first = await handle.describe(), (await handle.fetch_history()).events[0]
    start = start or json.loads(first.workflow_execution_started_event_attributes.input.payloads[0].data)
    queue, memo = task_queue or run.task_queue, {**await run.memo(), "polls": polls}
    await handle.terminate()
    ours = TypedSearchAttributes(
        [pair for pair in run.typed_search_attributes if pair.key.name in ATTRIBUTES]
    )
    started = await temporal.start_workflow(
        run.workflow_type, start, id=run.id, task_queue=queue, memo=memo, search_attributes=ours
    )
    return temporal.get_workflow_handle(run.id, run_id=started.result_run_id)


async def let_another_release_run(temporal, *handles):
    """Until each of these has gone to sleep."""

    async def are_asleep():
        histories = await asyncio.gather(*(handle.fetch_history() for handle in handles))
        return all(any(e.HasField("timer_started_event_attributes") for e in h.events) for h in histories)

    queue = (await handles[0].describe()).task_queue
    code = {"workflows": [WorkflowOfAnotherRelease], "activities": [poll_of_another_release]}
    async with Worker(temporal, task_queue=queue, build_id="old", max_cached_workflows=0, **code):
        await eventually(are_asleep)


async def release_lease(space):
    """Spares the next operator the wait for that of a killed one to run out."""
    await space.kube.request("DELETE", LEASES.path(roles.NAMESPACE, leases.name_for(space.namespace)))


def workflow_of(temporal, space, name="pi", *, sweep=False):
    prefix = names.SWEEP_ID_PREFIX if sweep else ""
    return temporal.get_workflow_handle(names.workflow_id(space.namespace, name, prefix))
