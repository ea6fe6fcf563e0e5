"""A job that a quota holds up, with only some of its pods."""

from datetime import timedelta

import pytest

from mpiflow.job.status import Cause
from mpiflow.job.steps import Action
from tests.unit.world import START, World

REFUSAL = Cause(reason="QuotaExceeded", message="exceeded quota: few")
EARLIER, LATER = START - timedelta(seconds=1), START + timedelta(seconds=1)


def refused_its_launcher(**rivals):
    world = World()
    world.rivals = rivals
    world.refusals[Action.CREATE_LAUNCHER] = REFUSAL
    return world


@pytest.mark.parametrize(
    ("rivals", "seconds", "keeps"),
    [
        pytest.param({}, 3600, True, id="alone"),
        pytest.param({"other": EARLIER}, 8, False, id="behind another"),
        pytest.param({"other": LATER}, 290, True, id="first in line"),
        pytest.param({"other": LATER}, 340, False, id="first in line for too long"),
    ],
)
def test_whether_it_keeps_its_workers(rivals, seconds, keeps):
    world = refused_its_launcher(**rivals).run(0)
    worker = world.uid("pi-worker-0")
    assert (worker in map(world.uid, world.run(seconds).pods)) is keeps
    assert world.waiting == "QuotaExceeded"


def test_a_job_that_has_its_min_available_starts_with_those():
    world = World(run_policy={"schedulingPolicy": {"minAvailable": 2}})
    world.stuck.add("pi-worker-0")
    world.run(0).scale(4)
    world.rivals, world.refusals[Action.CREATE_WORKERS] = {"other": EARLIER}, REFUSAL
    world.run(3).stuck.clear()
    assert world.run(10).launched == ["pi-launcher"]


def test_giving_way_costs_no_attempt_and_the_workers_make_room_at_the_end():
    world = refused_its_launcher(other=EARLIER).run(100)
    world.refusals.clear()
    world.rivals = {}  # The other has its workers, and is yet to be refused its launcher.
    world.run_until("Running").exit("pi-launcher", 0)
    assert world.run(10).outcomes == [("Succeeded", "Completed")]
    assert list(world.pods) == ["pi-launcher"]
