"""Recorded histories replay, so that an upgrade costs no running job or sweep its workflow."""

import dataclasses
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from mpiflow.job import policy
from mpiflow.job.tuning import policy as sweep_policy
from workflows.job import MPIJobWorkflow
from workflows.sweep import MPISweepWorkflow

HISTORIES = Path(__file__).parents[1] / "histories"


async def replay(path):
    replayer = Replayer(workflows=[MPIJobWorkflow, MPISweepWorkflow], data_converter=pydantic_data_converter)
    await replayer.replay_workflow(WorkflowHistory.from_json(path.stem, path.read_text()))


@pytest.mark.parametrize("path", sorted(HISTORIES.glob("*.json")), ids=lambda path: path.stem)
async def test_a_recorded_history_replays(path):
    await replay(path)


async def test_a_change_to_the_steps_is_caught(monkeypatch):
    decide = policy.decide

    def without_the_last_step(*arguments):
        plan = decide(*arguments)
        return dataclasses.replace(plan, steps=plan.steps[:-1] or plan.steps)

    monkeypatch.setattr(policy, "decide", without_the_last_step)
    with pytest.raises(workflow.NondeterminismError):
        await replay(HISTORIES / "0.1.0-drained-worker.json")


async def test_a_change_to_a_sweeps_steps_is_caught(monkeypatch):
    decide = sweep_policy.decide
    monkeypatch.setattr(
        sweep_policy, "decide", lambda facts, refusal: decide(facts.but(lacks_tensorboard=False), refusal)
    )
    with pytest.raises(workflow.NondeterminismError):
        await replay(HISTORIES / "0.1.0-finished-sweep.json")
