"""Boils a snapshot down to facts."""

import contextlib
from collections.abc import Iterable
from datetime import UTC, datetime

from mpiflow.job import gangs, hosts, names, recovery, waiting
from mpiflow.job.elasticity import Elasticity
from mpiflow.job.facts import BatchJob, Facts, Launcher, Terms, Workers
from mpiflow.job.model import LONG_AGO, clip, digest, whole_number
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.parts import Part
from mpiflow.job.pods import Pod
from mpiflow.job.snapshot import Pods, Snapshot, give_up_time, is_dead, may_be_running
from mpiflow.job.spec import DEFAULT_DISRUPTION_LIMIT
from mpiflow.job.status import Cause

_PODS_PLACED_PER_SECOND = 200
_PLACEMENT = ("nodeSelector", "tolerations", "schedulingGates")


def observe(snapshot: Snapshot) -> Facts:
    job = snapshot.job
    live_past_launchers = [pod for pod in snapshot.past_launchers if may_be_running(pod)]
    facts = Facts(
        namespace=job.namespace,
        name=job.name,
        uid=job.uid,
        version=job.version,
        generation=job.generation,
        pods_version=max((pod.version for pod in snapshot.pods), default=0),
        status=job.status,
        terms=_terms(job),
        workers=_workers(snapshot),
        launcher=_launcher(snapshot, snapshot.launcher) if snapshot.launcher else None,
        batch_job=_batch_job(snapshot),
        traces=recovery.traces(snapshot),
        quota_contended=len(snapshot.quota_waits) > (job.name in snapshot.quota_waits),
        behind_for_quota=_is_behind_for_quota(snapshot),
        counts={which: count for which in Pods if (count := len(snapshot.select(which)))},
        live_past_launchers=len(live_past_launchers),
        past_launcher_give_up_time=_first_give_up_time(live_past_launchers),
        give_up_time=_first_give_up_time([*snapshot.workers, *snapshot.past_launchers]),
        unanswered=_unanswered(snapshot),
        stored_parts=tuple(sorted({part.part for part in snapshot.parts if not part.deleting})),
    )
    return facts if job.problems or job.status.finished else _with_parts(facts, snapshot)


def _is_behind_for_quota(snapshot: Snapshot) -> bool:
    waits, name = snapshot.quota_waits, snapshot.job.name
    if name not in waits or not snapshot.intact_crew:  # Thousands may wait, but few hold pods.
        return False
    return min(waits, key=lambda each: (waits[each], each)) != name


def _admission(job: MPIJob) -> str:
    """Where Kueue has placed the pods, and what it has counted."""
    placements = [
        [*map(spec.get, _PLACEMENT), *(container.get("resources") for container in spec["containers"])]
        for spec in job.pod_specs
    ]
    metadata = (role.template.get("metadata") or {} for role in (job.launcher, job.worker)[: len(placements)])
    marks = [
        {name: value for name, value in (each.get(field) or {}).items() if "kueue.x-k8s.io/" in name}
        for each in metadata
        for field in ("labels", "annotations")
    ]
    return digest([placements, marks])


def _terms(job: MPIJob) -> Terms:
    policy = job.spec.run_policy
    limit, backend = policy.disruption_limit, gangs.backend_for(job)
    return Terms(
        problem=clip("; ".join(job.problems)) or None,
        suspended=policy.suspend,
        cancelled=clip(job.cancellation, 200),
        restart_token=clip(job.annotations.get(names.RESTART_ANNOTATION, ""), 200),
        backoff_limit=job.backoff_limit,
        retry_signals_only=job.launcher.restart_policy == "ExitCode",
        counts_failed_pods=job.launcher.restart_policy in ("Never", "ExitCode"),
        disruption_limit=DEFAULT_DISRUPTION_LIMIT if limit is None else limit,
        restart_on_worker_loss=policy.restart_on_worker_loss,
        deadline=policy.active_deadline_seconds,
        startup_timeout=policy.startup_timeout_seconds,
        stall_timeout=policy.stall_timeout_seconds,
        ttl=policy.ttl_seconds_after_finished,
        # A sweep reads its results from its jobs, and they go with it.
        delete_after_ttl=job.options.delete_after_ttl and not job.sweep_uid,
        clean_pod_policy=job.clean_pod_policy,
        launcher_creation=job.spec.launcher_creation_policy,
        launcher_needs_its_name=job.launcher_needs_its_name,
        gang_scheduled=gangs.is_gang_scheduled(job),
        gang_has_placeholders=gangs.placeholders(job) is not None,
        queue=clip(job.kueue_queue or job.queue, 253),
        queued_by_kueue=bool(job.kueue_queue),
        admission=_admission(job) if job.kueue_queue else "",
        loses_room_at_end=bool(job.kueue_queue or (backend and backend.frees_room_with_group)),
        is_trial=job.spec.trial is not None,
        adaptive=job.spec.trial is not None and job.spec.trial.adaptive,
    )


def _workers(snapshot: Snapshot) -> Workers:
    job, crew, intact = snapshot.job, snapshot.crew, snapshot.intact_crew
    wanted = max(job.status.workers, len(intact)) if job.problems else job.worker_count
    usable = [pod for pod in intact if pod.live and not pod.node_lost]
    ready = [pod for pod in usable if pod.ready_since]
    scheduled = sum(pod.node is not None for pod in intact)
    pending = [pod for pod in usable if pod.phase == "Pending"]
    troubles = (pod.trouble for pod in pending)
    dead = [pod for pod in crew if is_dead(pod) and not pod.deleting]
    crashes = {pod.name: cause for pod in crew if (cause := _crash(pod))}
    new_crashes = [crashes[pod.name] for pod in dead if pod.name in crashes and _is_new(pod, job)]
    own_exits = (pod.exit for pod in crew if pod.exit and not (pod.stop or pod.deleting))
    key = snapshot.ssh_key if not job.problems else ""
    stopping = (pod.deletion_deadline for pod in snapshot.workers if pod.live and not pod.node_lost)
    on_dead_node = min(
        (pod for pod in snapshot.workers if pod.node_death), key=lambda pod: pod.created, default=None
    )
    return Workers(
        wanted=wanted,
        needed=_needed(job, wanted, scheduled),
        missing=len(snapshot.missing_indexes),
        present=len(intact),
        scheduled=scheduled,
        running=sum(pod.phase == "Running" for pod in usable),
        ready=len(ready),
        reachable=sum(map(snapshot.is_published, ready)),
        active=sum(pod.phase == "Running" for pod in snapshot.workers),
        succeeded=sum(pod.exit is not None for pod in intact),
        failed=len(dead),
        ending=sum(pod.is_ending for pod in crew),
        grace_seconds=int(snapshot.workers[0].grace.total_seconds()) if snapshot.workers else 0,
        stopping_until=max(filter(None, stopping), default=LONG_AGO),
        leaving=len(snapshot.workers) - len(crew),
        outdated=snapshot.waits_on_old_terms or any(_is_outdated(pod, job, key) for pod in intact),
        first_created=min((pod.created for pod in intact), default=None),
        last_created=max((pod.created for pod in intact), default=LONG_AGO),
        last_ready=max((pod.ready_since or LONG_AGO for pod in ready), default=LONG_AGO),
        allowance=round(wanted / _PODS_PLACED_PER_SECOND, 1),
        loss=_latest(map(_loss, _started_with(snapshot))) or _latest(map(_loss, crew)),
        dead_node=on_dead_node.node_death if on_dead_node else None,
        dead_node_since=on_dead_node.created if on_dead_node else LONG_AGO,
        refused=max((pod.created for pod in dead if pod.started is None and _loss(pod)), default=None),
        crash=_latest(new_crashes) or _latest(crashes.values()),
        crash_is_new=bool(new_crashes),
        early_exit=next((pod.exit for pod in intact if pod.exit and not _is_past(pod.exit, job)), None),
        past_exit=next((exit for exit in own_exits if _is_past(exit, job)), None),
        first_missing=next((names.worker(job.name, index) for index in snapshot.missing_indexes), ""),
        trouble=_latest(pod.node_lost for pod in intact) or next(filter(None, troubles), None),
        slow=next((pod.name for pod in pending if pod.is_slow), None),
    )


def _started_with(snapshot: Snapshot) -> list[Pod]:
    """The workers of a rigid launcher, whose loss that of a later one must not hide."""
    attempt, launcher = snapshot.job.status.open_attempt, snapshot.launcher
    if not (attempt and launcher and launcher.command.elasticity is Elasticity.RIGID):
        return []
    return [pod for pod in snapshot.crew if (pod.number or 0) < attempt.workers < len(snapshot.crew)]


def _needed(job: MPIJob, wanted: int, scheduled: int) -> int:
    least = job.scheduling.min_available
    if least is None:
        return wanted
    if gangs.is_gang_scheduled(job) and job.spec.launcher_creation_policy != "WaitForWorkersReady":
        # The launcher fills one of the gang's places, so the scheduler may stop a worker short.
        least = min(least, max(scheduled, least - 1))
    return min(wanted, max(least, 1))


def _loss(worker: Pod) -> Cause | None:
    signs = (worker.stop, worker.node_lost, worker.exit, _restart(worker))
    sign = next(filter(None, signs), None)
    return sign if sign and not sign.own else None


def _crash(worker: Pod) -> Cause | None:
    if worker.deleting:  # It was dealt with, or it is a loss.
        return None
    sign = worker.stop or (worker.exit if is_dead(worker) else _restart(worker))
    return sign if sign and sign.own else None


def _is_past(exit: Cause, job: MPIJob) -> bool:
    """An exit that shows late belongs to the attempt that it ended, and not to the next."""
    last = job.status.last_ended_attempt
    return bool(last and last.launch_time and last.end_time and LONG_AGO < exit.time < last.end_time)


def _restart(worker: Pod) -> Cause | None:
    """What mpi-operator's workers went through before we took over is not held against the job."""
    return worker.last_crash if worker.job_uid else None


def _is_new(worker: Pod, job: MPIJob) -> bool:
    return worker.stamps.get(names.FAILURES_ANNOTATION) == str(job.status.failures)


def _is_outdated(pod: Pod, job: MPIJob, key: str) -> bool:
    if job.problems:
        return False
    template = job.template_digests[pod.role]
    has_old_key = bool(key) and pod.stamps.get(names.KEY_ANNOTATION, key) != key
    return has_old_key or pod.stamps.get(names.TEMPLATE_ANNOTATION, template) != template


def _latest(causes: Iterable[Cause | None]) -> Cause | None:
    return max(filter(None, causes), key=lambda cause: (cause.time, cause.pod), default=None)


def _first_give_up_time(pods: Iterable[Pod]) -> datetime | None:
    return min(filter(None, map(give_up_time, pods)), default=None)


def _launcher(snapshot: Snapshot, pod: Pod) -> Launcher:
    config_maps = (part for part in snapshot.parts if part.part is Part.CONFIG_MAP)
    gate_open = any(names.gate_key(pod.number or 0) in part.fields for part in config_maps)
    gated = pod.has_gate and pod.started is None
    return Launcher(
        pod=pod.name,
        elasticity=pod.command.elasticity,
        logs_aborts=pod.command.logs_aborts,
        created=pod.created,
        scheduled=pod.node is not None,
        started=pod.started,
        running=pod.live and pod.started is not None,
        live=pod.live,
        exit=pod.exit,
        exit_noticed=pod.exit_noticed or LONG_AGO,
        exit_is_doubtful=pod.exit_is_doubtful,
        about_to_end=pod.exit is not None and not (pod.ended or pod.has_running_sidecar),
        stop=pod.stop,
        give_up_time=give_up_time(pod),
        gated=gated,
        gate_open=gate_open,
        at_gate=pod.at_gate,
        refreshed=_refreshed(pod),
        published=snapshot.is_published(pod),
        outdated=_is_outdated(pod, snapshot.job, key=""),
        workers_at_creation=whole_number(pod.stamps.get(names.WORKERS_ANNOTATION)),
        hasty=names.HASTY_ANNOTATION in pod.stamps,
        trouble=None if pod.stop else pod.trouble or pod.node_lost,
        slow=pod.is_slow,
    )


def _refreshed(pod: Pod) -> datetime:
    with contextlib.suppress(ValueError, OverflowError):  # Anyone may have edited it.
        return datetime.fromisoformat(pod.stamps.get(names.REFRESHED_ANNOTATION, "")).astimezone(UTC)
    return LONG_AGO


def _unanswered(snapshot: Snapshot) -> Cause | None:
    pods = (pod for pod in (*snapshot.intact_crew, snapshot.launcher) if pod and pod.awaited_scheduler)
    if (pod := min(pods, key=lambda pod: (pod.created, pod.name), default=None)) is None:
        return None
    message = f"scheduler {pod.awaited_scheduler} has not looked at pod {pod.name}; check that it runs"
    return Cause(reason=waiting.SCHEDULER_SILENT, message=clip(message), pod=pod.name, time=pod.created)


def _batch_job(snapshot: Snapshot) -> BatchJob | None:
    if (batch := snapshot.batch_launcher) is None:
        return None
    return BatchJob(
        suspended=batch.suspended,
        deleting=batch.deleting,
        protected=batch.has_finalizer,
        verdict=batch.verdict,
    )


def _waits_for_claim(snapshot: Snapshot) -> bool:
    claim = snapshot.stored(Part.CLAIM)
    return claim is not None and claim.unbound and not any(pod.node for pod in snapshot.pods)


def _launcher_is_due(facts: Facts) -> bool:
    """The step that creates it writes the host list first."""
    attempt, workers = facts.status.open_attempt, facts.workers
    return bool(
        attempt and not attempt.adopted and not facts.launcher and workers.reachable >= workers.needed
    )


def _with_parts(facts: Facts, snapshot: Snapshot) -> Facts:
    drift = {
        part: stored.drift_from(wanted) if (stored := snapshot.stored(part)) else {"all"}
        for part, wanted in snapshot.wanted_parts.items()
    }
    wanted_group, group = snapshot.wanted_parts.get(Part.POD_GROUP), snapshot.stored(Part.POD_GROUP)
    return facts.but(
        faulty_parts=tuple(part for part, fields in drift.items() if fields - {hosts.DISCOVERY_SCRIPT}),
        hosts_changed=hosts.DISCOVERY_SCRIPT in drift[Part.CONFIG_MAP] and not _launcher_is_due(facts),
        claim_unbound=_waits_for_claim(snapshot),
        gang_unavailable=snapshot.unavailable_apis.get(wanted_group["apiVersion"]) if wanted_group else None,
        stray_group=any(
            part.part is Part.POD_GROUP and part is not group and not part.deleting for part in snapshot.parts
        ),
        gang_parked=snapshot.gang_is_parked,
        gang_waiting=clip(group.why_waiting) if group and group.why_waiting else None,
    )
