"""Finds misspelt fields in pod templates, which the CRD's schema lets through."""

from collections.abc import Iterator

from kubernetes.client import V1Container, V1PodSpec

from mpiflow.job import written
from mpiflow.job.written import Remark, WrittenJob


def unknown(job: WrittenJob) -> Iterator[Remark]:
    """Only warnings, since a cluster may be newer than the `kubernetes` package."""
    roles = written.mapping(written.mapping(job.manifest.get("spec")).get("mpiReplicaSpecs"))
    for role, replica in roles.items():
        spec = written.mapping(written.mapping(written.mapping(replica).get("template")).get("spec"))
        places = [("", spec, V1PodSpec)]
        for kind in ("initContainers", "containers"):
            if isinstance(containers := spec.get(kind), list):
                places += [
                    (f"{kind}[{n}].", written.mapping(each), V1Container) for n, each in enumerate(containers)
                ]
        for path, fields, model in places:
            for field in fields:
                if field not in model.attribute_map.values():
                    yield Remark(f"spec.mpiReplicaSpecs.{role}.template.spec.{path}{field}: unknown field")
