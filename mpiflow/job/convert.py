"""Turns v1 and v1alpha2 MPIJobs into v2beta1, and says what does not carry over."""

import re
from collections.abc import Iterator

from mpiflow.job import names, rules, written
from mpiflow.job.model import Manifest
from mpiflow.job.options import Options
from mpiflow.job.written import Remark, WrittenJob, mapping

V1 = f"{names.GROUP}/v1"
OLD_VERSIONS = (V1, f"{names.GROUP}/v1alpha2")

_ROLES = "spec.mpiReplicaSpecs"
_RUN_POLICY_FIELDS = ("cleanPodPolicy", "backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished")
_SERVERS_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
_IDLING = re.compile(r"((/\S+/)?(ba)?sh -c )?((/\S+/)?sleep \w+|(/\S+/)?tail -f /dev/null);?\s*")
_KUBECTL_EXEC = re.compile(r"kubexec\.sh|/opt/kube\b")
_OLD_JOB_AS_TEXT = re.compile(r"""kubeflow\.org/v1(alpha2)?["',\s]+kind["':\s]+MPIJob""")


def upgrade(job: WrittenJob) -> list[Remark]:
    """Change the job in place, unless it is of another version."""
    manifest = job.manifest
    version = manifest.get("apiVersion")
    if version not in OLD_VERSIONS:
        return []
    # A fresh copy of the spec, since YAML anchors let the launcher and the workers share a template.
    spec = written.without_nulls(manifest.get("spec"))
    manifest |= {"apiVersion": names.API_VERSION, "spec": spec}
    manifest.pop("status", None)
    for field in _SERVERS_METADATA:
        mapping(manifest.get("metadata")).pop(field, None)
    if not isinstance(spec, dict):
        return []
    return [
        *_move_run_policy(spec),
        *_rename_distribution(spec),
        *_keep_retries(spec, version),
        *_put_main_container_first(spec),
        *_drop_unknown_fields(spec),
        *_keep_gpu_launcher_working(job, version),
        *_switch_to_ssh(manifest),
    ]


def jobs_in_text(document: Manifest) -> Iterator[Remark]:
    """Argo workflows and Katib's ConfigMaps hold manifests as text, often with placeholders."""
    for path, text in written.texts(document):
        if _OLD_JOB_AS_TEXT.search(text) and not path.startswith("metadata."):
            yield Remark(f"{path}: holds an old MPIJob as text, which is left as it is; convert it by itself")


def _move_run_policy(spec: Manifest) -> Iterator[Remark]:
    policy = spec.get("runPolicy", {})
    if not isinstance(policy, dict):
        return
    for field in _RUN_POLICY_FIELDS:
        if field in spec and policy.setdefault(field, value := spec.pop(field)) != value:
            yield Remark(f"spec.{field}: dropped, since runPolicy.{field} differs and wins")
    if policy.get("managedBy") == f"{names.GROUP}/training-operator":
        policy["managedBy"] = names.MANAGER
    if policy:
        spec["runPolicy"] = policy


def _rename_distribution(spec: Manifest) -> Iterator[Remark]:
    if (distribution := spec.pop("mpiDistribution", None)) is None:
        return
    implementation = "Intel" if distribution == "IntelMPI" else distribution
    if spec.setdefault("mpiImplementation", implementation) != implementation:
        yield Remark("spec.mpiDistribution: dropped, since mpiImplementation differs and wins")


def _keep_retries(spec: Manifest, version: str) -> Iterator[Remark]:
    launcher, field = _role(spec, "Launcher"), f"{_ROLES}.Launcher.restartPolicy"
    if launcher.get("restartPolicy") == "Always":
        launcher["restartPolicy"] = "OnFailure"
        yield Remark(f"{field}: Always became OnFailure")
    elif version == V1:
        launcher.setdefault("restartPolicy", "Never")
    if version == V1 and launcher["restartPolicy"] == "OnFailure":
        yield Remark(f"{field}: restarts are now bounded by runPolicy.backoffLimit")


def _put_main_container_first(spec: Manifest) -> Iterator[Remark]:
    """mainContainer named the worker's container in which ranks were started."""
    if not (name := spec.pop("mainContainer", None)):
        return
    containers = _worker_containers(spec)
    containers.sort(key=lambda container: mapping(container).get("name") != name)
    if not containers or mapping(containers[0]).get("name") != name:
        yield Remark("spec.mainContainer: dropped, since the workers have no container of that name")


def _drop_unknown_fields(spec: Manifest) -> Iterator[Remark]:
    for *parents, field in rules.unknown_fields(spec):
        holder = spec
        for parent in parents:
            holder = holder[parent]
        del holder[field]
        yield Remark(f"{'.'.join(['spec', *parents, field])}: dropped, since v2beta1 has no such field")


def _keep_gpu_launcher_working(job: WrittenJob, version: str) -> Iterator[Remark]:
    spec = job.manifest["spec"]
    bare = {"metadata": {"name": job.name}, "spec": spec}
    if "runLauncherAsWorker" in spec or not WrittenJob(bare, bare).read(Options()).launcher_has_gpu:
        return
    if version == V1:
        spec["runLauncherAsWorker"] = True
        yield Remark("spec.runLauncherAsWorker: set, since under v1 a launcher with a GPU ran ranks")
    else:
        yield Remark("spec.runLauncherAsWorker: the launcher has a GPU; set this if it should run ranks")


def _switch_to_ssh(manifest: Manifest) -> Iterator[Remark]:
    for path, text in written.texts(manifest):
        if _KUBECTL_EXEC.search(text) and path.startswith("spec."):
            yield Remark(f"{path}: kubexec.sh and /opt/kube are gone; mpirun reaches the workers by ssh")
    for main in map(mapping, _worker_containers(manifest["spec"])[:1]):
        field = f"{_ROLES}.Worker.template.spec.containers[0]"
        command = " ".join(text for _, text in written.texts([main.get("command"), main.get("args")]))
        if _IDLING.fullmatch(command):
            main.pop("command", None)
            main.pop("args", None)
            yield Remark(f"{field}.command: dropped, since it only idled; the worker now runs sshd")
        elif command and "sshd" not in command:
            yield Remark(f"{field}.command: must now start sshd and keep running")
        yield Remark(f"{field}.image: needs sshd, and the launcher's image ssh, in place of kubectl exec")


def _role(spec: Manifest, role: str) -> Manifest:
    return mapping(mapping(spec.get("mpiReplicaSpecs")).get(role))


def _worker_containers(spec: Manifest) -> list[object]:
    containers = mapping(mapping(_role(spec, "Worker").get("template")).get("spec")).get("containers")
    return containers if isinstance(containers, list) else []
