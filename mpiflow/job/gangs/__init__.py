"""Gang schedulers. Each is one file with one `Backend`, listed here."""

from mpiflow.job.gangs.base import Backend, Gang, Overheads
from mpiflow.job.gangs.coscheduling import Coscheduling
from mpiflow.job.gangs.kai import Kai
from mpiflow.job.gangs.volcano import Volcano
from mpiflow.job.gangs.yunikorn import YuniKorn
from mpiflow.job.mpijob import MPIJob

__all__ = ["BACKENDS", "GROUP_APIS", "Backend", "Gang", "Overheads", "backend_for", "is_gang_scheduled"]

# The first that applies wins. Coscheduling takes any name, so it comes last.
BACKENDS: tuple[Backend, ...] = (Kai(), Volcano(), YuniKorn(), Coscheduling())
GROUP_APIS = tuple(backend.group_api for backend in BACKENDS if backend.group_api)


def backend_for(job: MPIJob) -> Backend | None:
    return next((backend for backend in BACKENDS if backend.applies_to(job)), None)


def is_gang_scheduled(job: MPIJob) -> bool:
    """Any scheduler but the default may be waiting to see the whole job, launcher included."""
    schedulers = {spec.get("schedulerName") or "default-scheduler" for spec in job.pod_specs}
    return backend_for(job) is not None or bool(schedulers - {"default-scheduler"})
