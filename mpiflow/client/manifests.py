"""Manifests on their way to the cluster."""

import logging
import os
from pathlib import Path

from mpiflow.client.errors import AlreadyExistsError, InvalidJobError
from mpiflow.job import documents, names, render, rules, written
from mpiflow.job.model import Manifest
from mpiflow.job.options import Options
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import Resource

_log = logging.getLogger("mpiflow")
_PAST_ORDERS = (names.CANCEL_ANNOTATION, names.RESTART_ANNOTATION)


def load(path: str | os.PathLike[str]) -> Manifest:
    """The one MPIJob, MPISweep or trial in a YAML or JSON file."""
    try:
        found = documents.read(Path(path).read_bytes())
    except documents.DocumentError as error:
        raise InvalidJobError(f"{path}: {error}") from error
    if len(found) != 1 or found[0].get("kind") not in (names.KIND, names.SWEEP_KIND, None):
        kinds = ", ".join(str(each.get("kind")) for each in found) or "nothing"
        raise InvalidJobError(f"{path} should hold one {names.KIND}, but holds {kinds}")
    return found[0]


def checked(manifest: Manifest) -> Manifest:
    """A copy to send. Raises for the problems that the operator could report only afterwards."""
    if not isinstance(manifest, dict):
        raise InvalidJobError(
            f"expected a dict, not a {type(manifest).__name__}; read a file with mpiflow.load(path)"
        )
    api, kind = manifest.get("apiVersion"), manifest.get("kind")
    if kind == names.SWEEP_KIND:
        raise InvalidJobError("this is a sweep; use `mpiflow sweep submit`")
    if kind != names.KIND:
        raise InvalidJobError(f"only MPIJobs can be submitted; apply the {kind or 'object'} with kubectl")
    if api != names.API_VERSION:
        raise InvalidJobError(f"apiVersion is {api}; `mpiflow convert` rewrites it as {names.API_VERSION}")
    name = name_to_check(manifest)
    if problems := rules.check(name, manifest.get("spec"))[1]:
        raise InvalidJobError(f"MPIJob {name} is invalid: {'; '.join(problems)}")

    # A job that was read from the cluster can be submitted again, and starts afresh.
    fresh = _without(manifest["metadata"], ("resourceVersion", "uid", "managedFields"))
    if isinstance(annotations := fresh.get("annotations"), dict):
        fresh["annotations"] = _without(annotations, _PAST_ORDERS)
    return _without(manifest, ("status",)) | {"metadata": fresh}


def name_to_check(manifest: Manifest) -> str:
    if name := written.name_of(manifest):
        return name
    raise InvalidJobError("the manifest has no metadata.name")


async def create(
    kube: Kube, resource: Resource, namespace: str, manifest: Manifest, dry_run: bool
) -> Manifest:
    """The object as it was stored. The API server's warnings are logged."""
    query = {"fieldValidation": "Strict", "dryRun": "All" if dry_run else None}
    try:
        reply = await kube.request("POST", resource.path(namespace), manifest, query=query)
    except ApiError as error:
        if error.status == 409:
            name = written.name_of(manifest)
            raise AlreadyExistsError(f"{resource.kind} {namespace}/{name} exists already") from error
        if error.status in (400, 422):
            raise InvalidJobError(str(error)) from error
        raise
    for warning in reply.warnings:
        _log.warning("Warning: %s", warning)
    return reply.body


async def vet_rendered_pods(kube: Kube, manifest: Manifest) -> None:
    """Raise if a dry run finds a worker or the launcher invalid. Quota and rights are not judged."""
    job = written.WrittenJob(manifest, manifest).read(Options())
    pods = (each for each in render.objects(job) if each["kind"] == "Pod")
    for role, pod in {pod["metadata"]["labels"][names.ROLE_LABEL]: pod for pod in pods}.items():
        metadata = _without(pod["metadata"], ("name",)) | {"generateName": f"{job.name}-"}
        try:
            await kube.create(pod | {"metadata": metadata}, dryRun="All")
        except ApiError as error:
            if error.status in (400, 422):
                raise InvalidJobError(
                    f"{job.name} was not replaced, since its new {role} is invalid: {error}"
                ) from error
            if not error.is_refusal:
                raise


def _without(mapping: Manifest, keys: tuple[str, ...]) -> Manifest:
    return {key: value for key, value in mapping.items() if key not in keys}
