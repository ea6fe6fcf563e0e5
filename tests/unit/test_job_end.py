"""What a job that has ended leaves running, and what its status says of that."""

import pytest

from mpiflow.job import names
from tests.unit.world import World, running

LAUNCHER = "pi-launcher"
NO_RETRY = {"backoffLimit": 0}
KUEUE = {names.KUEUE_LABEL: "team"}
VOLCANO = {"schedulingPolicy": {"scheduler": "volcano"}}


@pytest.mark.parametrize(
    ("labels", "run_policy", "exit_code", "kept"),
    [
        pytest.param(None, {}, 0, 2, id="success"),
        pytest.param(None, NO_RETRY, 1, 2, id="failure"),
        pytest.param(None, NO_RETRY, 137, 0, id="a killed mpirun leaves ranks"),
        pytest.param(None, {"activeDeadlineSeconds": 70}, None, 0, id="deadline"),
        pytest.param(None, NO_RETRY | {"stallTimeoutSeconds": 70}, None, 0, id="stall"),
        pytest.param(KUEUE, {}, 0, 0, id="Kueue"),
        pytest.param(None, VOLCANO, 0, 0, id="Volcano"),
        pytest.param(
            None, {"activeDeadlineSeconds": 70, "cleanPodPolicy": "None"}, None, 2, id="asked to stay"
        ),
        pytest.param(KUEUE, {"cleanPodPolicy": "None"}, 0, 2, id="asked to stay under Kueue"),
    ],
)
def test_which_workers_stay_and_that_the_status_counts_them(labels, run_policy, exit_code, kept):
    world = running(labels=labels, run_policy=run_policy)
    if exit_code is not None:
        world.exit(LAUNCHER, exit_code)
    status = world.run(60).status
    assert status.finished
    assert sum(map(world.is_running, world.pods)) == kept
    assert (status.ready_workers, status.replica_statuses["Worker"].active) == (f"{kept}/2", kept)


def test_a_deadline_that_passes_between_attempts_takes_the_workers_too():
    world = World(run_policy={"activeDeadlineSeconds": 55})
    while not world.run(1).status.finished:
        if world.launcher in world.pods and world.is_running(world.launcher):
            world.exit(world.launcher, 1)
    assert world.status.attempts[-1].outcome == "Failed"
    assert not any(map(world.is_running, world.run(5).pods))


def failed_launchers(world):
    return world.status.replica_statuses["Launcher"].failed


@pytest.mark.parametrize(("restart_policy", "counts"), [(None, [0, 0, 1]), ("Never", [1, 2, 3])])
def test_failed_launchers_are_counted_as_mpi_operator_counts_them(restart_policy, counts):
    world = World(launcher={"restartPolicy": restart_policy}, run_policy={"backoffLimit": 2})
    for attempt, count in enumerate(counts, start=1):
        world.run_until("Running", attempt).exit(world.launcher, 1)
        assert failed_launchers(world.run(5)) == count


def test_a_job_that_fails_with_no_launcher_has_a_failed_one_for_pipelines_to_see():
    world = World(run_policy={"activeDeadlineSeconds": 2})
    world.schedules = False
    assert failed_launchers(world.run_until("Failed")) == 1
