"""Verdicts that rest on a launcher's log or on a status that others write."""

import re

import pytest

from mpiflow.kube.resources import MPIJOBS, PODS
from tests.api.harness import outcomes
from tests.builders import SCRIPT, mpijob
from tests.unit.mpirun import OPEN_MPI_5

NO_RETRY = {"backoffLimit": 0}
PROGRESS_BAR = b"\r#" * 300_000


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [
        pytest.param([b"\xff no end of line"], ("Succeeded", "Completed"), id="healthy"),
        pytest.param(
            [PROGRESS_BAR + OPEN_MPI_5.last_lines.encode()[:49]], ("Failed", "Aborted"), id="aborted"
        ),
    ],
)
async def test_the_log_decides_and_none_of_it_is_stored(space, temporal, lines, outcome):
    await space.create(mpijob(run_policy=NO_RETRY))
    await space.until_state("Running")
    space.simulator.logs.write("pi-launcher", "password=hunter2", *lines)
    await space.exit("pi-launcher", 0)

    assert outcomes(await space.until(lambda status: "completionTime" in status)) == [outcome]
    history = await temporal.get_workflow_handle(f"{space.namespace}/pi").fetch_history()
    assert not any(b"hunter2" in event.SerializeToString() for event in history.events)


async def test_an_abort_after_a_workers_sshd_was_stopped_is_found_under_later_output(space, cli):
    await space.create(mpijob(launcher=SCRIPT, run_policy=NO_RETRY))
    await space.until_state("Running")
    await space.exit("pi-worker-1", 0)
    space.simulator.logs.write("pi-launcher", *OPEN_MPI_5.last_lines.splitlines(), *["evaluating"] * 1000)
    await space.exit("pi-launcher", 0)
    assert outcomes(await space.until_state("Failed")) == [("Failed", "Aborted")]
    assert re.search(r"pi-launcher +Failed .* mpirun aborted", (await cli("describe", "pi")).stdout)


async def test_the_status_of_an_ended_job_follows_its_workers(space):
    await space.create(mpijob(exit_code=0))
    assert (await space.until_state("Succeeded"))["readyWorkers"] == "2/2"
    await space.delete(PODS, "pi-worker-0")
    status = await space.until(lambda status: status["readyWorkers"] == "1/2")
    assert (status["state"], status["replicaStatuses"]["Worker"]) == ("Succeeded", {"active": 1})


async def test_a_status_written_with_mpi_operators_fields_alone_costs_the_job_nothing(space):
    await space.create(mpijob(run_policy=NO_RETRY))
    before, workers = await space.until_state("Running"), await space.worker_uids()
    ours = before.keys() - {"conditions", "replicaStatuses", "startTime"}
    await space.patch(MPIJOBS, "pi", {"status": dict.fromkeys(ours)}, "status")

    await space.until_state("Running", attempt=1)
    await space.exit("pi-launcher", 0)
    assert outcomes(await space.until_state("Succeeded")) == [("Succeeded", "Completed")]
    assert await space.worker_uids() == workers
