"""Prometheus metrics: mpi-operator's, ours, and the Temporal SDK's."""

import logging
import socket
from collections import Counter as Tally
from collections.abc import Callable, Iterator

import aiohttp
import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    PrometheusConfig,
    Runtime,
    TelemetryConfig,
    TelemetryFilter,
)

from activities.view import ClusterView
from mpiflow.job import names, report
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.status import Outcome, State, Status

_SECONDS = (1, 2, 4, 8, 15, 30, 60, 120, 300, 600, 1800, 3600, 14400)


class Metrics(Collector):
    """Jobs are counted by the leader from changes of stored status, and so once, whatever is retried."""

    def __init__(self, *, exported: bool) -> None:
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        self._view: ClusterView | None = None
        self._is_leader: Callable[[], bool] = lambda: False
        self._exported = exported
        self._sdk_address: str | None = None

        self._created = Counter("mpi_operator_jobs_created", "MPIJobs created", registry=registry)
        self._succeeded = Counter("mpi_operator_jobs_successful", "MPIJobs that succeeded", registry=registry)
        self._failed = Counter("mpi_operator_jobs_failed", "MPIJobs that failed", registry=registry)
        leader = Gauge("mpi_operator_is_leader", "Whether this replica holds the Lease", registry=registry)
        leader.set_function(lambda: self._is_leader())
        self._attempts = Counter(
            "mpiflow_attempts", "Ended attempts", ["outcome", "reason"], registry=registry
        )
        self._to_running = Histogram(
            "mpiflow_time_to_running_seconds",
            "From a start or resume to Running",
            buckets=_SECONDS,
            registry=registry,
        )
        self._to_recover = Histogram(
            "mpiflow_time_to_recover_seconds",
            "From a lost attempt to Running",
            buckets=_SECONDS,
            registry=registry,
        )
        self._requests = Counter(
            "mpiflow_api_requests",
            "Kubernetes requests; code 0 had no answer",
            ["method", "code"],
            registry=registry,
        )
        self._temporal_up = Gauge(
            "mpiflow_temporal_up", "Whether Temporal answered the leader", registry=registry
        )
        self._temporal_up.set(1)
        prometheus_client.ProcessCollector(registry=registry)
        registry.register(self)

    def temporal_runtime(self) -> Runtime:
        """The SDK has an exporter of its own. It stays on loopback, and we pass its page on."""
        exporter = None
        if self._exported:
            # It cannot report a port that it has picked, so pick one just before it listens.
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self._sdk_address = f"127.0.0.1:{probe.getsockname()[1]}"
            exporter = PrometheusConfig(bind_address=self._sdk_address, durations_as_seconds=True)
        logs = LoggingConfig(
            TelemetryFilter("WARN", "ERROR"), LogForwardingConfig(logging.getLogger("temporalio.core"))
        )
        return Runtime(
            telemetry=TelemetryConfig(logging=logs, metrics=exporter), worker_heartbeat_interval=None
        )

    def follow(self, view: ClusterView, is_leader: Callable[[], bool]) -> None:
        self._view, self._is_leader = view, is_leader
        view.job_listeners.append(self._count_change)

    def count_request(self, method: str, status: int) -> None:
        self._requests.labels(method, status).inc()

    def set_temporal_up(self, up: bool) -> None:
        self._temporal_up.set(up)

    def _count_change(self, before: MPIJob | None, job: MPIJob) -> None:
        if before is None or not job.is_ours or not self._is_leader():
            return
        old, new = before.status, job.status
        if new.conditions and not old.conditions:
            self._created.inc()
        if new.finished and not old.finished:
            (self._succeeded if new.holds("Succeeded") else self._failed).inc()
        known = old.last_ended_attempt.number if old.last_ended_attempt else 0
        for attempt in new.attempts:
            if attempt.end_time and attempt.number > known:
                self._attempts.labels(attempt.outcome, attempt.reason).inc()
        if new.holds("Running") and not old.holds("Running"):
            self._time_start(new)

    def _time_start(self, status: Status) -> None:
        running = status.open_attempt and status.open_attempt.running_time
        last = status.last_ended_attempt
        if running and last and last.end_time and last.outcome is not Outcome.STOPPED:
            self._to_recover.observe((running - last.end_time).total_seconds())
        elif running and status.start_time:
            since = max(status.start_time, last.end_time) if last and last.end_time else status.start_time
            self._to_running.observe((running - since).total_seconds())

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """From the cache, so that a job's series goes when it does."""
        jobs = (
            [job for job in self._view.jobs.views() if job.is_ours]
            if self._view and self._is_leader()
            else []
        )
        info = GaugeMetricFamily(
            "mpi_operator_job_info", "One for each MPIJob", labels=["launcher", "namespace"]
        )
        for job in jobs:
            info.add_metric([names.launcher_host(job.name), job.namespace], 1)
        yield info

        by_state = GaugeMetricFamily("mpiflow_jobs", "MPIJobs by state", labels=["state"])
        states = Tally(job.status.state for job in jobs)
        for state in State:
            by_state.add_metric([state], states[state])
        yield by_state

        by_reason = GaugeMetricFamily(
            "mpiflow_jobs_waiting", "MPIJobs by what they wait for", labels=["reason"]
        )
        waits = filter(None, (job.status.condition(report.WAITING) for job in jobs))
        for reason, count in Tally(wait.reason for wait in waits).items():
            by_reason.add_metric([reason], count)
        yield by_reason

        watches = GaugeMetricFamily(
            "mpiflow_watch_up", "Whether this replica can watch a kind", labels=["resource"]
        )
        for resource, cache in self._view.caches.items() if self._view else ():
            watches.add_metric([resource], not cache.health.outage)
        yield watches

    async def export(self) -> bytes:
        page = prometheus_client.generate_latest(self._registry)
        if self._sdk_address:
            async with aiohttp.request("GET", f"http://{self._sdk_address}/metrics") as response:
                page += await response.read()
        return page
