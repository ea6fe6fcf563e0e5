"""The watcher, for a workflow on another replica: all that it knows is what it last woke it for."""

import asyncio
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from activities import attention
from mpiflow.job.agenda import Alarm
from mpiflow.job.status import Status
from worker import watcher
from worker.subjects import Subjects

JOB = ("default", "pi")


class OneJob(Subjects):
    workflow_type = "MPIJob"

    def __init__(self):
        super().__init__(SimpleNamespace(pods=SimpleNamespace(members=lambda _: ()), versions={}), [])
        self.exists, self.alarm, self.pressing = True, None, False
        self.wake_ups = asyncio.Queue()

    def change(self, **fields):
        vars(self).update(fields)
        for listener in self.listeners:
            listener(JOB)

    def everything(self):
        return [JOB]

    def uid(self, key):
        return "the-job" if self.exists else ""

    def sight(self, key, now):
        plan = SimpleNamespace(
            pressing=self.pressing, done=False, steps=(), status=Status(), alarm=self.alarm
        )
        return SimpleNamespace(status=Status()), plan

    def presentation(self, ref):
        return {}


class Temporal:
    async def running_ids(self, _):
        return {"/".join(JOB)}

    async def count_running(self, _):
        return 1

    async def take_over_outdated(self, _):
        pass

    async def wake(self, job, _):
        job.wake_ups.put_nowait(job.alarm)
        return True


@pytest.fixture
async def job(monkeypatch):
    monkeypatch.setattr(attention, "_GAP_SECONDS", 0.01)
    job, adopted = OneJob(), asyncio.Event()
    watching = asyncio.create_task(watcher.Watcher(job, Temporal(), lambda _: None).run(adopted.set))
    await adopted.wait()
    yield job
    watching.cancel()


def alarm_in(seconds):
    return Alarm(datetime.now(UTC) + timedelta(seconds=seconds), "A test")


@pytest.mark.parametrize("seconds", [500, 2000], ids=["earlier", "later"])
async def test_any_other_alarm_is_passed_on(job, seconds):
    for alarm in (alarm_in(1000), alarm_in(seconds)):
        job.change(alarm=alarm)
        assert await asyncio.wait_for(job.wake_ups.get(), 60) == alarm


def test_a_replica_forgets_a_job_that_is_gone():
    job = OneJob()
    job.attention.seen[JOB], job.attention.notes[JOB] = attention.Seen(None, None), {}
    job.change()
    assert JOB in job.attention.seen
    job.change(exists=False)
    assert (job.attention.seen, job.attention.notes) == ({}, {})
