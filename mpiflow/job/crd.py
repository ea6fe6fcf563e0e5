"""The CustomResourceDefinitions, generated from the models."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from mpiflow.job import names, rules
from mpiflow.job.model import Manifest
from mpiflow.job.spec import MPIJobSpec
from mpiflow.job.status import State, Status
from mpiflow.job.tuning.spec import SweepSpec
from mpiflow.job.tuning.status import SweepStatus

INSTALL_CRDS = "mpiflow crd | kubectl apply --server-side --force-conflicts -f -"

_LAST_WORKER_INDEX = (
    "('Worker' in self.spec.mpiReplicaSpecs && has(self.spec.mpiReplicaSpecs['Worker'].replicas)"
    " && self.spec.mpiReplicaSpecs['Worker'].replicas > 0"
    " ? self.spec.mpiReplicaSpecs['Worker'].replicas - 1 : 0)"
)
_WORKERS = "{0}.mpiReplicaSpecs[?'Worker'].?replicas.orValue(0)"
_UNCHANGED = "has(self.{0}) ? has(oldSelf.{0}) && self.{0} == oldSelf.{0} : !has(oldSelf.{0})"
_ANY_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_HAS_CONTAINERS = "size(self['{}'].?template.?spec.?containers.orValue([])) > 0"
_IS_OURS = f"({{0}}.?runPolicy.?managedBy.orValue('{names.MANAGER}') == '{names.MANAGER}')"

# All that mpi-operator's Go types hold of a spec, by parent. Every other field is ours.
_UPSTREAM_FIELDS = {
    "spec": "launcherCreationPolicy mpiImplementation mpiReplicaSpecs runLauncherAsWorker runPolicy "
    "slotsPerWorker sshAuthMountPath",
    "spec.runPolicy": "activeDeadlineSeconds backoffLimit cleanPodPolicy managedBy schedulingPolicy suspend "
    "ttlSecondsAfterFinished",
    "spec.runPolicy.schedulingPolicy": "minAvailable minResources priorityClass queue scheduleTimeoutSeconds",
}
_INERT_FIELD = "spec.mainContainer"


def definitions() -> list[Manifest]:
    return [_mpijob(), _mpisweep()]


def _mpijob() -> Manifest:
    spec = structural_schema(MPIJobSpec, store_defaults=True)
    spec["required"] = ["mpiReplicaSpecs"]
    spec["x-kubernetes-validations"] = [
        _rule(
            f"{_IS_OURS.format('self')} == {_IS_OURS.format('oldSelf')}",
            "runPolicy.managedBy cannot be changed",
        ),
        _rule(
            f"!has(self.trial) || {_WORKERS.format('self')} == {_WORKERS.format('oldSelf')}"
            f" || (self.trial.adaptive && {_WORKERS.format('self')} > 0)",
            "a trial keeps its size unless it is adaptive, and then keeps a worker",
        ),
    ]
    roles = spec["properties"]["mpiReplicaSpecs"]
    # Just enough of a template's schema for the rules to see its containers.
    containers = {"type": "array", "items": _ANY_OBJECT}
    roles["additionalProperties"]["properties"]["template"]["properties"] = {
        "spec": {**_ANY_OBJECT, "properties": {"containers": containers}}
    }
    roles["x-kubernetes-validations"] = [
        _ratchet("'Launcher' in self", "a Launcher is required"),
        _ratchet("self[?'Launcher'].?replicas.orValue(1) == 1", "Launcher.replicas must be 1"),
        _ratchet(
            "self[?'Launcher'].?restartPolicy.orValue('') != 'Always'",
            "Launcher.restartPolicy must be OnFailure, Never or ExitCode",
        ),
        _ratchet(
            f"!('Launcher' in self) || {_HAS_CONTAINERS.format('Launcher')}",
            "Launcher.template.spec.containers must have a container",
        ),
        _ratchet(
            f"self[?'Worker'].?replicas.orValue(0) == 0 || {_HAS_CONTAINERS.format('Worker')}",
            "Worker.template.spec.containers must have a container",
        ),
    ]
    longest_name = rules.MAX_HOST_NAME - len("-worker-")
    on_creation = [
        _creation_rule(
            f"self.metadata.name.matches('{rules.NAME_PATTERN}')",
            "metadata.name must start with a letter and hold only lower-case letters, digits and '-'",
        ),
        _creation_rule(
            f"size(self.metadata.name) + size(string({_LAST_WORKER_INDEX})) <= {longest_name}",
            f"metadata.name is too long: <name>-worker-<index> must fit {rules.MAX_HOST_NAME} characters",
        ),
    ]
    same_host_names = _rule(
        f"oldSelf.?status.?state.orValue('') != '{State.RUNNING}'"
        f" || ({_UNCHANGED.format('spec.serviceName')})",
        "spec.serviceName cannot be changed under a running launcher; suspend the job first",
    )
    schema = {
        "type": "object",
        "description": "An MPI job: a launcher that runs mpirun, and the workers that it reaches by ssh.",
        "required": ["spec"],
        "properties": {"spec": spec, "status": structural_schema(Status)},
        "x-kubernetes-validations": [*on_creation, same_host_names, _keeps_our_fields(spec)],
    }
    scale = {
        "specReplicasPath": ".spec.mpiReplicaSpecs.Worker.replicas",
        "statusReplicasPath": ".status.workers",
        "labelSelectorPath": ".status.selector",
    }
    version = {
        "name": names.VERSION,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}, "scale": scale},
        "additionalPrinterColumns": [
            {"name": "State", "type": "string", "jsonPath": ".status.state"},
            {"name": "Ready", "type": "string", "jsonPath": ".status.readyWorkers"},
            {"name": "Attempts", "type": "integer", "jsonPath": ".status.attempt"},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
            {"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1},
        ],
    }
    return definition(names.GROUP, names.KIND, names.PLURAL, version)


def our_fields(schema: Manifest, path: str = "spec") -> Iterator[str]:
    """The paths of the fields that a client built on mpi-operator's types drops."""
    for name, child in schema["properties"].items():
        if name not in _UPSTREAM_FIELDS[path].split():
            yield f"{path}.{name}"
        elif f"{path}.{name}" in _UPSTREAM_FIELDS:
            yield from our_fields(child, f"{path}.{name}")


def _keeps_our_fields(spec: Manifest) -> Manifest:
    """A typed client drops all of them at once, so an update that keeps any one is deliberate."""

    def has_any(root: str, fields: list[str]) -> str:
        return " || ".join(f"{root}.?{field.replace('.', '.?')}.hasValue()" for field in fields)

    fields = list(our_fields(spec))
    had_any = has_any("oldSelf", [field for field in fields if field != _INERT_FIELD])
    # Such clients also tidy up after a job, and run the ones that we leave alone.
    ended = "oldSelf.?status.?completionTime.hasValue()"
    return _rule(
        f"{has_any('self', fields)} || !({had_any}) || {ended} || !{_IS_OURS.format('self.spec')}",
        "this update drops all of the job's mpiflow fields, such as spec.checkpoint, as a client built on "
        "mpi-operator's types does; send a patch instead. To remove the last of them on purpose, set "
        f"{_INERT_FIELD}, which has no effect, to any text in the same update",
    )


def _mpisweep() -> Manifest:
    spec = structural_schema(SweepSpec)
    fixed = ("searchSpace", "objective.metric", "objective.direction", "algorithm", "seed")
    spec["x-kubernetes-validations"] = [
        _rule(_UNCHANGED.format(field), f"{field} cannot be changed; submit a new sweep") for field in fixed
    ]
    spec["properties"]["searchSpace"]["additionalProperties"]["x-kubernetes-validations"] = [
        _rule("self.type == 'choice' || (has(self.min) && has(self.max))", "min and max are required"),
        _rule("!has(self.min) || !has(self.max) || self.min <= self.max", "min is more than max"),
    ]
    schema = {
        "type": "object",
        "description": "A search for the best parameters, in which each trial is an MPIJob.",
        "required": ["spec"],
        "properties": {"spec": spec, "status": structural_schema(SweepStatus)},
    }
    version = {
        "name": names.SWEEP_VERSION,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": "State", "type": "string", "jsonPath": ".status.state"},
            {"name": "Trials", "type": "string", "jsonPath": ".status.progress"},
            {"name": "Best", "type": "number", "jsonPath": ".status.best.value"},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
            {"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1},
        ],
    }
    return definition(names.SWEEP_GROUP, names.SWEEP_KIND, names.SWEEP_PLURAL, version)


def definition(group: str, kind: str, plural: str, version: Manifest) -> Manifest:
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "listKind": f"{kind}List", "plural": plural, "singular": kind.lower()},
            "versions": [{**version, "served": True, "storage": True}],
        },
    }


def _rule(rule: str, message: str) -> Manifest:
    return {"rule": rule, "message": message}


def _creation_rule(rule: str, message: str) -> Manifest:
    """A job that was stored before the rule must stay writable, or its status could not say why."""
    return {**_rule(f"oldSelf.hasValue() || {rule}", message), "optionalOldSelf": True}


def _ratchet(rule: str, message: str) -> Manifest:
    """Holds for edits too, unless the stored job broke it already. Writing a status checks the spec."""
    held_before = rule.replace("self", "oldSelf.value()")
    return {**_rule(f"{rule} || oldSelf.hasValue() && !({held_before})", message), "optionalOldSelf": True}


def structural_schema(model: type[BaseModel], *, store_defaults: bool = False) -> Manifest:
    """A model's JSON schema as Kubernetes wants it: no references, no null types, no titles."""
    root = model.model_json_schema()
    shared = root.pop("$defs", {})

    def convert(node: Manifest) -> Manifest:
        node = dict(node)
        if "anyOf" in node:
            (only,) = (option for option in node.pop("anyOf") if option.get("type") != "null")
            node = only | node
        if "$ref" in node:
            node = shared[node.pop("$ref").rpartition("/")[2]] | node
        node.pop("title", None)
        default: Any = node.pop("default", None)
        if store_defaults and isinstance(default, str | int):
            node["default"] = default
        if "properties" in node:
            node["properties"] = {name: convert(child) for name, child in node["properties"].items()}
        for key in ("items", "additionalProperties"):
            if isinstance(child := node.pop(key, None), dict):
                node[key] = convert(child)
        return node

    return convert(root)
