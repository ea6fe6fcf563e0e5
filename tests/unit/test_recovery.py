"""A client built on mpi-operator's types writes the status, and so drops every field of ours."""

import pytest

from tests.unit.world import World, running


def test_a_running_job_carries_on_with_its_pods_and_counters():
    world = running()
    world.exit("pi-launcher", 137)
    world.request_restart()
    world.run_until("Running", attempt=2).exit(world.launcher, 1)
    before, pods = world.run_until("Running", attempt=3).status, set(map(world.uid, world.pods))

    world.write_status_as_upstream()

    after = world.run(60).status
    assert (after.state, after.attempt, set(map(world.uid, world.pods))) == ("Running", 3, pods)
    assert (after.failures, after.worker_generation) == (before.failures, before.worker_generation)
    world.exit(world.launcher, 0)
    assert world.run(2).status.state == "Succeeded"


@pytest.mark.parametrize("seconds", range(22))
def test_whenever_it_happens_the_job_runs_to_its_end(seconds):
    world = World()
    for second in range(40):
        if second == seconds:
            world.write_status_as_upstream()
        if second == 5:
            world.exit("pi-launcher", 1)
        if second in (12, 17):
            world.edit(suspend=second == 12)
        world.run(1)
    assert (world.status.state, len(world.launched)) == ("Running", 3)
    assert world.status.attempt > 1


def test_a_verdict_stays():
    world = running()
    world.exit("pi-launcher", 0)
    world.run(5).write_status_as_upstream()
    assert (world.run(60).status.state, world.launched) == ("Succeeded", ["pi-launcher"])
