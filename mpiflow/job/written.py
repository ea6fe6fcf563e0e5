"""MPIJobs as they stand in files: at the top, or inside another object such as a Katib Experiment."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mpiflow.job import names
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options

NO_UID = "00000000-0000-0000-0000-000000000000"

# The API server keeps this much of a generateName, and adds five characters.
_LONGEST_PREFIX = 58


@dataclass(frozen=True)
class Remark:
    message: str  # Starts with the field at fault.
    error: bool = False

    def __str__(self) -> str:
        return f"{'error' if self.error else 'warning'}: {self.message}"


@dataclass(frozen=True)
class WrittenJob:
    manifest: Manifest
    document: Manifest

    @property
    def name(self) -> str:
        """A nested job is named by whoever creates it, so any name may stand in."""
        nested = self.manifest is not self.document
        return name_of(self.manifest) or ("nested" if nested else "")

    @property
    def title(self) -> str:
        own = title(self.document)
        return own if self.manifest is self.document else f"the {names.KIND} in {own}"

    def read(self, options: Options, namespace: str = "default") -> MPIJob:
        """As the operator would get it from the API server. The metadata must be sound."""
        manifest = without_nulls(self.manifest)
        metadata = {"namespace": namespace, **manifest.get("metadata", {}), "name": self.name, "uid": NO_UID}
        return MPIJob.read({"metadata": metadata, "spec": manifest.get("spec")}, options)


def jobs(document: Manifest) -> Iterator[WrittenJob]:
    for _, value in walk(document):
        # A mere reference to a job, such as an owner's, has no spec.
        if mapping(value).get("kind") == names.KIND and (value is document or "spec" in value):
            yield WrittenJob(value, document)


def title(document: Manifest) -> str:
    return f"{document.get('kind', 'object')} {name_of(document) or '(unnamed)'}"


def name_of(manifest: Manifest) -> str:
    metadata = mapping(manifest.get("metadata"))
    prefix = metadata.get("generateName")
    return str(metadata.get("name") or (f"{str(prefix)[:_LONGEST_PREFIX]}xxxxx" if prefix else ""))


def walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every value at every depth, with its field path."""
    yield path, value
    if isinstance(value, dict):
        for key, child in value.items():
            yield from walk(child, f"{path}.{key}".removeprefix("."))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from walk(child, f"{path}[{index}]")


def texts(value: object) -> Iterator[tuple[str, str]]:
    return ((path, each) for path, each in walk(value) if isinstance(each, str))


def mapping(value: object) -> Manifest:
    """For input that nothing has checked yet."""
    return value if isinstance(value, dict) else {}


def without_nulls(value: Any) -> Any:
    """A copy without the empty fields that the API server would drop."""
    if isinstance(value, dict):
        return {key: without_nulls(child) for key, child in value.items() if child is not None}
    return [without_nulls(child) for child in value] if isinstance(value, list) else value
