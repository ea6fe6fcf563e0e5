"""The MPIJob's spec, as users write it. The CRD is generated from these models."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, WithJsonSchema

from mpiflow.job import quantities
from mpiflow.job.model import Manifest, Model
from mpiflow.job.tuning import parameters

MAX_WORKERS = 10_000
MAX_METRICS = 32
DEFAULT_BACKOFF_LIMIT = 6
DEFAULT_DISRUPTION_LIMIT = 20
ROOT_SSH_PATH = "/root/.ssh"

CleanPodPolicy = Literal["None", "Running", "All"]
LauncherCreationPolicy = Literal["AtStartup", "WaitForWorkersReady"]

Count = Annotated[int, Field(ge=0, le=2**31 - 1, strict=True)]
Timeout = Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)]
DnsLabel = Annotated[str, Field(pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$", max_length=63)]
Quantity = Annotated[
    Any,
    AfterValidator(quantities.checked),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": quantities.PATTERN}),
]
LabelValue = Annotated[str, Field(pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$", max_length=63)]
MetricName = Annotated[str, Field(pattern=r"^[A-Za-z_][-A-Za-z0-9_./@]*$", max_length=63)]
MetricNames = Annotated[list[MetricName], Field(max_length=MAX_METRICS)]
Parameters = Annotated[dict[str, str], AfterValidator(parameters.check)]
AbsolutePath = Annotated[str, Field(pattern=r"^/")]
Untouched = Annotated[
    Manifest, WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]


class SchedulingPolicy(Model):
    scheduler: str | None = Field(
        None,
        description="The gang scheduler: volcano, yunikorn, kai-scheduler, none, or the name that "
        "scheduler-plugins runs under. Defaults to the operator's --gang-scheduling.",
    )
    min_available: Count | None = Field(
        None, description="How many pods must be placed together. Defaults to all of them."
    )
    queue: str | None = Field(None, description="The Volcano, YuniKorn or KAI queue.")
    min_resources: dict[str, Quantity] | None = Field(
        None, description="What the whole gang needs. Defaults to the sum of its pods' requests."
    )
    priority_class: str | None = Field(None, description="The gang's PriorityClass.")
    schedule_timeout_seconds: Count | None = Field(
        None, description="How long the scheduler may hold room for part of the gang."
    )


class RunPolicy(Model):
    clean_pod_policy: CleanPodPolicy | None = Field(
        None,
        description="Which workers are deleted when the job ends. "
        "Unset, they stay, except after a deadline and in a Kueue or Volcano queue.",
    )
    backoff_limit: Count | None = Field(
        None,
        description="How many of the job's own failures are retried; disruptions are free. "
        f"Defaults to {DEFAULT_BACKOFF_LIMIT}, or 0 if the launcher's restartPolicy is Never.",
    )
    disruption_limit: Count | None = Field(
        None,
        description="How many short attempts in a row may be disrupted before the job fails. "
        f"Defaults to {DEFAULT_DISRUPTION_LIMIT}.",
    )
    restart_on_worker_loss: bool | None = Field(
        None,
        description="Whether to stop the launcher as soon as a worker is lost. Unset, plain mpirun is "
        "stopped, an elastic launcher is left alone, and a script is left alone while it logs.",
    )
    active_deadline_seconds: Annotated[int, Field(ge=0, strict=True)] | None = Field(
        None, description="Fail the job this long after startTime, which a resume resets."
    )
    startup_timeout_seconds: Timeout | None = Field(
        None, description="Free the pods of an attempt that is not running by then, and try again later."
    )
    stall_timeout_seconds: Timeout | None = Field(
        None, description="Fail an attempt whose launcher has logged nothing for this long."
    )
    ttl_seconds_after_finished: Count | None = Field(
        None, description="Remove what the job made this long after it ends."
    )
    suspend: bool = Field(False, description="Stop the job's pods until this is false again.")
    managed_by: str | None = Field(
        None, description="The job is left alone unless this is unset or kubeflow.org/mpi-operator."
    )
    scheduling_policy: SchedulingPolicy = Field(SchedulingPolicy(), description="Gang scheduling.")


class ReplicaSpec(Model):
    replicas: Annotated[int, Field(ge=0, le=MAX_WORKERS, strict=True)] | None = Field(
        None, description="How many pods: 1 launcher, and by default no workers."
    )
    restart_policy: Literal["OnFailure", "Never", "ExitCode", "Always"] | None = Field(
        None,
        description="For the launcher, which failures are retried (default OnFailure). "
        "For workers, whether the kubelet restarts them in place (default Never).",
    )
    template: Untouched = Field({}, description="A pod template. Its first container is the main one.")


class Storage(Model):
    storage_class: str | None = Field(None, description="Defaults to the cluster's default class.")
    storage_size: Annotated[Quantity, AfterValidator(quantities.positive)] = Field(
        "1Gi", description="The size to ask for."
    )
    access_mode: Literal["ReadWriteMany", "ReadWriteOnce"] = Field(
        "ReadWriteMany", description="ReadWriteOnce serves only pods that are on one node."
    )


class Checkpoint(Storage):
    mount_path: AbsolutePath = Field("/mpiflow/checkpoint", description="Where every pod mounts it.")
    workers_only: bool | None = Field(None, description="Keep it out of a launcher that runs no ranks.")


class Trial(Model):
    experiment: LabelValue = Field(description="The experiment's id.")
    id: LabelValue = Field(description="The trial's id within its experiment.")
    parameters: Parameters = Field({}, description="run.sh exports each as MPIFLOW_PARAM_<NAME>.")
    command: str | None = Field(None, description="The shell text that run.sh runs if given no program.")
    code_dir: str | None = Field(None, description="The folder that the ranks start in.")
    adaptive: bool = Field(False, description="It may be resized, and then restarts from its checkpoint.")
    metrics: MetricNames = Field([], description="The metrics to keep. No others are taken from the log.")
    objective: str | None = Field(None, description="The metric that a sweep ranks by. It is kept too.")
    optional_checkpoint: bool | None = Field(
        None, description="Make do with less if the default storage class cannot share a volume."
    )
    log_claim: str | None = Field(None, description="A claim for TensorBoard logs, shared with other trials.")

    @property
    def metric_names(self) -> list[str]:
        return [self.objective, *self.metrics] if self.objective else self.metrics


class MPIJobSpec(Model):
    mpi_replica_specs: dict[str, ReplicaSpec] = Field(
        {}, description="The pods: a Launcher and, optionally, Worker."
    )
    slots_per_worker: Count = Field(1, description="The slots that the hostfile gives each worker.")
    mpi_implementation: Literal["OpenMPI", "Intel", "MPICH"] = Field(
        "OpenMPI", description="Decides the hostfile's format and the launcher's environment."
    )
    ssh_auth_mount_path: str = Field(ROOT_SSH_PATH, description="Where the SSH keys are mounted.")
    run_launcher_as_worker: bool | None = Field(None, description="Run ranks on the launcher too.")
    launcher_creation_policy: LauncherCreationPolicy | None = Field(
        None, description="When the launcher is created. Unset, mpirun starts once workers can be reached."
    )
    service_name: DnsLabel | None = Field(
        None, description="The headless Service, and so the pods' subdomain. Defaults to the job's name."
    )
    run_policy: RunPolicy = Field(RunPolicy(), description="Retries, time limits and clean-up.")
    checkpoint: Checkpoint | None = Field(
        None,
        description="A claim named after the job, mounted in every pod and kept until the job is deleted.",
    )
    trial: Trial | None = Field(
        None, description="Makes the job a tuning trial, with parameters and metrics."
    )
    clean_pod_policy: CleanPodPolicy | None = Field(
        None, description="The 2021 spelling of runPolicy.cleanPodPolicy, which wins."
    )
    main_container: str | None = Field(None, description="Accepted from 2021 manifests; has no effect.")
