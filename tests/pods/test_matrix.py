"""A quick sample of the matrix of lost pods. `make matrix` runs all of it."""

import asyncio

import pytest

from tests.pods.matrix import runner
from tests.pods.matrix.cells import CELLS

SAMPLE = {
    "openmpi5-direct-worker-eviction": "requeued",
    "openmpi5-direct-worker-sigkill": "retried",
    # Open MPI 5 exits 0 only in some runs, but a wrapper always does.
    "openmpi5-wrapper-worker-eviction": "requeued",
    "openmpi5-wrapper-worker-sigkill": "retried",
    "openmpi4-wrapper-launcher-oom": "retried",
    "mpich-direct-launcher-deletion": "requeued",
    "intel-wrapper-worker-scaledown": "requeued",
    "elastic-horovodrun-worker-eviction": "ran on",
}


@pytest.fixture(scope="module")
def results(full_cluster, submit):
    """All at once, under the operator that `submit` keeps up."""
    tries = [(CELLS[name], 1) for name in SAMPLE]
    found = asyncio.run(runner.run(full_cluster, tries, parallel=len(tries), patience=130))
    return dict(zip(SAMPLE, found, strict=True))


@pytest.mark.parametrize(("name", "verdict"), SAMPLE.items())
def test_the_work_gets_finished_and_only_a_failure_costs_a_retry(results, name, verdict):
    assert results[name].verdict == verdict, results[name]
