"""One MPIJob, with its defaults worked out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from mpiflow.job import names, quantities, rules
from mpiflow.job.model import Manifest, digest
from mpiflow.job.options import Options
from mpiflow.job.spec import (
    DEFAULT_BACKOFF_LIMIT,
    ROOT_SSH_PATH,
    CleanPodPolicy,
    MPIJobSpec,
    ReplicaSpec,
    SchedulingPolicy,
)
from mpiflow.job.status import Status

_NO_PODS = ReplicaSpec()


@dataclass(frozen=True)
class MPIJob:
    namespace: str
    name: str
    uid: str
    version: str
    generation: int
    labels: dict[str, str]
    annotations: dict[str, str]
    deleting: bool
    spec: MPIJobSpec
    status: Status
    # While there are problems the templates cannot be trusted, and nothing is built from them.
    problems: list[str]
    options: Options
    sweep_uid: str | None = None  # Of the sweep that it is a trial of.

    @classmethod
    def read(cls, manifest: Manifest, options: Options) -> Self:
        metadata = manifest["metadata"]
        spec, problems = rules.check(metadata["name"], manifest.get("spec"))
        status, status_problems = rules.read_status(Status, manifest.get("status"))
        annotations = dict(metadata.get("annotations") or {})
        annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
        owners = metadata.get("ownerReferences") or ()
        return cls(
            namespace=metadata.get("namespace", "default"),
            name=metadata["name"],
            uid=metadata.get("uid", ""),
            version=metadata.get("resourceVersion", ""),
            generation=metadata.get("generation", 1),
            labels=metadata.get("labels") or {},
            annotations=annotations,
            deleting="deletionTimestamp" in metadata,
            spec=spec,
            status=status,
            problems=problems + status_problems,
            options=options,
            sweep_uid=next((each["uid"] for each in owners if each["kind"] == names.SWEEP_KIND), None),
        )

    @property
    def cancellation(self) -> str:
        """Why the job is to be cancelled, if it is."""
        text = self.annotations.get(names.CANCEL_ANNOTATION, "")
        return "" if text.lower() == "false" else text

    @property
    def is_ours(self) -> bool:
        return self.spec.run_policy.managed_by in (None, names.MANAGER)

    @property
    def launcher(self) -> ReplicaSpec:
        return self.spec.mpi_replica_specs.get("Launcher", _NO_PODS)

    @property
    def worker(self) -> ReplicaSpec:
        return self.spec.mpi_replica_specs.get("Worker", _NO_PODS)

    @property
    def worker_count(self) -> int:
        return self.worker.replicas or 0

    @cached_property
    def pod_specs(self) -> list[Manifest]:
        """The pod specs in use, the launcher's first."""
        roles = [self.launcher, self.worker] if self.worker_count else [self.launcher]
        return [] if self.problems else [role.template["spec"] for role in roles]

    @cached_property
    def template_digests(self) -> dict[str, str]:
        shared = [self.service_name, self.ssh_path, self.spec.mpi_implementation, self.gang_scheduler]
        if self.spec.checkpoint:
            shared.append(self.spec.checkpoint.mount_path)
            if self.spec.checkpoint.workers_only:
                shared.append("workersOnly")
        if trial := self.spec.trial:  # Its pods are told how many they are.
            shared.append(digest([trial.to_manifest(), self.worker_count]))
            if self.own_ssh_options:
                shared.append(self.own_ssh_options)
        return {
            names.LAUNCHER: digest([self.launcher.template, shared]),
            names.WORKER: digest([self.worker.template, shared]),
        }

    @property
    def own_ssh_options(self) -> str:
        """What the launcher's template tells mpirun to pass to ssh, such as a port."""
        env = self.pod_specs[0]["containers"][0].get("env") if self.pod_specs else None
        values = {variable["name"]: variable.get("value") for variable in env or ()}
        given = (values.get(name) for name in names.SSH_VARIABLES[self.spec.mpi_implementation])
        return " ".join(dict.fromkeys(str(options) for options in given if options))

    @property
    def service_name(self) -> str:
        return self.spec.service_name or self.name

    @property
    def ssh_path(self) -> str:
        return self.spec.ssh_auth_mount_path.rstrip("/") or ROOT_SSH_PATH

    @property
    def clean_pod_policy(self) -> CleanPodPolicy | None:
        chosen = self.spec.run_policy.clean_pod_policy or self.spec.clean_pod_policy
        return chosen or self.options.clean_pod_policy

    @property
    def backoff_limit(self) -> int:
        if self.spec.run_policy.backoff_limit is not None:
            return self.spec.run_policy.backoff_limit
        return 0 if self.launcher.restart_policy == "Never" else DEFAULT_BACKOFF_LIMIT

    @property
    def scheduling(self) -> SchedulingPolicy:
        return self.spec.run_policy.scheduling_policy

    @property
    def gang_scheduler(self) -> str:
        chosen = self.scheduling.scheduler or self.options.gang_scheduling
        return "" if chosen == "none" else chosen

    @property
    def kueue_queue(self) -> str:
        return self.labels.get(names.KUEUE_LABEL, "")

    @property
    def queue(self) -> str:
        volcano_queue = self.annotations.get("scheduling.volcano.sh/queue-name", "")
        return self.scheduling.queue or volcano_queue

    @cached_property
    def launcher_has_gpu(self) -> bool:
        containers = [container for spec in self.pod_specs[:1] for container in spec["containers"]]
        limits = [(container.get("resources") or {}).get("limits") or {} for container in containers]
        return any(
            ("gpu" in name or "nvidia.com/mig" in name) and amount > 0
            for limit in limits
            for name, amount in quantities.parse_all(limit).items()
        )

    @property
    def launcher_is_worker(self) -> bool:
        if self.spec.run_launcher_as_worker is not None:
            return self.spec.run_launcher_as_worker
        in_2021_style = self.spec.clean_pod_policy is not None or self.options.gpu_launcher_runs_ranks
        return in_2021_style and self.launcher_has_gpu

    @property
    def launcher_needs_its_name(self) -> bool:
        """Whether mpirun fails unless the launcher's own name resolves. Hydra's workers call back."""
        return self.launcher_is_worker or self.spec.mpi_implementation != "OpenMPI"

    @property
    def pod_selector(self) -> dict[str, str]:
        return {names.OPERATOR_LABEL: names.OPERATOR, names.JOB_LABEL: self.name}

    @property
    def own_labels(self) -> dict[str, str]:
        """What the operator's caches select on."""
        return {**self.pod_selector, names.JOB_UID_LABEL: self.uid}

    @property
    def reference(self) -> Manifest:
        return {"apiVersion": names.API_VERSION, "kind": names.KIND, "name": self.name, "uid": self.uid}

    def child_metadata(self, name: str) -> Manifest:
        return {
            "name": name,
            "namespace": self.namespace,
            "labels": {"app": self.name, **self.own_labels},
            "ownerReferences": [{**self.reference, "controller": True, "blockOwnerDeletion": True}],
        }
