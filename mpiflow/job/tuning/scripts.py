"""What a trial's pods are given: its scripts, and its parameters as data."""

from importlib import resources

import orjson

from mpiflow.job import names
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.spec import Trial
from mpiflow.job.tuning import parameters

MOUNT_PATH = "/mpiflow/trial"
RUN = f"{MOUNT_PATH}/run.sh"
LOG_PATH = "/mpiflow/tensorboard"

_SCRIPTS = {
    name: resources.files(__package__).joinpath(name).read_text() for name in ("run.sh", "cleanup.sh")
}
_PARAMETER_FILE = "parameters.json"
_VOLUME = "mpiflow-trial"
_LOG_VOLUME = "mpiflow-tensorboard"
_DEFAULT_GRACE_SECONDS = 30


def files(job: MPIJob, trial: Trial) -> dict[str, str]:
    """The ConfigMap's data. run.sh exports each file that is named like a variable."""
    command = trial.command or "echo 'run.sh: name a program, or set the command' >&2; exit 2"
    typed = orjson.dumps(parameters.typed(trial.parameters)).decode()
    return {**_SCRIPTS, "command": f"{command}\n", _PARAMETER_FILE: typed, **_variables(job, trial)}


def _variables(job: MPIJob, trial: Trial) -> dict[str, str]:
    graces = (spec.get("terminationGracePeriodSeconds") or _DEFAULT_GRACE_SECONDS for spec in job.pod_specs)
    variables = {
        "MPIFLOW_JOB": job.name,
        "MPIFLOW_JOB_UID": job.uid,
        "MPIFLOW_EXPERIMENT_ID": trial.experiment,
        "MPIFLOW_TRIAL_ID": trial.id,
        "MPIFLOW_PARAMETERS_FILE": f"{MOUNT_PATH}/{_PARAMETER_FILE}",
        "MPIFLOW_GRACE_SECONDS": str(max(graces)),
        "MPIFLOW_CODE_DIR": trial.code_dir,
        "MPIFLOW_TENSORBOARD_DIR": trial.log_claim and f"{LOG_PATH}/{job.name}",
        names.CHECKPOINT_VARIABLE: job.spec.checkpoint.mount_path if job.spec.checkpoint else None,
    }
    given = {parameters.variable(name): text for name, text in trial.parameters.items()}
    return {name: value for name, value in variables.items() if value} | given


def equip(job: MPIJob, trial: Trial, role: str, pod: Manifest) -> None:
    pod["metadata"]["labels"] |= {names.EXPERIMENT_LABEL: trial.experiment, names.TRIAL_LABEL: trial.id}
    spec, main = pod["spec"], pod["spec"]["containers"][0]
    spec["volumes"].append({"name": _VOLUME, "configMap": {"name": job.name, "defaultMode": 0o555}})
    main["volumeMounts"].append({"name": _VOLUME, "mountPath": MOUNT_PATH})
    if trial.log_claim:
        spec["volumes"].append({"name": _LOG_VOLUME, "persistentVolumeClaim": {"claimName": trial.log_claim}})
        main["volumeMounts"].append({"name": _LOG_VOLUME, "mountPath": LOG_PATH})
    hook = {"exec": {"command": [f"{MOUNT_PATH}/cleanup.sh"]}}
    main["lifecycle"] = {"preStop": hook} | (main.get("lifecycle") or {})

    # The hook needs the hosts that this pod started with, which a resize would take from a file.
    own = {"MPIFLOW_JOB": job.name, "MPIFLOW_WORKERS": str(job.worker_count)}
    if job.own_ssh_options:
        own["MPIFLOW_SSH_OPTIONS"] = job.own_ssh_options
    if job.launcher_is_worker:
        own["MPIFLOW_LAUNCHER_HOST"] = names.launcher_host(job.name)
    variables: list[Manifest] = [{"name": name, "value": value} for name, value in own.items()]
    if role == names.LAUNCHER:
        variables += _launcher_variables(job, trial, main)
    main["env"][:0] = variables


def _launcher_variables(job: MPIJob, trial: Trial, main: Manifest) -> list[Manifest]:
    """By reference, since the kubelet would expand `$(...)` in a value."""
    variables: list[Manifest] = [
        {"name": name, "valueFrom": {"configMapKeyRef": {"name": job.name, "key": name}}}
        for name in sorted(_variables(job, trial).keys() - {"MPIFLOW_JOB", names.CHECKPOINT_VARIABLE})
    ]
    if job.spec.mpi_implementation == "OpenMPI" and RUN not in str([main.get("command"), main.get("args")]):
        # Open MPI 4 and 5 then start each rank through run.sh, so a job's own mpirun line can stay.
        agents = ("OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent")
        variables += [{"name": name, "value": RUN} for name in agents]
    return variables
