"""Recorded histories replay, so that an upgrade costs no running job its workflow."""

import dataclasses
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from mpiflow.job import policy
from workflows.job import MPIJobWorkflow

HISTORIES = sorted((Path(__file__).parents[1] / "histories").glob("*.json"))


async def replay(path):
    replayer = Replayer(workflows=[MPIJobWorkflow], data_converter=pydantic_data_converter)
    await replayer.replay_workflow(WorkflowHistory.from_json(path.stem, path.read_text()))


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.stem)
async def test_a_recorded_history_replays(path):
    await replay(path)


async def test_a_change_to_the_steps_is_caught(monkeypatch):
    decide = policy.decide

    def without_the_last_step(*arguments):
        plan = decide(*arguments)
        return dataclasses.replace(plan, steps=plan.steps[:-1] or plan.steps)

    monkeypatch.setattr(policy, "decide", without_the_last_step)
    with pytest.raises(workflow.NondeterminismError):
        await replay(HISTORIES[0])
