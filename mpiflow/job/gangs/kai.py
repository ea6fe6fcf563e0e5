"""KAI: it makes its own group from the pods' owner, so we make none."""

from mpiflow.job.gangs.base import Backend, Gang, lend_priority
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob

_SCHEDULER = "kai-scheduler"


class Kai(Backend):
    order = -1  # Templates that name KAI beat the operator's default.

    def applies_to(self, job: MPIJob) -> bool:
        in_templates = any(spec.get("schedulerName") == _SCHEDULER for spec in job.pod_specs)
        return job.gang_scheduler == _SCHEDULER or (in_templates and not job.scheduling.scheduler)

    def enlist(self, gang: Gang, role: str, pod: Manifest) -> None:
        pod["spec"]["schedulerName"] = _SCHEDULER
        lend_priority(gang, pod)
        if gang.job.scheduling.queue:
            pod["metadata"]["labels"]["kai.scheduler/queue"] = gang.job.scheduling.queue
