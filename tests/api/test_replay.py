"""Today's workflows replay the histories that they have just written.

A handover would hide nondeterminism from every other test, and cost a run each time that it struck.
"""

import asyncio

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from tests.api import stories
from tests.api.runs import workflow_of
from tests.api.tuning import report, states, until_sweep
from tests.builders import mpijob, mpisweep
from workflows import payloads
from workflows.job import MPIJobWorkflow
from workflows.sweep import MPISweepWorkflow

STORIES = (stories.failure, stories.evicted_mpich_launcher, stories.suspension, stories.slow_start)


async def steered_job(space, temporal):
    await space.create(mpijob("steered"))
    await space.until_state("Running", "steered")
    handle = workflow_of(temporal, space, "steered")
    for name, *arguments in (("scale", 3), ("no such signal",), ("restart",)):
        await handle.signal(name, args=arguments)
    await space.until_state("Running", "steered", attempt=2)
    await handle.cancel()
    return handle


async def stopped_sweep(space, temporal):
    await space.create(mpisweep())
    await report(space, "tune-0", "loss=1")
    await until_sweep(space, lambda status: states(status) == ["Succeeded", "Running"])
    handle = workflow_of(temporal, space, "tune", sweep=True)
    await handle.signal("stop")
    return handle


async def replay(history):
    replayer = Replayer(workflows=[MPIJobWorkflow, MPISweepWorkflow], data_converter=payloads.CONVERTER)
    await replayer.replay_workflow(history)


async def test_histories_replay_and_a_change_to_the_steps_is_caught(space, temporal, monkeypatch):
    async def play(story):
        name = story.__name__.replace("_", "-")
        await story(stories.Play(ledger, name, ttlSecondsAfterFinished=1))
        return workflow_of(temporal, space, name)

    async with stories.Ledger(space) as ledger:
        handles = await asyncio.gather(
            *map(play, STORIES), steered_job(space, temporal), stopped_sweep(space, temporal)
        )
    histories = [
        WorkflowHistory(
            handle.id, [event async for event in handle.fetch_history_events(wait_new_event=True)]
        )
        for handle in handles
    ]
    for history in histories:
        assert "previousRun" not in str(history.events[0]), f"{history.workflow_id} was handed over"
        await replay(history)

    execute = workflow.execute_local_activity

    async def after_a_timer(*arguments, **options):
        await workflow.sleep(1)
        return await execute(*arguments, **options)

    monkeypatch.setattr(workflow, "execute_local_activity", after_a_timer)
    for history in histories[-2:]:
        with pytest.raises(workflow.NondeterminismError):
            await replay(history)
