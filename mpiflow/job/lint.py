"""Checks a written job with no cluster: the operator's rules, and mistakes that it would let pass."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field, ValidationError

from mpiflow.job import convert, events, hosts, names, rules, written
from mpiflow.job.model import Manifest, Model
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.tuning import sweep, trials
from mpiflow.job.written import Remark, WrittenJob

_ROLES = "spec.mpiReplicaSpecs"
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_PASSED_METADATA = ("labels", "annotations")


class _Metadata(Model):
    name: str = ""
    namespace: Annotated[str, Field(pattern=f"^{rules.LABEL_PATTERN}$", max_length=63)] = "default"
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Envelope(Model):
    metadata: _Metadata = _Metadata()


def errors(job: WrittenJob) -> list[Remark]:
    """Why the API server or the operator would refuse it."""
    manifest = written.without_nulls(job.manifest)
    version = manifest.get("apiVersion")
    if version != names.API_VERSION:
        advice = "; `mpiflow convert` can change it" if version in convert.OLD_VERSIONS else ""
        return [Remark(f"apiVersion: only {names.API_VERSION} is served{advice}", error=True)]
    unknown = [field for field in manifest if field not in _TOP_FIELDS]
    unknown += (".".join(["spec", *path]) for path in rules.unknown_fields(manifest.get("spec")))
    problems = [f"{field}: unknown field" for field in unknown]
    try:
        _Envelope.model_validate(manifest)
    except ValidationError as error:
        problems += rules.describe(error, "")
    problems += rules.check(job.name, manifest.get("spec"))[1]
    return [Remark(problem, error=True) for problem in problems]


def check(job: WrittenJob, neighbours: Sequence[Manifest]) -> list[Remark]:
    """`neighbours` are the file's objects, whose scripts and host lists may name the job's hosts."""
    if found := errors(job):
        return found
    read = job.read(Options())
    return [*_host_names(read, job, neighbours), *_discovery(read), *_roles(read), *_operator_remarks(read)]


def check_sweep(document: Manifest) -> list[Remark]:
    try:
        sweep.check(written.name_of(document), written.without_nulls(document.get("spec")))
    except trials.InvalidError as error:
        return [Remark(str(error), error=True)]
    return []


def _host_names(job: MPIJob, source: WrittenJob, neighbours: Sequence[Manifest]) -> Iterator[Remark]:
    old_service = f"{job.name}-worker"
    if job.service_name == old_service:
        return
    # As a pod's subdomain, whatever stands for the pod, or as the Service's own name.
    pattern = re.compile(rf"\.{old_service}(?![-\w])|(?<![-\w.]){old_service}\.[^\s.]+\.svc")
    message = (
        f"has a 2021 host name, under .{old_service}, which does not resolve; "
        f"use .{job.service_name}, or set spec.serviceName: {old_service}"
    )
    places = [("", source.manifest)]
    places += [(f"{written.title(each)}, ", each) for each in neighbours if each is not source.document]
    for prefix, manifest in places:
        for path, text in written.texts(manifest):
            if pattern.search(text) and not path.startswith("metadata."):
                yield Remark(f"{prefix}{path}: {message}")


def _discovery(job: MPIJob) -> Iterator[Remark]:
    words = " ".join(text for _, text in written.texts(job.launcher.template))
    if "horovodrun" in words and hosts.DISCOVERY_SCRIPT in words and "--slots" not in words:
        message = (
            f"{hosts.DISCOVERY_SCRIPT} no longer prints slot counts; "
            f"give horovodrun --slots-per-host {job.spec.slots_per_worker}"
        )
        yield Remark(f"{_ROLES}.Launcher: {message}")


def _roles(job: MPIJob) -> Iterator[Remark]:
    for role, replica in job.spec.mpi_replica_specs.items():
        if role not in ("Launcher", "Worker"):
            yield Remark(f"{_ROLES}.{role}: makes no pods; the roles are Launcher and Worker")
            continue
        if role == "Worker" and replica.replicas is None:
            yield Remark(f"{_ROLES}.Worker.replicas: is not set, so there are no workers")
        metadata = written.mapping(replica.template.get("metadata"))
        stray = [field for field in replica.template if field not in ("metadata", "spec")]
        stray += [f"metadata.{field}" for field in metadata if field not in _PASSED_METADATA]
        for field in stray:
            message = "is ignored; pods get only metadata.labels, metadata.annotations and spec"
            yield Remark(f"{_ROLES}.{role}.template.{field}: {message}")


def _operator_remarks(job: MPIJob) -> Iterator[Remark]:
    if not job.is_ours:
        yield Remark(f"spec.runPolicy.managedBy: is not {names.MANAGER}, so mpiflow leaves the job alone")
    for event in events.remarks_on_spec(job):
        yield Remark(f"{_ROLES}.Launcher: {event.message}")
