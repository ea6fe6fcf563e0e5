"""What users can tell a job or a sweep to do. Signals and the client both write it to the object."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self, cast, get_args

from mpiflow.job import names, rules
from mpiflow.job.model import Manifest, Model, clip
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.spec import MAX_WORKERS
from mpiflow.job.status import Status
from mpiflow.job.steps import WAKE, Lookup
from mpiflow.job.tuning.status import Standing
from mpiflow.job.tuning.sweep import MPISweep, stop_patch

APPLY = "ApplyOrders"
POSITION_ANNOTATION = "mpiflow.io/last-signal"
TEMPORAL_UNAVAILABLE = "TemporalUnavailable"  # The reason of an Event.

Verb = Literal["suspend", "resume", "scale", "restart", "cancel"]
VERBS: tuple[str, ...] = get_args(Verb)
SWEEP_VERBS = ("stop",)


class Order(Model):
    verb: Verb
    workers: int = 0  # For scale.
    token: str = ""  # For restart: repeating an order with the same token restarts once.
    source: str = "a user"


@dataclass(frozen=True)
class Position:
    """An event in a run's history. Objects and histories store its text, which every release must read."""

    run_id: str
    event_id: int
    time: datetime

    def __str__(self) -> str:
        return f"{self.run_id}/{self.event_id}/{self.time.isoformat()}"

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        try:
            run_id, event_id, time = (text or "").split("/")
            position = cls(run_id, int(event_id), datetime.fromisoformat(time))
        except ValueError:
            return None
        return position if position.time.tzinfo else None


@dataclass(frozen=True)
class Signal:
    position: Position
    name: str
    arguments: tuple[object, ...]
    source: str = "a signal"


class Start(Lookup):
    """A workflow's input. Later releases read `job` and `previousRun` from the history."""

    previous_run: str | None = None  # It may have left orders that are not applied yet.


class OrdersApplied(Model):
    news: Lookup
    position: str = ""  # Later releases read this from the history.
    changed: bool = False
    ignored: tuple[str, ...] = ()  # Why signals changed nothing.
    more: bool = False


class OrderRefusedError(Exception):
    """The order would do nothing, or harm."""


def patch_for_signal(manifest: Manifest, signal: Signal, options: Options) -> Manifest:
    """The merge patch that carries a signal out, on an MPIJob or an MPISweep."""
    is_sweep = manifest["kind"] == names.SWEEP_KIND
    order = _read(signal, is_sweep)
    try:
        return (
            _stop(MPISweep.read(manifest)) if is_sweep else patch_for(MPIJob.read(manifest, options), order)
        )
    except OrderRefusedError as error:
        raise OrderRefusedError(f"{signal.name} changed nothing: {error}") from None


def _read(signal: Signal, is_sweep: bool) -> Order:
    name, verbs = signal.name, SWEEP_VERBS if is_sweep else VERBS
    if name == WAKE:
        raise OrderRefusedError("wake is the operator's own signal")
    if name not in (*verbs, "cancel"):
        raise OrderRefusedError(f"there is no signal {clip(name, 60)!r}; use {', '.join(verbs)}")
    order = Order(verb="cancel" if is_sweep else cast(Verb, name), source=signal.source)
    match name, signal.arguments:
        case "scale", [workers] if type(workers) is int and abs(workers) < 2**31:
            return order.but(workers=workers)
        case "scale", _:
            raise OrderRefusedError("scale takes one argument, the number of workers as a JSON integer")
        case _, [] | [None]:
            return order.but(token=f"{signal.position.run_id}/{signal.position.event_id}")
    raise OrderRefusedError(f"{name} takes no argument")


def _stop(sweep: MPISweep) -> Manifest:
    if sweep.status.finished:
        raise OrderRefusedError(f"the sweep has already ended ({sweep.status.state})")
    return stop_patch(sweep.uid)


def needs_acknowledging(stored: Status | Standing, planned: Status | Standing) -> bool:
    """A command waits for the status to show that an edit to the spec was seen."""
    return planned.observed_generation != stored.observed_generation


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
