"""A client built on mpi-operator's Go types reads a job, drops what it does not know, and writes it back."""

import json

import pytest
import yaml

from mpiflow.job import crd
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import MPIJOBS
from mpiflow.local import LocalClusterError
from tests import public_files
from tests.builders import mpijob

REFUSAL = "drops all of the job's mpiflow fields"


def spec_schema(definition):
    return definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]


@pytest.fixture(scope="module")
def upstream():
    path = public_files.find("crds/mpijobs-upstream-*.yaml")[-1]
    return spec_schema(yaml.load(path.read_text(), yaml.CSafeLoader))


def children(schema):
    return schema.get("properties") or {"*": schema.get("additionalProperties")}


def typed(value, schema):
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    known = schema["properties"]
    return {name: typed(child, known[name]) for name, child in value.items() if name in known}


def test_our_fields_are_those_that_upstream_lacks(upstream):
    def lacking(ours, theirs, path):
        for name, child in children(ours).items():
            if name not in children(theirs):
                assert "default" not in child, "it would come back by itself, and hide the loss of the rest"
                yield f"{path}.{name}"
            elif child and name not in ("template", "minResources"):
                yield from lacking(child, children(theirs)[name], f"{path}.{name}")

    ours = spec_schema(crd.definitions()[0])
    assert sorted(crd.our_fields(ours)) == sorted(lacking(ours, upstream, "spec"))


async def test_a_typed_update_is_refused_if_it_would_lose_anything(bare_space, upstream):
    async def update(name):
        stored = await bare_space.get(MPIJOBS, name)
        stored["metadata"]["labels"] = {"touched": "yes"}
        await bare_space.kube.replace(stored | {"spec": typed(stored["spec"], upstream)})

    for job in (
        mpijob("checkpoint", checkpoint={}),
        mpijob("stall", run_policy={"stallTimeoutSeconds": 60}),
        mpijob("gang", run_policy={"schedulingPolicy": {"scheduler": "none"}}),
    ):
        await bare_space.create(job)
        with pytest.raises(ApiError, match=REFUSAL):
            await update(job["metadata"]["name"])

    await bare_space.create(mpijob("plain", run_policy={"backoffLimit": 1}))
    await bare_space.create(mpijob("theirs", checkpoint={}, run_policy={"managedBy": "example.com/other"}))
    await bare_space.patch(MPIJOBS, "stall", {"status": {"completionTime": "2026-01-01T00:00:00Z"}}, "status")
    for name in ("plain", "theirs", "stall"):
        await update(name)
    await bare_space.delete(MPIJOBS, None)


async def test_other_writes_go_through(bare_cluster, bare_space, upstream):
    def kubectl(*words, job=None):
        bare_cluster.kubectl(*words, "-n", bare_space.namespace, stdin=json.dumps(job))

    kubectl("apply", "-f", "-", job=mpijob(checkpoint={}, run_policy={"stallTimeoutSeconds": 60}))
    kubectl("apply", "-f", "-", job=mpijob(checkpoint={}))
    kubectl("scale", "mpijob/pi", "--replicas=3")
    # As Kueue admits a job.
    placed = {"Worker": {"template": {"spec": {"nodeSelector": {"pool": "a"}}}}}
    await bare_space.edit(runPolicy={"suspend": False}, mpiReplicaSpecs=placed)
    stored = await bare_space.get(MPIJOBS, "pi")
    stored |= {"spec": typed(stored["spec"], upstream), "status": {"startTime": "2026-01-01T00:00:00Z"}}
    await bare_space.kube.request("PUT", MPIJOBS.path(bare_space.namespace, "pi", "status"), stored)
    assert "checkpoint" in (await bare_space.get(MPIJOBS, "pi"))["spec"]

    with pytest.raises(LocalClusterError, match=r"on purpose, set spec\.mainContainer"):
        kubectl("apply", "-f", "-", job=mpijob())
    kubectl("apply", "-f", "-", job=mpijob(mainContainer="main"))
    kubectl("apply", "-f", "-", job=mpijob())
    assert not {"checkpoint", "mainContainer"} & (await bare_space.get(MPIJOBS, "pi"))["spec"].keys()
    await bare_space.delete(MPIJOBS, None)
