"""Builds the launcher and worker pods from the user's templates."""

import copy
import re
from collections.abc import Iterable, Iterator

from mpiflow.job import checkpoints, gangs, hosts, names, ssh
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.spec import MAX_WORKERS, ReplicaSpec
from mpiflow.job.tuning import scripts

# Ready does not mean that sshd listens yet, and ssh tries once a second. The time-out bounds the
# wait on an address that has gone dark.
_SSH_OPTIONS = "-o ConnectionAttempts=30 -o ConnectTimeout=10"
# ssh looks a name up once, and would spend minutes on a replaced pod's address from a DNS cache.
_HASTY_SSH_OPTIONS = "-o ConnectionAttempts=4 -o ConnectTimeout=5"
_HOSTFILE_PATH = f"{hosts.MOUNT_PATH}/{hosts.HOSTFILE}"
# Open MPI 4 compresses each host name into the text before its first number, for which it has a buffer of
# 50 bytes, and that number, which it takes for an int.
_INCOMPRESSIBLE_HOST = re.compile(r"\D{50}|\D*\d{10}")


def workers(job: MPIJob, indexes: Iterable[int], key: str, overheads: gangs.Overheads) -> Iterator[Manifest]:
    """Worker pods, one at a time. They share all that is the same, so treat them as read-only."""
    shared = _pod(job, names.WORKER, job.worker, overheads)
    shared["metadata"]["annotations"] |= {
        names.KEY_ANNOTATION: key,
        names.GENERATION_ANNOTATION: str(job.status.worker_generation),
    }
    restart_policy = job.worker.restart_policy
    shared["spec"]["restartPolicy"] = "Never" if restart_policy in (None, "ExitCode") else restart_policy
    main = shared["spec"]["containers"][0]
    if not main.get("command") and not main.get("args"):
        main["command"] = ["/usr/sbin/sshd", "-De"]

    for index in indexes:
        name = names.worker(job.name, index)
        rank = {names.INDEX_LABEL: str(index + job.launcher_is_worker), "replica-index": str(index)}
        metadata = {**shared["metadata"], "name": name, "labels": shared["metadata"]["labels"] | rank}
        yield {**shared, "metadata": metadata, "spec": {**shared["spec"], "hostname": name}}


def launcher(
    job: MPIJob,
    attempt: int,
    overheads: gangs.Overheads,
    *,
    held: bool,
    workers_present: int,
    hasty: bool = False,
) -> Manifest:
    """One attempt's launcher. A held one is scheduled and pulls its image, but its kubelet cannot
    start the main container until the ConfigMap has the attempt's gate key."""
    pod = _pod(job, names.LAUNCHER, job.launcher, overheads)
    metadata, spec = pod["metadata"], pod["spec"]
    host = names.launcher_host(job.name)
    metadata |= {"name": names.launcher(job.name, attempt), "finalizers": [names.FINALIZER]}
    metadata["labels"] |= {"job-name": host, "batch.kubernetes.io/job-name": host}
    metadata["labels"][names.ATTEMPT_LABEL] = str(attempt)
    metadata["annotations"][names.WORKERS_ANNOTATION] = str(workers_present)
    if hasty:
        metadata["annotations"][names.HASTY_ANNOTATION] = "true"
    if job.launcher_is_worker:
        metadata["labels"][names.INDEX_LABEL] = "0"
    spec |= {"hostname": host, "restartPolicy": "Never"}

    config_map = names.config_map(job.name)
    files = [
        {"key": hosts.HOSTFILE, "path": hosts.HOSTFILE, "mode": 0o444},
        {"key": hosts.DISCOVERY_SCRIPT, "path": hosts.DISCOVERY_SCRIPT, "mode": 0o555},
    ]
    spec["volumes"].append({"name": "mpi-job-config", "configMap": {"name": config_map, "items": files}})
    main = spec["containers"][0]
    main["volumeMounts"].append({"name": "mpi-job-config", "mountPath": hosts.MOUNT_PATH})

    set_by_user = {variable["name"]: variable.get("value") for variable in main["env"]}
    ssh_options = _ssh_options(job, set_by_user, _HASTY_SSH_OPTIONS if hasty else _SSH_OPTIONS)
    defaults = _open_mpi_4_variables(job) | _open_mpi_5_variables(job, ssh_options)
    if job.spec.mpi_implementation == "MPICH":
        defaults["HYDRA_LAUNCHER_EXTRA_ARGS"] = ssh_options  # The only spelling that MPICH 4.3 reads.
    if job.spec.mpi_implementation == "Intel" and _ssh_variable(job) in set_by_user:
        # In a large job its workers would start each other, without the user's ssh options.
        defaults["I_MPI_HYDRA_BRANCH_COUNT"] = "0"
    variables = _mpi_variables(job, ssh_options) | _gpu_variables(job, main)
    variables |= {name: value for name, value in defaults.items() if name not in set_by_user}
    # The user's ssh options are in ours now, and the API server warns of a name that is set twice.
    main["env"] = [each for each in main["env"] if each["name"] != _ssh_variable(job)]
    main["env"] += [{"name": name, "value": value} for name, value in variables.items()]
    # First, so that the user's own variables can refer to it.
    main["env"].insert(0, {"name": names.ATTEMPT_VARIABLE, "value": str(attempt)})
    if held:
        gate = {"configMapKeyRef": {"name": config_map, "key": names.gate_key(attempt)}}
        main["env"].append({"name": names.GATE_VARIABLE, "valueFrom": gate})
    return pod


def _pod(job: MPIJob, role: str, replica: ReplicaSpec, overheads: gangs.Overheads) -> Manifest:
    template = copy.deepcopy(replica.template)
    given, spec = template.get("metadata") or {}, template["spec"]
    labels_of_2021 = {"group-name": names.GROUP, "mpi-job-name": job.name, "mpi-job-role": role}
    metadata = job.child_metadata("") | {
        "labels": labels_of_2021 | (given.get("labels") or {}) | job.own_labels | {names.ROLE_LABEL: role},
        "annotations": _without_our_stamps(given.get("annotations") or {})
        | {
            names.TEMPLATE_ANNOTATION: job.template_digests[role],
            names.FAILURES_ANNOTATION: str(job.status.failures),
        },
    }

    main = spec["containers"][0]
    main["env"] = [*(main.get("env") or []), {"name": names.ROLE_VARIABLE, "value": role}]
    main["volumeMounts"] = list(main.get("volumeMounts") or [])
    spec["volumes"] = list(spec.get("volumes") or [])
    ssh.mount_keys(job, spec)

    spec["subdomain"] = job.service_name
    dns = spec.get("dnsConfig") or {}
    searches = dict.fromkeys([*(dns.get("searches") or []), hosts.search_domain(job)])
    spec["dnsConfig"] = dns | {"searches": list(searches)}
    if spec.get("hostNetwork"):
        spec["dnsPolicy"] = "ClusterFirstWithHostNet"

    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    if job.spec.checkpoint:
        checkpoints.mount(job.name, job.spec.checkpoint, spec)
    if job.spec.trial:
        scripts.equip(job, job.spec.trial, role, pod)
    gangs.enlist(gangs.Gang(job, overheads), role, pod)
    return pod


def _without_our_stamps(annotations: Manifest) -> Manifest:
    """A template copied from one of our pods has them, and we would take them for our own."""
    return {name: value for name, value in annotations.items() if not name.startswith(names.OUR_PREFIX)}


def _ssh_variable(job: MPIJob) -> str:
    return names.SSH_VARIABLES[job.spec.mpi_implementation][0]


def _ssh_options(job: MPIJob, set_by_user: dict[str, object], ours: str) -> str:
    """The user's come first, since ssh keeps the first value of each option."""
    own = set_by_user.get(_ssh_variable(job))
    return f"{own} {ours}" if own else ours


def _mpi_variables(job: MPIJob, ssh_options: str) -> dict[str, str]:
    slots = str(job.spec.slots_per_worker)
    ssh_variable = _ssh_variable(job)
    match job.spec.mpi_implementation:
        case "OpenMPI":
            return {
                "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
                "OMPI_MCA_orte_default_hostfile": _HOSTFILE_PATH,
                ssh_variable: ssh_options,
                "OMPI_MCA_orte_set_default_slots": slots,
            }
        case "Intel":
            return {
                "I_MPI_HYDRA_HOST_FILE": _HOSTFILE_PATH,
                ssh_variable: ssh_options,
                "I_MPI_PERHOST": slots,
            }
        case "MPICH":
            return {"HYDRA_HOST_FILE": _HOSTFILE_PATH, ssh_variable: ssh_options}


def _open_mpi_4_variables(job: MPIJob) -> dict[str, str]:
    """Only where they are needed, since releases before 4.0.2 refuse to start with them."""
    host_names = (names.launcher_host(job.name), names.worker(job.name, 0))
    if job.spec.mpi_implementation == "OpenMPI" and any(map(_INCOMPRESSIBLE_HOST.match, host_names)):
        return {"OMPI_MCA_regx": "naive"}
    return {}


def _open_mpi_5_variables(job: MPIJob, ssh_options: str) -> dict[str, str]:
    """Open MPI 5 ignores the orte names, and would run every rank in the launcher."""
    if job.spec.mpi_implementation != "OpenMPI":
        return {}
    return {
        # It resolves no names, so it would not know the launcher's full name for its own.
        "PRTE_MCA_prte_keep_fqdn_hostnames": "false" if job.launcher_is_worker else "true",
        "PRTE_MCA_prte_default_hostfile": _HOSTFILE_PATH,
        "PRTE_MCA_prte_set_default_slots": str(job.spec.slots_per_worker),
        "PRTE_MCA_plm_ssh_args": ssh_options,
        "PRTE_MCA_plm_ssh_no_tree_spawn": "1",  # Its tree spawn breaks on ssh arguments.
        # Each session lasts as long as the job, so hosts beyond this limit would be awaited for ever.
        "PRTE_MCA_plm_ssh_num_concurrent": str(MAX_WORKERS + 1),
    }


def _gpu_variables(job: MPIJob, main: Manifest) -> dict[str, str]:
    """CUDA images expose all of a node's GPUs to a pod that asked for none."""
    claims_devices = (main.get("resources") or {}).get("claims")
    if job.launcher_is_worker or job.launcher_has_gpu or claims_devices:
        return {}
    return {"NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""}
