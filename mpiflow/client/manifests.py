"""Manifests on their way to the cluster."""

import os
from pathlib import Path

from mpiflow.client.errors import InvalidJobError
from mpiflow.job import documents, names, rules
from mpiflow.job.model import Manifest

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
    api, kind, metadata = manifest.get("apiVersion"), manifest.get("kind"), manifest.get("metadata")
    if kind == names.SWEEP_KIND:
        raise InvalidJobError("this is a sweep; use `mpiflow sweep submit`")
    if kind != names.KIND:
        raise InvalidJobError(f"only MPIJobs can be submitted; apply the {kind or 'object'} with kubectl")
    if api != names.API_VERSION:
        raise InvalidJobError(f"apiVersion is {api}; `mpiflow convert` rewrites it as {names.API_VERSION}")
    if not isinstance(metadata, dict) or not (metadata.get("name") or metadata.get("generateName")):
        raise InvalidJobError("the manifest has no metadata.name")
    name = str(metadata.get("name") or f"{metadata['generateName']}xxxxx")
    if problems := rules.check(name, manifest.get("spec"))[1]:
        raise InvalidJobError(f"MPIJob {name} is invalid: {'; '.join(problems)}")

    # A job that was read from the cluster can be submitted again, and starts afresh.
    fresh = _without(metadata, ("resourceVersion", "uid", "managedFields"))
    if isinstance(annotations := fresh.get("annotations"), dict):
        fresh["annotations"] = _without(annotations, _PAST_ORDERS)
    return _without(manifest, ("status",)) | {"metadata": fresh}


def _without(mapping: Manifest, keys: tuple[str, ...]) -> Manifest:
    return {key: value for key, value in mapping.items() if key not in keys}
