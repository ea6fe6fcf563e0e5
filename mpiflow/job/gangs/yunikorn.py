"""YuniKorn: no object of its own; every pod describes the whole gang."""

import orjson

from mpiflow.job import names, quantities
from mpiflow.job.gangs.base import Backend, Gang, lend_priority
from mpiflow.job.model import Manifest
from mpiflow.job.mpijob import MPIJob

_PREFIX = "yunikorn.apache.org"
_PLACEMENT = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints")
# A task group that asks for nothing voids the whole gang.
_LEAST_REQUEST = {"cpu": "1m"}


class YuniKorn(Backend):
    timeout_reason = "ResourceReservationTimeout"

    def applies_to(self, job: MPIJob) -> bool:
        return job.gang_scheduler == "yunikorn"

    def enlist(self, gang: Gang, role: str, pod: Manifest) -> None:
        job, labels, annotations = gang.job, pod["metadata"]["labels"], pod["metadata"]["annotations"]
        pod["spec"]["schedulerName"] = "yunikorn"
        lend_priority(gang, pod)
        labels[f"{_PREFIX}/app-id"] = _application(job)
        if job.scheduling.queue:
            labels[f"{_PREFIX}/queue"] = job.scheduling.queue

        groups = [_task_group(gang, name, size) for name, size in gang.places.items() if size]
        annotations[f"{_PREFIX}/task-groups"] = orjson.dumps(groups).decode()
        if gang.places[role]:
            annotations[f"{_PREFIX}/task-group-name"] = role
        timeout = job.scheduling.schedule_timeout_seconds
        parameters = [f"placeholderTimeoutInSeconds={timeout}"] if timeout else []
        annotations[f"{_PREFIX}/schedulingPolicyParameters"] = " ".join(
            [*parameters, "gangSchedulingStyle=Hard"]
        )

    def placeholders(self, job: MPIJob) -> str:
        return f"{_PREFIX}/app-id={_application(job)},!{names.JOB_LABEL}"


def _application(job: MPIJob) -> str:
    """An application reserves room once, and ends with its last pod. So each set of workers is a new
    one, and so is each launcher that has none."""
    run = job.status.worker_generation if job.worker_count else f"solo-{job.status.attempt}"
    return f"mpijob-{job.uid}-{run}"


def _task_group(gang: Gang, role: str, size: int) -> Manifest:
    spec = gang.pod_spec(role)
    requests = quantities.format_all(gang.pod_requests(role)) or _LEAST_REQUEST
    placement = {field: spec[field] for field in _PLACEMENT if spec.get(field)}
    return {"name": role, "minMember": size, "minResource": requests, **placement}
