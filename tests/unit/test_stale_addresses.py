"""ssh gives up early only where that failure is free."""

from datetime import UTC, datetime, timedelta

import pytest

from mpiflow.job import endings, templates
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.status import Attempt, Status
from tests.builders import mpijob

NOW = datetime(2027, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("reason", "seconds_ago", "tries"),
    [("Resized", 3, 4), ("Resized", 35, 30), ("Resized", None, 30), (endings.STALE_ADDRESS, 3, 30)],
)
def test_how_often_ssh_tries_after_an_attempt(reason, seconds_ago, tries):
    status = Status(
        attempts=(Attempt(number=1, start_time=NOW, end_time=NOW, reason=reason),),
        address_change_time=seconds_ago and NOW - timedelta(seconds=seconds_ago),
    )
    hasty = endings.may_meet_stale_address(status, NOW)
    pod = templates.launcher(
        MPIJob.read(mpijob(), Options()), 2, {}, held=False, workers_present=2, hasty=hasty
    )
    variables = {each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"]}
    assert f"ConnectionAttempts={tries} " in variables["OMPI_MCA_plm_rsh_args"]
