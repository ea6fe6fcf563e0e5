"""The reasons, Events and times by which a job explains itself."""

from types import SimpleNamespace

import pytest

from activities import probes
from mpiflow.job import names
from mpiflow.job.record import Record
from tests.unit.world import START, World, running


class WorldWithNoScheduler(World):
    def add(self, manifest):
        super().add(manifest)
        name = manifest["metadata"]["name"]
        self.pods[name]["spec"] |= {"nodeName": None, "schedulerName": "absent"}
        self.stuck.add(name)
        self.changed(name)


def test_a_silent_scheduler_is_named_until_it_answers():
    world = WorldWithNoScheduler(workers=1)
    assert world.run(29).waiting == "WorkersStarting"
    assert world.run(2).waiting == "SchedulerSilent"
    assert "scheduler absent has not looked at pod pi-worker-0" in world.status.message
    world.set_status("pi-worker-0", conditions=[{"type": "PodScheduled", "status": "False"}])
    assert world.run(1).waiting == "Unschedulable"


async def test_a_pod_with_a_node_is_not_said_to_lack_one():
    async def events(*_, **__):
        return [
            {"type": "Warning", "reason": "FailedMount", "lastTimestamp": "1"},
            {"type": "Warning", "reason": "FailedScheduling", "lastTimestamp": "2"},
        ]

    world = World().run(0)
    snapshot = SimpleNamespace(intact_crew=list(world.views.values()), launcher=None)
    task = SimpleNamespace(job=world.job, snapshot=snapshot, kube=SimpleNamespace(items=events))
    assert (await probes.read_pod_warning(task)).finding.reason == "FailedMount"


@pytest.mark.parametrize(("value", "state"), [("", "Running"), ("False", "Running"), ("true", "Failed")])
def test_which_values_cancel(value, state):
    world = running()
    world.manifest["metadata"]["annotations"] = {names.CANCEL_ANNOTATION: value}
    world.edit()
    assert world.run(10).status.state == state


def test_a_scale_down_is_not_announced_as_a_loss():
    world = running()
    world.scale(1)
    assert {event.reason for event in world.run(10).events} & {"Resized", "WorkerLost"} == {"Resized"}


def test_history_counts_from_before_a_suspension():
    world = running()
    for suspend in (True, False):
        world.edit(suspend=suspend)
        world.run(60)
    assert Record.of_ended("uid", world.status, world.now).start_time == START < world.status.start_time
