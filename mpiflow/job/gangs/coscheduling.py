"""The coscheduling plugin of scheduler-plugins: a PodGroup, which pods name in a label."""

from mpiflow.job.gangs.base import Backend, Gang, lend_priority
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob


class Coscheduling(Backend):
    order = 1  # It takes any name that no other back end knows.
    group_api = "scheduling.x-k8s.io/v1alpha1"

    def applies_to(self, job: MPIJob) -> bool:
        return bool(job.gang_scheduler)

    def enlist(self, gang: Gang, role: str, pod: Manifest) -> None:
        pod["spec"]["schedulerName"] = gang.job.gang_scheduler
        pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = gang.job.name
        lend_priority(gang, pod)

    def group_spec(self, gang: Gang) -> Manifest:
        return {
            "minMember": gang.size,
            "minResources": gang.requests,
            "scheduleTimeoutSeconds": gang.job.scheduling.schedule_timeout_seconds,
        }
