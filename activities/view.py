"""The operator's caches, read as snapshots of one job."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from mpiflow.job import gangs, names, quantities, quotas, upstream
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.parts import Part, Stored
from mpiflow.job.pods import Pod
from mpiflow.job.snapshot import Snapshot
from mpiflow.job.status import Status
from mpiflow.job.steps import Versions
from mpiflow.job.upstream import BatchLauncher
from mpiflow.kube import resources
from mpiflow.kube.cache import Cache, Key
from mpiflow.kube.client import Kube
from mpiflow.kube.resources import Object, Resource

View = TypeVar("View")

_OURS = names.selector({names.OPERATOR_LABEL: names.OPERATOR})
_CATCH_UP_SECONDS = 5
_KEPT_FINAL_STATUSES = 256
_LIST_AGAIN_SECONDS = 20


@dataclass(frozen=True, slots=True)
class _Slice:
    job: str
    published: frozenset[tuple[str, str]]

    @classmethod
    def read(cls, manifest: Object) -> Self:
        ready = (each for each in manifest.get("endpoints") or () if each["conditions"].get("ready", True))
        published = ((each.get("hostname", ""), address) for each in ready for address in each["addresses"])
        return cls(manifest["metadata"]["labels"].get(names.JOB_LABEL, ""), frozenset(published))


class ClusterView:
    """Every replica keeps one, since any replica may run a job's next activity."""

    def __init__(self, kube: Kube, namespace: str | None, options: Options) -> None:
        self.kube, self.options, self._namespace = kube, options, namespace
        # Told the key of a job when it or one of its objects changes.
        self.listeners: list[Callable[[Key], None]] = []
        # Told a job's earlier and present state, for each event that the watch delivers.
        self.job_listeners: list[Callable[[MPIJob | None, MPIJob], None]] = []
        self.caches: dict[str, Cache[Any]] = {}
        # By uid. Scripts delete a job the moment that it ends, maybe before its workflow has noted how.
        self.final_statuses: dict[str, Status] = {}
        self._quota_waits: dict[str, dict[str, datetime]] = {}  # By namespace, then by job.
        self._changes: WeakValueDictionary[Key, asyncio.Event] = WeakValueDictionary()

        self.jobs = self._cache(resources.MPIJOBS, self._read_job, lambda job: job.name, labels=None)
        self.pods: Cache[Pod] = self._cache(
            resources.PODS,
            lambda pod, earlier: Pod.read(pod, earlier, datetime.now(UTC)),
            lambda pod: pod.job,
        )
        self.batch_jobs: Cache[BatchLauncher] = self._cache(
            resources.BATCH_JOBS, lambda job, _: BatchLauncher.read(job), lambda job: job.job, upstream.LABEL
        )
        self._slices: Cache[_Slice] = self._cache(
            resources.ENDPOINT_SLICES, lambda each, _: _Slice.read(each), lambda each: each.job
        )
        required = [resources.SERVICES, resources.CONFIG_MAPS, resources.SECRETS, resources.CLAIMS]
        required += [resources.NETWORK_POLICIES] if options.network_policy else []
        groups = [Resource.of(api, Part.POD_GROUP) for api in gangs.GROUP_APIS]
        self._parts: list[Cache[Stored]] = [
            self._cache(
                kind, lambda part, _: Stored.read(part), lambda part: part.job, optional=kind in groups
            )
            for kind in (*required, *groups)
        ]
        self._overheads: Cache[tuple[str, quantities.Resources]] = self._cache(
            resources.RUNTIME_CLASSES, _read_overhead, lambda _: "", labels=None, optional=True
        )

    def _cache(
        self,
        resource: Resource,
        read: Callable[[Object, View | None], View | None],
        group: Callable[[View], str],
        labels: str | None = _OURS,
        *,
        optional: bool = False,
    ) -> Cache[View]:
        cache = self.caches[resource.key] = Cache(
            self.kube,
            resource,
            namespace=self._namespace,
            read=read,
            group=group,
            on_change=self._notify,
            labels=labels,
            optional=optional,
        )
        return cache

    def _read_job(self, manifest: Object, earlier: MPIJob | None) -> MPIJob:
        job = MPIJob.read(manifest, self.options)
        if earlier and job.status.finished and not earlier.status.finished:
            self.final_statuses[job.uid] = job.status
            if len(self.final_statuses) > _KEPT_FINAL_STATUSES:
                del self.final_statuses[next(iter(self.final_statuses))]
        for listener in self.job_listeners:
            listener(earlier if earlier and earlier.uid == job.uid else None, job)
        return job

    def _index_quota_wait(self, key: Key) -> None:
        (namespace, name), job = key, self.jobs.get(key)
        if since := job and job.is_ours and not job.deleting and quotas.waiting_since(job.status):
            self._quota_waits.setdefault(namespace, {})[name] = since
        elif (waits := self._quota_waits.get(namespace)) and waits.pop(name, None) and not waits:
            del self._quota_waits[namespace]

    def _notify(self, key: Key) -> None:
        self._index_quota_wait(key)
        if change := self._changes.pop(key, None):
            change.set()
        for listener in self.listeners:
            listener(key)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as watches:
            for cache in self.caches.values():
                watches.create_task(cache.run())

    async def filled(self) -> None:
        await asyncio.gather(*(cache.filled() for cache in self.caches.values()))

    @property
    def versions(self) -> Versions:
        return {kind: cache.event_version for kind, cache in self.caches.items() if cache.event_version}

    async def reach(self, versions: Versions) -> None:
        for kind, version in versions.items():
            if (cache := self.caches.get(kind)) and cache.is_behind(version):
                async with asyncio.timeout(_LIST_AGAIN_SECONDS):
                    await cache.reach(version)

    async def shows_deletion(self, job: Key, resource: Resource, name: str, uid: str) -> None:
        """Wait until the cache has seen a deletion, whose reply carries no version to wait for."""
        cache = self.caches[resource.key]
        async with asyncio.timeout(_CATCH_UP_SECONDS):
            while (view := cache.get((job[0], name))) and view.uid == uid and not view.deleting:
                await self.next_change(job)

    async def next_change(self, job: Key) -> None:
        change = self._changes.setdefault(job, asyncio.Event())
        await change.wait()

    def snapshot(self, key: Key) -> Snapshot | None:
        """None unless there is a job for us to run."""
        job = self.jobs.get(key)
        if job is None or job.deleting or not job.is_ours:
            return None
        return Snapshot(
            job=job,
            now=datetime.now(UTC),
            labelled_pods=list(self.pods.members(key)),
            labelled_parts=[part for cache in self._parts for part in cache.members(key)],
            labelled_batch_jobs=list(self.batch_jobs.members(key)),
            published=frozenset().union(*(each.published for each in self._slices.members(key))),
            quota_waits=self._quota_waits.get(key[0], {}),
            overheads=dict(self._overheads.views()),
            unavailable_apis={
                cache.resource.api: _why_unavailable(cache) for cache in self._parts if cache.unavailable
            },
        )


def _read_overhead(manifest: Object, _: object) -> tuple[str, quantities.Resources]:
    return manifest["metadata"]["name"], quantities.parse_all(manifest.get("overhead", {}).get("podFixed"))


def _why_unavailable(cache: Cache[Stored]) -> str:
    if cache.unavailable and cache.unavailable.status == 403:
        return f"the operator may not watch {cache.resource.key}; grant it that"
    return f"the CRD {cache.resource.key} is not installed; install that scheduler, or choose another"
