"""Volcano: a PodGroup, which pods name in an annotation."""

from mpiflow.job.gangs.base import Backend, Gang, Standing
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob


class Volcano(Backend):
    group_api = "scheduling.volcano.sh/v1beta1"
    frees_room_with_group = True

    def applies_to(self, job: MPIJob) -> bool:
        return job.gang_scheduler == "volcano"

    def enlist(self, gang: Gang, role: str, pod: Manifest) -> None:
        pod["spec"]["schedulerName"] = "volcano"
        pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] = gang.job.name

    def group_spec(self, gang: Gang, standing: Standing) -> Manifest:
        # A gang that loses a pod before any runs is sent back to the queue, which then asks for all of
        # minResources on top of what the gang holds. On a full cluster it would never be let in again.
        sent_back = standing.phase == "Pending" and 0 < standing.placed < gang.size
        spec = {
            "minMember": gang.size,
            "minResources": None if sent_back else gang.requests,
            "priorityClassName": gang.priority_class,
        }
        # Volcano gives a group with no queue its default one, which must not look like drift.
        return spec | {"queue": gang.job.queue} if gang.job.queue else spec

    def why_waiting(self, group_status: Manifest) -> str | None:
        # Unschedulable stays True after the gang is placed, so the phase comes first.
        stage = {"Pending": "Volcano's queue has not admitted the gang", "Inqueue": "Volcano has no room yet"}
        if group_status.get("phase") not in stage:
            return None
        details = [
            condition.get("message", "")
            for condition in group_status.get("conditions") or []
            if (condition.get("type"), condition.get("status")) == ("Unschedulable", "True")
        ]
        return ": ".join([stage[group_status["phase"]], *details[-1:]])
