"""Trials and sweeps on real pods. Each test runs its cases side by side."""

import asyncio
import hashlib
import uuid
from pathlib import Path

import pytest

import mpiflow
from mpiflow.job.tuning import metrics
from mpiflow.kube.resources import PODS
from mpiflow.local import storage
from mpiflow.local.images import catalog
from tests.pods.harness import pi_job

EXAMPLES = Path(__file__).parents[2] / "examples" / "tuning"
SMALL = {"image": catalog.OPEN_MPI_4, "cpuNum": "10m", "memorySize": "32Mi"}

# It counts until it is stopped, and saves only then. Rank 0 is slower to save than mpirun is to kill.
COUNT_UNTIL_STOPPED = """
saved=$MPIFLOW_CHECKPOINT_DIR/step
if [ -f "$saved" ]; then echo "first_step=$(cat "$saved") ranks=$OMPI_COMM_WORLD_SIZE"; exit; fi
trap '[ "$OMPI_COMM_WORLD_RANK" != 0 ] || { sleep 4; echo "$step" >"$saved"; }; exit 0' TERM
step=0
while :; do step=$((step + 1)); echo "rank $OMPI_COMM_WORLD_RANK is at step $step."; sleep 0.2; done
"""


@pytest.fixture(scope="module")
def volumes(full_cluster):
    storage.install(full_cluster, 20)


@pytest.fixture
async def client(full_cluster, submit, volumes):
    namespace = f"test-{uuid.uuid4().hex[:8]}"
    full_cluster.kubectl("create", "namespace", namespace)
    async with mpiflow.AsyncClient(namespace, kubeconfig=full_cluster.kubeconfig) as connected:
        yield connected


async def test_the_example_sweep_finds_the_optimum(client):
    sweep = await client.wait_sweep(await client.submit_sweep(mpiflow.load(EXAMPLES / "sweep.yaml")))
    assert sweep.state == "Succeeded", sweep.status
    assert (sweep.best.parameters, sweep.best.value) == ({"x": 3, "z": -1}, 0)
    assert sorted(trial.value for trial in sweep.trials) == [0, 4, 4, 9, 13, 13]


async def test_a_trial_that_is_stopped_part_way_resumes_from_its_checkpoint(client):
    def evict(pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        return client.kube.request("POST", PODS.path(client.namespace, pod, "eviction"), eviction)

    async def run(case, disturb):
        trial = {"name": "count", "command": COUNT_UNTIL_STOPPED, "workers": 2, "adaptive": True, **SMALL}
        job = await client.submit_trial(trial, metrics=["first_step", "ranks"], id=case)
        awaited = {"rank 0 is at step 5.", "rank 1 is at step 5."}
        async for line in client.logs(job, follow=True):
            if not (awaited := awaited - {line.text}):
                break
        await disturb(job)
        ended = await client.wait(job)
        assert (ended.succeeded, ended.status.failures) == (True, 0), ended.status
        assert ended.metrics["first_step"] >= 5
        return ended.status.attempts[0].outcome, ended.metrics["ranks"]

    assert await asyncio.gather(
        run("worker", lambda job: evict(f"{job.name}-worker-1")),
        run("launcher", lambda job: evict(f"{job.name}-launcher")),
        run("resize", lambda job: client.scale(job, 1)),
    ) == [("Disrupted", 2), ("Disrupted", 2), ("Stopped", 1)]


async def test_parameters_reach_the_ranks_and_metrics_come_back(client):
    odd = {"note": 'it\'s "$(hostname)" $(MPIFLOW_JOB) `id`\n\nend\n'}
    checksum = hashlib.sha256(odd["note"].encode()).hexdigest()
    intact = f'printf %s "$MPIFLOW_PARAM_NOTE" | sha256sum | grep -q {checksum}'
    check = f"{intact} && hostname | grep -q worker && echo intact=1"

    def whole(image, launcher=f"exec mpirun -n 2 sh -c '{check}'"):
        return pi_job(image, launcher=launcher, runPolicy={"backoffLimit": 0})

    cases = {
        "example": mpiflow.load(EXAMPLES / "trial.yaml"),
        "silent": {"name": "plain", "command": "echo done", **SMALL},
        "mpich": {
            "name": "plain",
            "command": check,
            **SMALL,
            "image": catalog.MPICH,
            "mpiImplementation": "MPICH",
        },
        "four": whole(catalog.OPEN_MPI_4),
        "five": whole(catalog.OPEN_MPI_5),
        "message": whole(catalog.OPEN_MPI_4, "echo loss=1; echo loss=2 >/dev/termination-log"),
    }
    named = {case: ["intact"] for case in ("mpich", "four", "five")} | {"message": ["loss"]}
    runs = (
        client.run_trial(file, odd | {"steps": 1}, metrics=named.get(case, ()), id=case)
        for case, file in cases.items()
    )
    results = [job.metrics or job.message or job.status.trial.message for job in await asyncio.gather(*runs)]
    assert dict(zip(cases, results, strict=True)) == {
        "example": {"first_step": 0, "last_step": 1},
        "silent": metrics.NONE_NAMED,
        **{case: {"intact": 1} for case in ("mpich", "four", "five")},
        "message": {"loss": 2},
    }
