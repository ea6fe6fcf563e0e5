"""The operator's lifecycle, and its recovery from its own death and from outages."""

import asyncio
import contextlib
import json
import signal

import aiohttp
import pytest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError

from mpiflow.job import names, steps
from mpiflow.kube import leases
from mpiflow.kube.resources import CONFIG_MAPS, LEASES, MPIJOBS, PODS, SECRETS, SERVICES
from mpiflow.local import loopback, simulator
from mpiflow.local.operator import Operator
from tests.api import roles, runs
from tests.api.harness import condition, eventually, outcomes
from tests.api.proxy import Proxy, Trouble
from tests.builders import mpijob, template

SUCCEEDED = ("Succeeded", "Completed")


@pytest.fixture
def space(bare_space):
    return bare_space


@pytest.fixture
async def temporal(bare_cluster):
    return await Client.connect(bare_cluster.temporal_address)


@pytest.fixture
def workflow_of(temporal, space):
    return lambda name, **run: temporal.get_workflow_handle(f"{space.namespace}/{name}", **run)


async def until_a_new_run(handle, old_run_id=None):
    async def check():
        with contextlib.suppress(RPCError):
            run = await handle.describe()
            return run.run_id != old_run_id and run.status is WorkflowExecutionStatus.RUNNING and run.run_id

    return await eventually(check, f"{handle.id} runs")


def log_lines(operator):
    return [json.loads(line) for line in operator.log.read_text().splitlines() if line.startswith("{")]


async def lease_holder(space):
    lease = await space.kube.get(LEASES, roles.NAMESPACE, leases.name_for(space.namespace))
    return lease["spec"].get("holderIdentity")


async def test_health_follows_the_lifecycle_and_sigterm_gives_up_the_lease(bare_cluster, space, tmp_path):
    trouble, flags = Trouble(), ("--namespace", space.namespace)
    steps_held = {"Registering": MPIJOBS.api_path, "Recovering": PODS.path(space.namespace)}
    trouble.withheld_paths |= set(steps_held.values())
    async with Proxy(bare_cluster, trouble) as proxy, aiohttp.ClientSession() as session:
        env = roles.grant(bare_cluster, *flags)
        operator = Operator(env, *flags, "--master", proxy.url, "--v=4", log=tmp_path / "operator.log")

        async def probe(path, phase):
            with contextlib.suppress(aiohttp.ClientError):
                async with session.get(f"{operator.health_url}/{path}") as reply:
                    return (await reply.text()).strip() == phase and reply.status

        operator.start(wait=False)
        try:
            for phase, path in steps_held.items():
                assert await eventually(lambda phase=phase: probe("healthz", phase)) == 200
                assert await probe("readyz", phase) == 503
                trouble.withheld_paths.remove(path)
            assert await eventually(lambda: probe("readyz", "Running")) == 200
            assert await lease_holder(space)

            # With the Lease out of reach, draining takes long enough to be seen.
            trouble.withheld_paths.add(
                lease := LEASES.path(roles.NAMESPACE, leases.name_for(space.namespace))
            )
            stopping = asyncio.create_task(asyncio.to_thread(operator.stop))
            assert await eventually(lambda: probe("readyz", "Draining")) == 503
            trouble.withheld_paths.remove(lease)
            await stopping
        finally:
            operator.kill()
    assert (operator.returncode, await lease_holder(space)) == (0, "")
    phases = [line["phase"] for line in log_lines(operator) if "phase" in line]
    assert phases == ["Registering", "Registered", "Recovering", "Running", "Draining", "Stopped"]


async def test_a_failed_step_stops_the_operator_with_one_clear_error(bare_cluster, space, tmp_path):
    nowhere = f"{loopback.HOST}:{loopback.free_port()}"
    confined = roles.grant(bare_cluster, "--namespace", space.namespace)
    cases = {
        f"cannot use Temporal at {nowhere}": (bare_cluster.env | {"TEMPORAL_ADDRESS": nowhere},),
        f"cannot reach Kubernetes at https://{nowhere}": (bare_cluster.env, "--master", f"https://{nowhere}"),
        "grant the operator's Role": (confined, "--namespace", "kube-public"),
    }
    operators = {
        text: Operator(*how, log=tmp_path / f"{n}.log") for n, (text, how) in enumerate(cases.items())
    }
    with contextlib.ExitStack() as running:
        for operator in operators.values():
            operator.start(wait=False)
            running.callback(operator.kill)
        await eventually(lambda: not any(operator.running for operator in operators.values()))
    for text, operator in operators.items():
        (error,) = [line["event"] for line in log_lines(operator) if line["level"] == "error"]
        assert (operator.returncode, text in error) == (1, True), error
        assert "Traceback" not in operator.log.read_text()


async def test_killing_the_leader_loses_nothing(space, start_operator):
    leader = await start_operator()
    holder = await lease_holder(space)
    await start_operator()
    await space.create(mpijob(run_policy={"backoffLimit": 0}))
    await space.until_state("Running")
    assert await lease_holder(space) == holder

    leader.kill()
    assert leader.returncode == -signal.SIGKILL
    await space.evict("pi-launcher")
    await space.until_state("Running", attempt=2)
    assert await lease_holder(space) != holder
    await space.exit("pi-launcher-2", 0)
    assert outcomes(await space.until_state("Succeeded")) == [
        ("Disrupted", "EvictionByEvictionAPI"),
        SUCCEEDED,
    ]


async def test_what_happened_while_the_operator_was_down_is_judged_rightly(
    space, start_operator, temporal, workflow_of
):
    operator = await start_operator()
    running = ("collected", "vanished", "deleted", "remade", "terminated", "upgraded")
    for name in running:
        await space.create(mpijob(name, run_policy={"backoffLimit": 0, "cleanPodPolicy": "Running"}))
    await space.create(mpijob("finished", exit_code=0))
    await space.create(mpijob("late", worker={"template": template({simulator.MANUAL: ""})}))
    for name in running:
        await space.until_state("Running", name)
    verdict = await space.until_state("Succeeded", "finished")
    await workflow_of("finished").result()
    last_run = (await workflow_of("finished").describe()).run_id
    started = (await space.until_state("Starting", "late"))["startTime"]
    await asyncio.to_thread(operator.stop)

    await space.exit("collected-launcher", 0)
    await space.delete(PODS, "collected-launcher")
    await space.delete(PODS, "vanished-worker-1", gracePeriodSeconds=0)
    await space.exit("vanished-launcher", 255)
    await space.delete(MPIJOBS, "deleted")
    await space.delete(MPIJOBS, "remade")
    await space.create(mpijob("remade", exit_code=0))
    await workflow_of("terminated").terminate()
    foreign = await runs.replace_with_foreign_run(temporal, workflow_of("upgraded"))
    await runs.let_another_release_run(temporal, foreign)
    await space.exit("upgraded-launcher", 0)
    await space.edit("late", runPolicy={"activeDeadlineSeconds": 1})
    leftovers = {"": SERVICES, "-config": CONFIG_MAPS, "-ssh": SECRETS, "-launcher": PODS, "-worker-0": PODS}
    for suffix, kind in leftovers.items():
        await space.delete(kind, f"finished{suffix}")
    await start_operator()

    assert (await workflow_of("terminated").describe()).status is WorkflowExecutionStatus.RUNNING
    assert outcomes(await space.until_state("Succeeded", "collected")) == [SUCCEEDED]
    assert outcomes(await space.until_state("Running", "vanished", attempt=2))[0] == ("Disrupted", "Deleted")
    assert await workflow_of("deleted").result() == "Deleted"
    assert outcomes(await space.until_state("Succeeded", "remade")) == [SUCCEEDED]
    assert outcomes(await space.until_state("Succeeded", "upgraded")) == [SUCCEEDED]
    late = await space.until_state("Failed", "late")
    assert (late["startTime"], condition(late, "Failed")["reason"]) == (started, "DeadlineExceeded")
    for pod in ("collected-launcher", "collected-worker-0", "collected-worker-1", "deleted-launcher"):
        await space.until_gone(PODS, pod)
    status = await space.until(lambda status: status["readyWorkers"] == "1/2", "finished")
    assert (status["conditions"], status["attempts"]) == (verdict["conditions"], verdict["attempts"])
    assert (await workflow_of("finished").describe()).run_id == last_run
    assert [await space.get(kind, f"finished{suffix}") for suffix, kind in leftovers.items()] == [None] * 5


async def test_a_job_keeps_its_counters_through_every_outage(
    bare_cluster, space, start_operator, workflow_of
):
    operator = await start_operator()
    await space.create(mpijob(workers=0, run_policy={"backoffLimit": 4}))
    temporal, api_server = bare_cluster.servers["temporal"], bare_cluster.servers["kube-apiserver"]

    async def fail(attempt):
        await space.exit((await space.until_state("Running", attempt=attempt))["attempts"][-1]["pod"], 1)

    await space.until_state("Running")
    await workflow_of("pi").terminate()
    await until_a_new_run(workflow_of("pi"))
    await fail(1)

    await space.until_state("Running", attempt=2)
    temporal.kill()
    try:
        await fail(2)
        await space.create(mpijob("newcomer", exit_code=0))
    finally:
        await asyncio.to_thread(temporal.start)
    await space.until_state("Succeeded", "newcomer")

    await space.until_state("Running", attempt=3)
    await asyncio.to_thread(bare_cluster.wipe_temporal)
    await until_a_new_run(workflow_of("pi"))
    await fail(3)

    await space.until_state("Running", attempt=4)
    api_server.kill()
    await asyncio.to_thread(api_server.start)
    await fail(4)
    await fail(5)
    assert outcomes(await space.until_state("Failed")) == [("Failed", "Error")] * 5
    assert operator.running


async def test_a_long_history_continues_as_new(space, start_operator, workflow_of):
    await start_operator()
    job = await space.create(mpijob())
    before = await space.until_state("Running")
    first_run = await until_a_new_run(workflow_of("pi"))
    first = workflow_of("pi", run_id=first_run)
    wake_up = {"job": {"namespace": space.namespace, "name": "pi", "uid": job["metadata"]["uid"]}}
    while (await first.describe()).status is WorkflowExecutionStatus.RUNNING:
        assert (await first.describe()).history_length < 3000
        await asyncio.gather(*(first.signal(steps.WAKE, wake_up) for _ in range(100)), return_exceptions=True)

    assert (await first.describe()).status is WorkflowExecutionStatus.CONTINUED_AS_NEW
    assert await space.status() == before
    await space.exit("pi-launcher", 0)
    assert await workflow_of("pi").result() == "Succeeded"
    assert outcomes(await space.status()) == [SUCCEEDED]


async def test_a_workflow_left_on_another_scopes_task_queue_is_taken_over(space, start_operator, temporal):
    await space.create(mpijob(exit_code=0))
    left = await temporal.start_workflow(
        names.WORKFLOW_TYPE, id=f"{space.namespace}/pi", task_queue="unpolled"
    )
    await start_operator()
    await space.until_state("Succeeded")
    old_run = temporal.get_workflow_handle(left.id, run_id=left.result_run_id)
    assert (await old_run.describe()).status is WorkflowExecutionStatus.TERMINATED
