"""A job's ranks run on its workers, at the first attempt. No image relaxes sshd's StrictModes."""

import datetime

import pytest

from mpiflow.local.images import catalog
from tests.pods.harness import pi_job

SLOW_SECOND_WORKER = {
    "name": "delay",
    "image": catalog.OPEN_MPI_4,
    "command": ["sh", "-c", 'if [ "$HOSTNAME" = pi-worker-1 ]; then sleep 20; fi'],
}

JOBS = {
    "Open MPI 4 as root": pi_job(catalog.OPEN_MPI_4, uid=0),
    "Open MPI 4 as uid 1000": pi_job(catalog.OPEN_MPI_4),
    "Open MPI 5 as root": pi_job(catalog.OPEN_MPI_5, uid=0),
    "Open MPI 5 as uid 1000": pi_job(catalog.OPEN_MPI_5),
    "MPICH as root": pi_job(catalog.MPICH, uid=0),
    "MPICH as uid 1000": pi_job(catalog.MPICH),
    "a worker 20 s late": pi_job(worker_pod={"initContainers": [SLOW_SECOND_WORKER]}),
    "sshd 15 s late under Open MPI 4": pi_job(catalog.OPEN_MPI_4, before_sshd="sleep 15"),
    "sshd 15 s late under Open MPI 5": pi_job(catalog.OPEN_MPI_5, before_sshd="sleep 15"),
    "sshd 15 s late under MPICH": pi_job(catalog.MPICH, before_sshd="sleep 15"),
}


@pytest.fixture(scope="module")
def jobs(submit):
    """All at once, so that their delays overlap."""
    return {name: submit(manifest) for name, manifest in JOBS.items()}


@pytest.mark.parametrize("name", JOBS)
def test_ranks_run_on_the_workers_in_one_attempt(jobs, name):
    attempts = jobs[name].until_succeeded()

    assert len(attempts) == 1, attempts
    jobs[name].assert_computed_pi_on_workers(attempts[0])


def test_mpirun_waits_for_the_late_worker(jobs):
    job = jobs["a worker 20 s late"]
    [attempt] = job.until_succeeded()

    delay = job.get("pod/pi-worker-1")["status"]["initContainerStatuses"][0]["state"]["terminated"]
    parse = datetime.datetime.fromisoformat
    assert parse(delay["finishedAt"]) - parse(delay["startedAt"]) >= datetime.timedelta(seconds=19)
    assert parse(attempt["launchTime"]) >= parse(delay["finishedAt"])


def test_roots_sshd_has_its_stock_configuration(jobs):
    job = jobs["Open MPI 4 as root"]
    job.until_succeeded()

    settings = job.kubectl("exec", "pi-worker-0", "--", "/usr/sbin/sshd", "-T").splitlines()
    assert {"strictmodes yes", "port 22"} <= set(settings)
