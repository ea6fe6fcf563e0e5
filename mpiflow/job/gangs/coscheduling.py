"""The coscheduling plugin of scheduler-plugins: a PodGroup, which pods name in a label."""

from mpiflow.job.gangs.base import Backend, Gang, Standing, lend_priority
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob

_OWN_CHECKS = (
    "resource gap",
    "cannot find enough sibling pods",
    "due to gated pods",
    "failed recently",
    "rejection in",
)


class Coscheduling(Backend):
    order = 1  # It takes any name that no other back end knows.
    group_api = "scheduling.x-k8s.io/v1alpha1"

    def applies_to(self, job: MPIJob) -> bool:
        return bool(job.gang_scheduler)

    def enlist(self, gang: Gang, role: str, pod: Manifest) -> None:
        pod["spec"]["schedulerName"] = gang.job.gang_scheduler
        pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = gang.job.name
        lend_priority(gang, pod)

    def group_spec(self, gang: Gang, standing: Standing) -> Manifest:
        return {
            "minMember": gang.size,
            "minResources": gang.requests,
            "scheduleTimeoutSeconds": gang.job.scheduling.schedule_timeout_seconds,
        }

    def has_parked(self, pod_message: str) -> bool:
        # Neither freed room nor a new node nor a new sibling wakes a pod that the plugin's own checks
        # turned away. On a quiet cluster it would wait five minutes.
        return any(words in pod_message for words in _OWN_CHECKS)
