"""Manifests that other projects publish run unchanged, or after `mpiflow convert`."""

import asyncio

from click.testing import CliRunner

from mpiflow.cli.main import main
from mpiflow.job import documents, names, written
from mpiflow.kube.resources import MPIJOBS
from tests import public_files
from tests.api.conftest import new_space
from tests.api.harness import outcomes


def jobs_in(path):
    found = [job for each in documents.read(path.read_bytes()) for job in written.jobs(each)]
    if any(job.manifest["apiVersion"] != names.API_VERSION for job in found):
        result = CliRunner().invoke(main, ["convert", "-f", str(path)])
        assert result.exit_code == 0, result.output
        found = [job for each in documents.read(result.stdout_bytes) for job in written.jobs(each)]
    assert found, f"no job in {path.name}"
    return found


async def submit(space, manifest, name, **query):
    for account in {text for path, text in written.texts(manifest) if path.endswith("serviceAccountName")}:
        await space.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}})
    metadata = {**manifest.get("metadata", {}), "name": name, "namespace": space.namespace}
    await space.kube.create(manifest | {"metadata": metadata}, **query)


async def run_to_success(cluster, job):
    async with new_space(cluster) as space:
        await submit(space, job.manifest, job.name, fieldValidation="Strict")
        status = await space.until_state("Running", job.name)
        assert status["workers"] == job.manifest["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"]
        await space.exit(names.launcher(job.name, 1), 0)
        assert outcomes(await space.until_state("Succeeded", job.name)) == [("Succeeded", "Completed")]
        await space.delete(MPIJOBS, job.name)


async def test_every_public_manifest_succeeds(light_cluster, operator):
    jobs = [job for path in public_files.find("manifests/*.yaml") for job in jobs_in(path)]
    async with asyncio.TaskGroup() as runs:
        for job in jobs:
            runs.create_task(run_to_success(light_cluster, job))
