"""A fresh run takes over from one that cannot go on, with every order that was pending."""

import asyncio
import contextlib

import pytest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.service import RPCError

from mpiflow.kube.resources import MPIJOBS
from mpiflow.local.operator import Operator
from tests.api import roles, runs
from tests.api.command import Command
from tests.api.harness import condition, eventually, outcomes
from tests.api.proxy import Proxy, Trouble
from tests.api.runs import workflow_of
from tests.api.tuning import states, until_sweep
from tests.builders import mpijob, mpisweep


@pytest.fixture
def space(bare_space):
    return bare_space


@pytest.fixture
async def temporal(bare_cluster):
    return await Client.connect(bare_cluster.temporal_address)


async def test_orders_outlive_a_run_however_it_ends(bare_cluster, space, start_operator, temporal):
    operator = await start_operator()
    ordered = ("diverges", "raises", "unreadable", "stranded", "terminated")
    everyone = (*ordered, "woken", "queried", "deleted", "remade")
    kept = mpijob("kept", exit_code=0, run_policy={"ttlSecondsAfterFinished": 3600})
    await asyncio.gather(*map(space.create, [*map(mpijob, everyone), kept, mpisweep()]))
    await asyncio.gather(*(space.until_state("Running", name) for name in everyone))
    await until_sweep(space, lambda status: states(status) == ["Running"])
    jobs = {name: workflow_of(temporal, space, name) for name in (*everyone, "kept")}
    sweep = workflow_of(temporal, space, "tune", sweep=True)
    cli = Command(bare_cluster.env, space.namespace)

    running = {(name, "Running") for name in (*everyone, "tune-0")}
    await runs.until_history(cli, running | {("kept", "Succeeded")})
    await asyncio.to_thread(operator.stop)

    ways = {"raises": {"polls": True}, "unreadable": {"start": "of another shape"}}
    old = {
        name: await runs.replace_with_foreign_run(temporal, handle, **ways.get(name, {}))
        for name, handle in {**jobs, "tune": sweep}.items()
        if name not in ("stranded", "terminated")
    }
    await runs.let_another_release_run(temporal, *old.values())
    old["stranded"] = await runs.replace_with_foreign_run(temporal, jobs["stranded"], task_queue="unpolled")
    for name in ordered:
        for signal, *arguments in (("scale", 5), ("restart",), ("scale", 3)):
            await jobs[name].signal(signal, args=arguments)
    await jobs["terminated"].terminate()
    await jobs["remade"].signal("suspend")  # For the first job of that name.
    await sweep.cancel()
    for name in ("deleted", "kept", "remade"):
        await space.delete(MPIJOBS, name)
    await space.create(mpijob("remade"))
    operator = await start_operator()

    for name in ordered:
        status = await space.until(lambda s: (s["state"], s["attempt"]) == ("Running", 2), name)
        assert (outcomes(status)[0], await runs.replicas(space, name)) == (("Stopped", "Restarted"), 3)
    assert await sweep.result() == "Stopped"
    await space.until_state("Running", "remade")

    # No signal of a burst finds the workflow missing while its run is replaced.
    for workers in range(3, 40):
        await jobs["woken"].signal("scale", workers % 7)
    await runs.until_applied(space, jobs["woken"], "woken")
    assert await runs.replicas(space, "woken") == 39 % 7
    await jobs["woken"].signal("suspend")

    async def answers():
        with contextlib.suppress(WorkflowQueryFailedError, RPCError):
            return (await jobs["queried"].query("status")).get("state") == "Running"

    await eventually(answers)
    current = (await jobs["queried"].describe()).run_id
    with pytest.raises((WorkflowQueryFailedError, RPCError)):
        await old["queried"].query("status")

    expected = {(name, "Running") for name in (*ordered, "queried", "remade")}
    expected |= {("deleted", "Deleted"), ("remade", "Deleted"), ("kept", "Succeeded"), ("woken", "Suspended")}
    await runs.until_history(cli, expected | {("tune-0", "Failed")})
    assert (await jobs["queried"].describe()).run_id == current
    for handle in old.values():
        assert (await handle.describe()).status is WorkflowExecutionStatus.TERMINATED
    # The stopped sweep's trial was cancelled, which is a true failure.
    assert await runs.failed_workflows(temporal, space) <= {"tune-0"}
    jobs_failed, workflows_failed = await runs.failures_counted(operator)
    assert jobs_failed == 1 and workflows_failed <= 2  # The SDK counts a last task again if it is repeated.


BUG = """
import pathlib
from temporalio import workflow

set_details = workflow.set_current_details
workflow.set_current_details = lambda text: 1 / 0 if pathlib.Path({flag!r}).exists() else set_details(text)
"""


async def test_an_error_that_every_run_meets_fails_no_job(bare_cluster, space, temporal, tmp_path):
    flag, flags = tmp_path / "broken", ("--namespace", space.namespace)
    (tmp_path / "sitecustomize.py").write_text(BUG.format(flag=str(flag)))
    env = roles.grant(bare_cluster, *flags) | {"PYTHONPATH": str(tmp_path)}
    operator, handle = Operator(env, *flags, log=tmp_path / "operator.log"), workflow_of(temporal, space)
    with await asyncio.to_thread(operator.__enter__):
        await space.create(mpijob())
        await space.until_state("Running")
        first = (await handle.describe()).run_id
        flag.touch()
        await handle.signal("restart")
        second = temporal.get_workflow_handle(handle.id, run_id=await runs.until_new_run(handle, first))
        await handle.signal("scale", 3)
        await runs.until_new_run(handle, second.run_id)
        flag.unlink()

        await space.until(lambda s: (s["state"], s["attempt"], s["readyWorkers"]) == ("Running", 2, "3/3"))
        replaced = await second.describe()
        assert (replaced.close_time - replaced.start_time).total_seconds() > 4  # It does not spin.
        assert await runs.failed_workflows(temporal, space) == set()
        assert await runs.failures_counted(operator) == [0, 0]


async def test_an_operator_killed_in_a_handover_loses_and_repeats_nothing(
    bare_cluster, space, start_operator, temporal
):
    operator = await start_operator()
    await space.create(mpijob())
    await space.until_state("Running")
    await asyncio.to_thread(operator.stop)
    handle, trouble = workflow_of(temporal, space), Trouble()
    await runs.let_another_release_run(temporal, await runs.replace_with_foreign_run(temporal, handle))
    await handle.signal("scale", 3)
    await handle.signal("restart")
    trouble.roll = lambda chances: None

    async with Proxy(bare_cluster, trouble) as proxy:
        proxy.stormy = True
        for moment in ("before", "after"):
            trouble.traps.add((moment, "PATCH mpijobs"))
            operator = await start_operator("--master", proxy.url)
            await eventually(proxy.trapped.is_set)
            operator.kill()
            proxy.trapped.clear()
            assert await runs.replicas(space) == {"before": 2, "after": 3}[moment]
            await handle.terminate()  # The next run is then two away from the orders.
            await runs.release_lease(space)

    await space.edit(mpiReplicaSpecs={"Worker": {"replicas": 1}})
    await start_operator()
    await space.until_state("Running", attempt=2)
    await handle.cancel()
    status = await space.until_state("Failed")
    assert [reason for _, reason in outcomes(status)] == ["Restarted", "Cancelled"]
    assert (await runs.replicas(space), condition(status, "Failed")["reason"]) == (1, "Cancelled")
