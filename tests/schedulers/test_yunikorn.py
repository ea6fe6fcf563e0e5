"""YuniKorn alone reserves room with placeholders, and fails a gang that it cannot place."""

import pytest

from tests.api.harness import outcomes
from tests.schedulers import peers
from tests.schedulers.room import every_launcher_policy


@pytest.fixture(scope="module")
def scheduler(get_cluster):
    with peers.yunikorn(get_cluster):
        yield "yunikorn"


@pytest.mark.parametrize("policy", [None, "AtStartup"])
async def test_yunikorn_gives_up_its_placeholders_at_the_timeout_and_the_job_tries_again(room, policy):
    await room.add_node(devices=3)
    timeout = {"scheduleTimeoutSeconds": 3}
    await room.submit(scheduling=timeout, run_policy={"backoffLimit": 0}, launcherCreationPolicy=policy)
    status = await room.until(lambda status: status["attempts"][0].get("outcome"))
    assert outcomes(status)[0] == ("Stopped", "ResourceReservationTimeout")
    await room.add_node(devices=1, name="b")
    await room.finish()


@every_launcher_policy
async def test_a_gang_that_yunikorn_rejects_ends_with_its_reason(room, policy):
    queue = {"queue": peers.YUNIKORN_SMALL_QUEUE}
    await room.submit(scheduling=queue, run_policy={"disruptionLimit": 2}, launcherCreationPolicy=policy)
    assert "ApplicationRejected" in (await room.until_state("Failed"))["message"]
