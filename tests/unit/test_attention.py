"""The watcher leaves a workflow alone while it is at work here."""

import asyncio
from types import SimpleNamespace

import pytest

from activities import attention
from activities.attention import Attention

JOB = ("default", "pi")
RESTING = SimpleNamespace(pressing=False, done=False, alarm=None)
DONE = SimpleNamespace(pressing=False, done=True, alarm=None)


@pytest.fixture
def patient(monkeypatch):
    for name in ("_GAP_SECONDS", "_GAP_SECONDS_IN_A_RUSH", "_LONGEST_TURN_SECONDS"):
        monkeypatch.setattr(attention, name, 3600)
    return Attention()


async def is_waiting(task):
    for _ in range(10):
        await asyncio.sleep(0)
    return not task.done()


async def test_a_woken_workflow_is_left_alone_until_it_has_polled(patient):
    patient.woken(JOB, "facts", RESTING)
    lull = asyncio.create_task(patient.lull(JOB))
    assert await is_waiting(lull)
    patient.polled(JOB, "facts", RESTING)
    assert not await is_waiting(lull)


async def test_a_workflow_on_another_replica_is_waited_for_only_once(monkeypatch):
    monkeypatch.setattr(attention, "_GAP_SECONDS", 0)
    here = Attention()
    here.woken(JOB, "facts", RESTING)
    here.notes[JOB] = {"CheckPodEvents": "soon out of date"}
    await here.lull(JOB)
    here.woken(JOB, "later facts", RESTING)
    assert (here.at_work, here.notes) == (0, {})

    here.polled(JOB, "facts", RESTING)
    here.woken(JOB, "later facts", RESTING)
    assert here.at_work == 1


async def test_a_burst_is_admitted_in_order_as_room_appears(patient):
    keys = [("default", str(number)) for number in range(attention._MOST_AT_WORK + 2)]
    *admitted, first, second = (asyncio.create_task(patient.admit(key)) for key in keys)
    await asyncio.gather(*admitted)
    assert await is_waiting(first)
    patient.polled(keys[0], "facts", DONE)
    assert not await is_waiting(first) and await is_waiting(second)
    patient.found_gone(keys[1])
    await second


async def test_a_burst_in_one_namespace_does_not_hold_up_another(patient):
    keys = [("default", str(number)) for number in range(attention._MOST_AT_WORK + 10)]
    burst = [asyncio.create_task(patient.admit(key)) for key in keys]
    lone = asyncio.create_task(patient.admit(("other", "pi")))
    assert await is_waiting(lone)
    for key in keys[:2]:
        patient.found_gone(key)
    assert not await is_waiting(lone) and await is_waiting(burst[-9])


async def test_workflows_that_stay_busy_do_not_shut_new_ones_out(patient, monkeypatch):
    monkeypatch.setattr(attention, "_LONGEST_TURN_SECONDS", 0)
    count = 2 * attention._MOST_AT_WORK
    await asyncio.gather(*(patient.admit(("default", str(number))) for number in range(count)))
    assert patient.at_work == count
