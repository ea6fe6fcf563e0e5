"""The host lists that the launcher reads."""

from collections.abc import Sequence

from mpiflow.job import names
from mpiflow.job.mpijob import MPIJob

HOSTFILE = "hostfile"
DISCOVERY_SCRIPT = "discover_hosts.sh"
MOUNT_PATH = "/etc/mpi"

# A ConfigMap holds 1 MiB, and both lists must fit.
_ROOM_FOR_EACH_LIST = 500_000


def search_domain(job: MPIJob) -> str:
    domain = job.options.cluster_domain or job.options.detected_domain
    return f"{job.service_name}.{job.namespace}.svc.{domain}"


def hostfile(job: MPIJob) -> str:
    """Every host in rank order, whether or not its pod exists yet."""
    slots = job.spec.slots_per_worker
    ending = f" slots={slots}\n" if job.spec.mpi_implementation == "OpenMPI" else f":{slots}\n"
    # Bare names resolve through the pods' search path.
    domain = _domain(job) if _full_names_fit(job) else ""
    workers = (f"{names.worker(job.name, index)}{domain}" for index in range(job.worker_count))
    return "".join(f"{host}{ending}" for host in (*_launcher_hosts(job, domain), *workers))


def discovery_script(job: MPIJob, running: Sequence[int]) -> str:
    """Prints the hosts that are up. The rules admit no name that a shell would read as code."""
    domain = _domain(job)
    lines = ["#!/bin/sh", *(f"echo {host}" for host in _launcher_hosts(job, domain))]
    if _full_names_fit(job):
        lines += (f"echo {names.worker(job.name, index)}{domain}" for index in running)
    else:
        indexes = " ".join(map(str, running))
        lines.append(f"for index in {indexes}; do echo {job.name}-worker-${{index}}{domain}; done")
    return "\n".join(lines) + "\n"


def _launcher_hosts(job: MPIJob, domain: str) -> list[str]:
    if not job.launcher_is_worker:
        return []
    host = names.launcher_host(job.name)
    # Intel MPI knows itself only by its bare name, and would look for an sshd in the launcher.
    return [host if job.spec.mpi_implementation == "Intel" else f"{host}{domain}"]


def _domain(job: MPIJob) -> str:
    return f".{job.service_name}.{job.namespace}.svc.{job.options.cluster_domain}".removesuffix(".")


def _full_names_fit(job: MPIJob) -> bool:
    longest = f"{names.worker(job.name, job.worker_count)}{_domain(job)} slots={job.spec.slots_per_worker}\n"
    return len(longest) * (job.worker_count + 1) <= _ROOM_FOR_EACH_LIST
