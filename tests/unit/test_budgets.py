"""Which PodDisruptionBudgets miscount a job."""

import pytest

from mpiflow.job import budgets, names
from mpiflow.job.budgets import Budget, LabelledPod
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from tests.builders import mpijob


def requiring(operator, *values, key=names.ROLE_LABEL):
    return {"selector": {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}}


def rightly_expected(spec, workers=2, others=0, owner="uid"):
    metadata = {"name": "pi", "namespace": "default", "uid": "uid", "resourceVersion": "1"}
    status = {"expectedPods": workers + others} if others else {}
    budget = Budget.read({"metadata": metadata, "spec": {"selector": {}} | spec, "status": status})
    job = MPIJob.read(mpijob(workers=workers) | {"metadata": metadata}, Options())
    pods = [LabelledPod({names.ROLE_LABEL: role}, owner) for role in ["launcher"] + ["worker"] * workers]
    found = budget and budgets.miscount(budget, [(job, pods)])
    return found and found.expected_pods


@pytest.mark.parametrize(
    ("spec", "world", "expected"),
    [
        ({"maxUnavailable": 0}, {}, 3),
        ({"maxUnavailable": 1}, {}, 3),
        ({"maxUnavailable": "10%"}, {}, 3),
        ({"minAvailable": "100%"}, {}, 3),
        ({"minAvailable": "50%"}, {}, 3),
        pytest.param({"minAvailable": "50%"}, {"workers": 3}, None, id="rounding hides the launcher"),
        pytest.param({"minAvailable": 3}, {}, None, id="a whole minAvailable counts pods"),
        pytest.param({"maxUnavailable": "100%"}, {}, None, id="all may go"),
        pytest.param({"maxUnavailable": 3}, {}, None, id="as many as there are may go"),
        pytest.param({"maxUnavailable": 3}, {"others": 4}, 7, id="other owners' pods count"),
        pytest.param({"maxUnavailable": 0}, {"workers": 0, "others": 4}, 5, id="a lone launcher"),
        pytest.param({"maxUnavailable": 0}, {"owner": "another"}, None, id="pods that only carry its name"),
    ],
)
def test_by_amount(spec, world, expected):
    assert rightly_expected(spec, **world) == expected


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"selector": {"matchLabels": {names.ROLE_LABEL: "worker"}}}, None),
        ({"selector": {"matchLabels": {names.ROLE_LABEL: "launcher"}}}, None),
        (requiring("In", "launcher", "worker"), 3),
        (requiring("NotIn", "launcher"), None),
        (requiring("NotIn", "web", key="app"), 3),
        (requiring("Exists"), 3),
        (requiring("Exists", key="app"), None),
        (requiring("DoesNotExist"), None),
        (requiring("DoesNotExist", key="app"), 3),
    ],
)
def test_by_selector(selection, expected):
    assert rightly_expected({"maxUnavailable": 0} | selection) == expected
