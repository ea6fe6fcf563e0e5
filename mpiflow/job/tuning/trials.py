"""Turns a trial's template and parameters into one MPIJob."""

import copy
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from mpiflow.job import names, rules
from mpiflow.job.model import Manifest, Model, digest
from mpiflow.job.spec import DnsLabel, MPIJobSpec
from mpiflow.job.tuning import parameters, scripts
from mpiflow.job.tuning.spec import TrialTemplate

Parsed = TypeVar("Parsed", bound=Model)

_MPIRUN = {
    # ssh drops the image's environment. Hydra passes the launcher's on by itself.
    "OpenMPI": ["sh", "-c", f"exec mpirun -x PATH ${{LD_LIBRARY_PATH:+-x LD_LIBRARY_PATH}} {scripts.RUN}"],
    "Intel": ["mpirun", scripts.RUN],
    "MPICH": ["mpirun", scripts.RUN],
}
_OPEN_MPI_VARIABLES = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # Trials that share a node would all be bound to its first core.
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}


class InvalidError(ValueError):
    def __init__(self, *problems: str) -> None:
        super().__init__("; ".join(problems))


class _TrialFile(TrialTemplate):
    name: DnsLabel


class _Metadata(Model):
    name: str | None = None
    namespace: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _WholeJob(Model):
    api_version: Literal["kubeflow.org/v2beta1"] = "kubeflow.org/v2beta1"
    kind: Literal["MPIJob"] = "MPIJob"
    metadata: _Metadata = _Metadata()
    spec: MPIJobSpec


def parse(model: type[Parsed], raw: object, root: str) -> Parsed:
    """Refuses unknown fields, at any depth."""
    try:
        return model.model_validate(raw, by_name=False, extra="forbid")
    except ValidationError as error:
        problems = rules.describe(error, root)
        raise InvalidError(*(problem.lstrip(": ") for problem in problems)) from None


def from_file(document: Manifest, trial_id: str, values: Mapping[str, object]) -> Manifest:
    """A trial's file, or a whole MPIJob that stands for one."""
    file = parse(_TrialFile, _as_file(document), "")
    check(file, "")
    job = job_for(file, file.name, trial_id, values)
    if namespace := (file.template or {}).get("metadata", {}).get("namespace"):
        job["metadata"]["namespace"] = namespace
    return job


def with_metrics(document: Manifest, metrics: Sequence[str]) -> Manifest:
    """A trial's file that names these metrics in place of its own."""
    return _as_file(document) | {"metrics": list(metrics)}


def _as_file(document: Manifest) -> Manifest:
    if "kind" not in document:
        return document
    name = _checked_job(document, "").metadata.name
    return {"name": name, "template": document} if name else {"template": document}


def check(template: TrialTemplate, root: str) -> None:
    if template.template is not None:
        _checked_job(template.template, f"{root}.template")
        main = _launcher(template.template["spec"])
        own = [*(main.get("command") or ()), *(main.get("args") or ())]
        if template.command and own and scripts.RUN not in str(own):
            problem = f"{root}.command: the template's launcher has a command that does not run {scripts.RUN}"
            raise InvalidError(problem.lstrip("."))


def _checked_job(manifest: Manifest, root: str) -> _WholeJob:
    job = parse(_WholeJob, manifest, root)
    if problems := rules.check("any", job.spec.to_manifest())[1]:
        raise InvalidError(*(f"{root}.{problem}".lstrip(".") for problem in problems))
    return job


def job_for(
    template: TrialTemplate,
    experiment: str,
    trial_id: str,
    values: Mapping[str, object],
    **extras: str | None,
) -> Manifest:
    """`template` must have passed `check`. `extras` are further fields of `spec.trial`."""
    given = copy.deepcopy(template.template) or {"spec": _plain_spec(template)}
    metadata, spec = given.get("metadata", {}), given["spec"]
    main = _launcher(spec)
    if template.command and not (main.get("command") or main.get("args")):
        _add_mpirun(main, spec.get("mpiImplementation", "OpenMPI"))
    claim_is_optional = template.checkpoint is None and spec.get("checkpoint") is None
    if template.checkpoint and not template.checkpoint.enabled:
        spec.pop("checkpoint", None)
    elif template.checkpoint or claim_is_optional:
        spec["checkpoint"] = template.checkpoint.to_manifest() if template.checkpoint else {}
    if "cleanPodPolicy" not in spec:  # An ended trial's workers would hold the room that the next one needs.
        spec["runPolicy"] = {"cleanPodPolicy": "Running"} | spec.get("runPolicy", {})

    command = shlex.join(template.command) if isinstance(template.command, list) else template.command
    settings = {"command": command, "codeDir": template.code_dir, "adaptive": template.adaptive}
    settings |= {"metrics": template.metrics, **extras}
    trial: Manifest = (spec.get("trial") or {}) | {field: value for field, value in settings.items() if value}
    texts = trial.get("parameters", {}) | {name: parameters.as_text(value) for name, value in values.items()}
    spec["trial"] = trial | {"experiment": experiment, "id": trial_id, "parameters": texts}

    name = f"{experiment}-{trial_id}"
    if problems := rules.check(name, spec)[1]:
        raise InvalidError(*problems)
    labels = metadata.get("labels", {}) | {names.EXPERIMENT_LABEL: experiment, names.TRIAL_LABEL: trial_id}
    annotations = metadata.get("annotations", {}) | {names.SUBMITTED_ANNOTATION: digest(spec)}
    if claim_is_optional:  # Outside the digest, so that a repeated request joins a trial stored without it.
        spec["trial"]["optionalCheckpoint"] = True
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    return {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": metadata, "spec": spec}


def _launcher(spec: Manifest) -> Manifest:
    main: Manifest = spec["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"][0]
    return main


def _add_mpirun(main: Manifest, implementation: str) -> None:
    main["command"] = list(_MPIRUN[implementation])
    if implementation == "OpenMPI":
        ours = [{"name": name, "value": value} for name, value in _OPEN_MPI_VARIABLES.items()]
        own = main.get("env") or []
        main["env"] = [each for each in ours if each["name"] not in {other["name"] for other in own}] + own


def _plain_spec(template: TrialTemplate) -> Manifest:
    requests = {"cpu": str(template.cpu_num), "memory": str(template.memory_size)}
    worker: Manifest = {"resources": {"requests": requests}}
    if template.gpu_num:
        worker["resources"]["limits"] = {"nvidia.com/gpu": template.gpu_num}
    else:  # CUDA images expose all of a node's GPUs to a pod that asked for none.
        worker["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]
    launcher = {"resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}}
    return {
        "mpiImplementation": template.mpi_implementation,
        "slotsPerWorker": max(template.gpu_num, 1),
        "mpiReplicaSpecs": {
            "Launcher": {"replicas": 1, "template": _pod(template, launcher)},
            "Worker": {"replicas": template.workers, "template": _pod(template, worker)},
        },
    }


def _pod(template: TrialTemplate, container: Mapping[str, Any]) -> Manifest:
    main: Manifest = {"name": "main", "image": template.image, **container}
    spec: Manifest = {"containers": [main]}
    if template.image_pull_secrets:
        spec["imagePullSecrets"] = [secret.to_manifest() for secret in template.image_pull_secrets]
    if nfs := template.nfs:
        spec["volumes"] = [{"name": "nfs", "nfs": {"server": nfs.server, "path": nfs.path}}]
        main["volumeMounts"] = [{"name": "nfs", "mountPath": nfs.container_mount_path}]
    return {"spec": spec}
