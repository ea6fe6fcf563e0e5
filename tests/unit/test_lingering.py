"""A step waits for its pods only while the workflow has nothing else to do."""

import pytest

from activities import lingering
from tests.unit.world import World


def with_new_workers(**spec):
    world = World(**spec)
    while not world.pods:
        world.take_round()
    return world


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        pytest.param({}, True, id="the launcher waits for the workers"),
        pytest.param({"launcherCreationPolicy": "AtStartup"}, False, id="the launcher is due"),
        pytest.param({"mpiImplementation": "MPICH"}, False, id="a held launcher is due"),
        pytest.param({"run_policy": {"schedulingPolicy": {"minAvailable": 1}}}, False, id="some will do"),
        pytest.param({"workers": 33}, False, id="too many to expect soon"),
    ],
)
def test_whether_to_wait_for_new_workers(spec, expected):
    assert lingering.is_worth_it(with_new_workers(**spec).snapshot()) is expected


@pytest.mark.parametrize("news", ["start", "refuse", "evict", "vanish"])
def test_the_wait_ends_with_the_last_worker_or_with_any_trouble(news):
    world = with_new_workers()
    world.start("pi-worker-0")
    assert lingering.is_coming_up(world.snapshot())
    getattr(world, news)("pi-worker-1")
    assert not lingering.is_coming_up(world.snapshot())
