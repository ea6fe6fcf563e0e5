"""A sweep whose status the API server stores, and we cannot read whole."""

import pytest

from activities import proposals
from mpiflow.client.sweeps import Sweep
from mpiflow.job.tuning.sweep import MPISweep
from tests.builders import mpisweep


@pytest.mark.parametrize("algorithm", ["grid", "tpe"])
def test_it_is_invalid_by_field_until_the_status_is_stored_again(algorithm):
    space = {name: {"type": "int", "min": 0, "max": 3} for name in "xy"}
    manifest = mpisweep(searchSpace=space, algorithm=algorithm, maxTrials=4)
    manifest["metadata"] |= {"namespace": "default", "uid": "uid", "resourceVersion": "1", "generation": 1}
    manifest["status"] = {
        "trials": [{"name": "tune-0", "state": "Running", "parameters": {"x": [1], "y": 2}}]
    }
    sweep = MPISweep.read(manifest)
    assert sweep.problem.startswith("status.trials[0].parameters.x: ")
    assert [trial.name for trial in Sweep(manifest).trials] == ["tune-0"]

    mended = MPISweep.read(manifest | {"status": sweep.status.to_manifest()})
    assert mended.problem is None
    assert proposals.propose(mended.spec, 0, mended.status.trials, 1)[0].keys() == space.keys()
