"""Jobs that are scaled, evicted or drained while mpirun runs."""

import json

from mpiflow.local.images import catalog
from tests.pods.harness import PI, pi_job

NO_RETRIES = {"backoffLimit": 0}

# The first attempt hangs, so that there is time to disturb it. mpirun is PID 1, as in most real jobs.
HANG_THEN_PI = f"""
if [ "$MPIFLOW_ATTEMPT" = 1 ]; then exec mpirun -n 2 sh -c 'echo waiting on $(hostname); exec sleep 600'; fi
exec {PI}
"""


def until_ranks_hang(job):
    for index in range(2):
        job.until_logged("pi-launcher", f"waiting on pi-worker-{index}")


def test_a_running_launcher_discovers_a_new_worker(submit):
    elastic = """
        until [ "$(/etc/mpi/discover_hosts.sh | wc -l)" = 2 ]; do sleep 0.2; done
        echo found two workers
        until /etc/mpi/discover_hosts.sh | grep -q pi-worker-2; do sleep 0.2; done
        /etc/mpi/discover_hosts.sh >/tmp/hosts
        mpirun --hostfile /tmp/hosts -n 3 /home/mpiuser/pi
    """
    job = submit(pi_job(launcher=elastic))
    job.until_logged("pi-launcher", "found two workers")

    job.kubectl("scale", "mpijob/pi", "--replicas=3")

    [attempt] = job.until_succeeded()
    job.assert_computed_pi_on_workers(attempt, workers=3)


def test_an_evicted_mpich_launcher_is_requeued(submit):
    """MPICH may exit 0 when told to stop, which must not pass for success."""
    job = submit(pi_job(catalog.MPICH, launcher=HANG_THEN_PI, runPolicy=NO_RETRIES))
    until_ranks_hang(job)

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "pi-launcher"}}
    path = f"/api/v1/namespaces/{job.namespace}/pods/pi-launcher/eviction"
    job.kubectl("create", f"--raw={path}", "--filename=-", stdin=json.dumps(eviction))

    attempts = job.until_succeeded()
    assert attempts[0]["outcome"] == "Disrupted"
    assert job.status().get("failures", 0) == 0
    job.assert_computed_pi_on_workers(attempts[-1])


def test_a_drained_worker_moves_to_the_other_node_without_spending_a_retry(submit):
    job = submit(pi_job(launcher=HANG_THEN_PI, runPolicy=NO_RETRIES))
    until_ranks_hang(job)
    worker = job.get("pod/pi-worker-1")
    node = worker["spec"]["nodeName"]
    job.kubectl("label", "pod/pi-worker-1", f"drain={job.namespace}")  # Spares other tests' pods.

    try:
        job.kubectl("drain", node, f"--pod-selector=drain={job.namespace}", "--timeout=120s")
        attempts = job.until_succeeded()
    finally:
        job.kubectl("uncordon", node)

    assert attempts[0]["outcome"] == "Disrupted"
    assert job.status().get("failures", 0) == 0
    assert job.get("pod/pi-worker-1")["spec"]["nodeName"] != node
    job.assert_computed_pi_on_workers(attempts[-1])
