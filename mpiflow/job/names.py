"""The names, labels and annotations that tie a job's objects together."""

from mpiflow.job.model import digest

GROUP = "kubeflow.org"
VERSION = "v2beta1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "MPIJob"
PLURAL = "mpijobs"

SWEEP_GROUP = "mpiflow.io"
SWEEP_VERSION = "v1alpha1"
SWEEP_API_VERSION = f"{SWEEP_GROUP}/{SWEEP_VERSION}"
SWEEP_KIND = "MPISweep"
SWEEP_PLURAL = "mpisweeps"

# Kueue and users' scripts select on these, so they keep mpi-operator's values.
OPERATOR = "mpi-operator"
MANAGER = "kubeflow.org/mpi-operator"
OPERATOR_LABEL = "training.kubeflow.org/operator-name"
JOB_LABEL = "training.kubeflow.org/job-name"
ROLE_LABEL = "training.kubeflow.org/job-role"
INDEX_LABEL = "training.kubeflow.org/replica-index"
ROLE_VARIABLE = "K_MPI_JOB_ROLE"
KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
LAUNCHER = "launcher"
WORKER = "worker"

OUR_PREFIX = "mpiflow.io/"
JOB_UID_LABEL = "mpiflow.io/job-uid"
ATTEMPT_LABEL = "mpiflow.io/attempt"
TRACKING_LABELS = (OPERATOR_LABEL, JOB_LABEL, ROLE_LABEL, JOB_UID_LABEL, ATTEMPT_LABEL)
FINALIZER = "mpiflow.io/outcome"
FINALIZER_REMOVAL = {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}  # A strategic patch of metadata.
EXPERIMENT_LABEL = "mpiflow.io/experiment"
TRIAL_LABEL = "mpiflow.io/trial"
TENSORBOARD_LABEL = "mpiflow.io/tensorboard"

# On pods: what the job looked like when each was made.
TEMPLATE_ANNOTATION = "mpiflow.io/template"
KEY_ANNOTATION = "mpiflow.io/ssh-key"
GANG_ANNOTATION = "mpiflow.io/gang"
GENERATION_ANNOTATION = "mpiflow.io/worker-generation"
FAILURES_ANNOTATION = "mpiflow.io/failures"
WORKERS_ANNOTATION = "mpiflow.io/workers"
HASTY_ANNOTATION = "mpiflow.io/few-ssh-tries"
# Any change to a pod makes its kubelet read the ConfigMap again at once.
REFRESHED_ANNOTATION = "mpiflow.io/refreshed"
# On a worker that has exited: what its kubelet's Evicted event said, or nothing if there was none.
EVICTION_ANNOTATION = "mpiflow.io/eviction"
FENCE_ANNOTATION = "mpiflow.io/fenced-attempt"

# On a checkpoint claim: what it was made from, and the UID of the last job that let go of it.
STORAGE_ANNOTATION = "mpiflow.io/storage"
SPARED_ANNOTATION = "mpiflow.io/spared"

# On a claim or a trial's MPIJob that was taken back after a restore. It may hold work, whatever it shows.
RESTORED_ANNOTATION = "mpiflow.io/restored"
VELERO_RESTORE_LABEL = "velero.io/restore-name"
VELERO_STATUS_ANNOTATION = "velero.io/restore-status"

# On a trial's MPIJob: digests of the spec as it was submitted, and of its sweep's `trial` at that time.
SUBMITTED_ANNOTATION = "mpiflow.io/submitted-spec"
SWEEP_TRIAL_ANNOTATION = "mpiflow.io/sweep-trial"
SWEEP_UID_ANNOTATION = "mpiflow.io/sweep-uid"  # Unlike an owner reference, it survives a backup.
# What a trial got in place of a shared checkpoint claim, in words for its user.
FALLBACK_ANNOTATION = "mpiflow.io/checkpoint-fallback"

# On the MPIJob: requests that have no field in the spec.
RESTART_ANNOTATION = "mpiflow.io/restart"
CANCEL_ANNOTATION = "mpiflow.io/cancel"

ATTEMPT_VARIABLE = "MPIFLOW_ATTEMPT"
CHECKPOINT_VARIABLE = "MPIFLOW_CHECKPOINT_DIR"
# Where each MPI takes options for ssh. The first is the one that mpi-operator sets.
SSH_VARIABLES = {
    "OpenMPI": ("OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args"),
    "Intel": ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",),
    "MPICH": ("HYDRA_LAUNCH_EXTRA_ARGS", "HYDRA_LAUNCHER_EXTRA_ARGS"),
}
GATE_VARIABLE = "MPIFLOW_GATE"
GATE_KEY_PREFIX = "start-attempt-"

WORKFLOW_TYPE = "MPIJob"
SWEEP_ID_PREFIX = "sweep:"
NAMESPACE_ATTRIBUTE = "MPIJobNamespace"
STATE_ATTRIBUTE = "MPIJobState"
QUEUE_ATTRIBUTE = "MPIJobQueue"

_MAX_WORKFLOW_ID = 255  # Temporal's column on PostgreSQL.


def workflow_id(namespace: str, name: str, prefix: str = "") -> str:
    whole = f"{prefix}{namespace}/{name}"
    if len(whole) <= _MAX_WORKFLOW_ID:
        return whole
    suffix = f"~{digest(whole)}"
    return whole[: _MAX_WORKFLOW_ID - len(suffix)] + suffix


def worker(job: str, index: int) -> str:
    return f"{job}-worker-{index}"


def launcher_host(job: str) -> str:
    return f"{job}-launcher"


def launcher(job: str, attempt: int) -> str:
    return launcher_host(job) if attempt == 1 else f"{launcher_host(job)}-{attempt}"


def config_map(job: str) -> str:
    return f"{job}-config"


def secret(job: str) -> str:
    return f"{job}-ssh"


def gate_key(attempt: int) -> str:
    return f"{GATE_KEY_PREFIX}{attempt}"


def selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
