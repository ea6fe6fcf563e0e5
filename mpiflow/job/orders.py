"""What users can tell a job to do. Signals and the client both write it to the MPIJob."""

from typing import Literal

from mpiflow.job import names, rules
from mpiflow.job.model import Manifest, Model
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.spec import MAX_WORKERS
from mpiflow.job.steps import JobRef

OBEY = "ApplySignal"

Verb = Literal["suspend", "resume", "scale", "restart", "cancel"]


class Order(Model):
    verb: Verb
    workers: int = 0  # For scale.
    token: str = ""  # For restart: repeating an order with the same token restarts once.
    source: str = "a user"


class SignalRequest(Model):
    job: JobRef
    order: Order | None = None
    complaint: str | None = None  # Why the signal made no order.


class OrderRefusedError(Exception):
    """The order would do nothing, or harm."""


def patch_for(job: MPIJob, order: Order) -> Manifest:
    """The merge patch that carries an order out."""
    if job.status.finished:
        raise OrderRefusedError(f"the job has already ended ({job.status.state or 'finished'})")
    if not job.is_ours and order.verb in ("restart", "cancel"):
        raise OrderRefusedError(f"the job is managed by {job.spec.run_policy.managed_by}")
    match order.verb:
        case "suspend":
            return {"spec": {"runPolicy": {"suspend": True}}}
        case "resume":
            if job.kueue_queue and job.spec.run_policy.suspend:
                raise OrderRefusedError(f"Kueue resumes the job when queue {job.kueue_queue} admits it")
            return {"spec": {"runPolicy": {"suspend": False}}}
        case "scale":
            _check_scale(job, order.workers)
            return {"spec": {"mpiReplicaSpecs": {"Worker": {"replicas": order.workers}}}}
        case "restart":
            if job.spec.run_policy.suspend:
                raise OrderRefusedError("the job is suspended, and gets new pods when it is resumed")
            return {"metadata": {"annotations": {names.RESTART_ANNOTATION: order.token}}}
        case "cancel":
            return {"metadata": {"annotations": {names.CANCEL_ANNOTATION: f"Cancelled by {order.source}"}}}


def _check_scale(job: MPIJob, workers: int) -> None:
    if not 0 <= workers <= MAX_WORKERS:
        raise OrderRefusedError(f"a job has from 0 to {MAX_WORKERS} workers")
    if "Worker" not in job.spec.mpi_replica_specs:
        raise OrderRefusedError("the job has no Worker template")
    scaled = job.spec.to_manifest()
    scaled["mpiReplicaSpecs"]["Worker"]["replicas"] = workers
    _, problems = rules.check(job.name, scaled)
    if new_problems := [problem for problem in problems if problem not in job.problems]:
        raise OrderRefusedError(new_problems[0])
