"""Host lists that trip one MPI or another: with the launcher in them, with odd names, or very long."""

import re

import pytest

from mpiflow.job import names
from mpiflow.local.images import catalog
from tests.pods.harness import pi_job

IMAGES = (*catalog.MPI_IMAGES, catalog.INTEL_MPI)
NO_RETRIES = {"backoffLimit": 0}
LONGEST_NAME = "x" * 54
MANY = 132


def named(name, image, launcher="mpirun /home/mpiuser/pi", **spec):
    return pi_job(image, launcher=launcher, runPolicy=NO_RETRIES, **spec) | {"metadata": {"name": name}}


def on_many_hosts(image, flags):
    """Every host is a session of the one worker's sshd, with a temporary folder of its own."""
    launcher = f"seq -f host%g {MANY} >/tmp/hosts; exec mpirun -hostfile /tmp/hosts {flags} echo a rank"
    manifest = named("pi", image, launcher)
    roles = manifest["spec"]["mpiReplicaSpecs"]
    roles["Worker"]["replicas"] = 1
    [launcher], [worker] = (roles[role]["template"]["spec"]["containers"] for role in ("Launcher", "Worker"))
    variable = names.SSH_VARIABLES[manifest["spec"]["mpiImplementation"]][0]
    launcher["env"].append({"name": variable, "value": "-o HostName=pi-worker-0 -o ConnectTimeout=200"})
    session = 'TMPDIR=`mktemp -d` exec sh -c "$SSH_ORIGINAL_COMMAND"'
    worker["command"][-1] += f" -o MaxStartups={MANY} -o 'ForceCommand={session}'"
    return manifest


JOBS = {
    **{f"{image}, launcher as worker": named("pi", image, runLauncherAsWorker=True) for image in IMAGES},
    **{f"{image}, longest name": named(LONGEST_NAME, image) for image in IMAGES},
    "Open MPI 4, both": named(LONGEST_NAME, catalog.OPEN_MPI_4, runLauncherAsWorker=True),
    # Only the launcher's full name is too long here.
    "Open MPI 4, launcher as worker, long name": named(
        "x" * 40, catalog.OPEN_MPI_4, runLauncherAsWorker=True
    ),
    # Workers start each other from the compressed names, as they do in any job of over 64.
    "Open MPI 4, a time in the name": named(
        "run-20270104135959", catalog.OPEN_MPI_4, "mpirun --mca routed_radix 1 /home/mpiuser/pi"
    ),
}


@pytest.fixture(scope="module")
def jobs(submit):
    return {case: submit(manifest) for case, manifest in JOBS.items()}


@pytest.mark.parametrize("case", JOBS)
def test_every_host_runs_a_rank(jobs, case):
    job = jobs[case]
    [attempt] = job.until_succeeded()

    expected = [f"{job.name}-launcher"] if JOBS[case]["spec"].get("runLauncherAsWorker") else []
    expected += [f"{job.name}-worker-{index}" for index in range(2)]
    assert sorted(re.findall(r"Rank \d+ on host ([\w-]+)", job.logs(attempt["pod"]))) == expected


@pytest.mark.parametrize(
    ("image", "flags"),
    [
        pytest.param(catalog.OPEN_MPI_5, "-N 1", id="Open MPI 5, past its limit of ssh sessions"),
        pytest.param(catalog.INTEL_MPI, "", id="Intel MPI, with the user's ssh options for each"),
    ],
)
def test_ranks_start_on_many_hosts(submit, image, flags):
    job = submit(on_many_hosts(image, flags))
    [attempt] = job.until_succeeded()

    assert job.logs(attempt["pod"]).count("a rank") == MANY
