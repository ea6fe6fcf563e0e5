"""A list-and-watch cache that keeps a trimmed view of each object, grouped by job."""

import asyncio
import contextlib
import heapq
import itertools
import random
from collections.abc import Callable, Collection, Iterator
from typing import Generic, TypeVar

import structlog

from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError, KubeError
from mpiflow.kube.health import WatchHealth
from mpiflow.kube.resources import Object, Resource

View = TypeVar("View")
Key = tuple[str, str]  # A namespace and a name.

_log = structlog.get_logger()
_RECHECK_SECONDS = {404: 2, 403: 15}
_PATIENCE_SECONDS = 5
_SHORTEST_WATCH_SECONDS = 0.2


class Cache(Generic[View]):
    """`read` turns an object and its last view into a new view, or None to leave it out.
    `group` names the group that a view belongs to, within its namespace."""

    def __init__(
        self,
        kube: Kube,
        resource: Resource,
        *,
        namespace: str | None,
        read: Callable[[Object, View | None], View | None],
        group: Callable[[View], str],
        on_change: Callable[[Key], None],
        labels: str | None = None,
        optional: bool = False,
    ) -> None:
        self.resource = resource
        # The version of the last change. A cache that reaches it has seen all that this one has.
        self.event_version = 0
        # Why an optional kind cannot be watched for now: its CRD is missing, or we may not.
        self.unavailable: ApiError | None = None
        self.health = WatchHealth()
        self._kube, self._namespace, self._labels, self._optional = kube, namespace, labels, optional
        self._read, self._group, self._on_change = read, group, on_change
        self._version = 0
        self._views: dict[Key, View] = {}
        self._groups: dict[Key, dict[str, View]] = {}
        self._filled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters: list[tuple[int, int, asyncio.Future[None]]] = []
        self._doubts: list[asyncio.Future[None]] = []  # Of waiters that now want a fresh list.
        self._watching: asyncio.Timeout | None = None
        self._arrivals = itertools.count()

    def get(self, key: Key) -> View | None:
        return self._views.get(key)

    def members(self, group: Key) -> Collection[View]:
        return self._groups.get(group, {}).values()

    def groups(self) -> Iterator[Key]:
        return iter(list(self._groups))

    def views(self) -> Collection[View]:
        return self._views.values()

    async def filled(self) -> None:
        """Wait for the first list. Raises if the API server refuses it."""
        await asyncio.shield(self._filled)

    def is_behind(self, version: int) -> bool:
        return self._version < version and not self.unavailable

    async def reach(self, version: int) -> None:
        """Wait until the cache shows a write. A watch can fall silent, so in the end list again."""
        if self.is_behind(version):
            loop = asyncio.get_running_loop()
            reached = loop.create_future()
            heapq.heappush(self._waiters, (version, next(self._arrivals), reached))
            impatience = loop.call_later(_PATIENCE_SECONDS, self._doubt, reached)
            try:
                await reached
            finally:
                impatience.cancel()

    def _doubt(self, waiter: asyncio.Future[None]) -> None:
        self._doubts.append(waiter)
        if self._watching and not self._watching.expired():
            self._watching.reschedule(0)

    async def run(self) -> None:
        failures, listed = 0, False
        while True:
            try:
                while not listed or any(not waiter.done() for waiter in self._doubts):
                    await self._list()
                    listed = True
                await self._watch_until_doubted()
                self.health.worked()
                failures = 0
            except KubeError as error:
                status = error.status if isinstance(error, ApiError) else 0
                # Expired, or ahead of a restored etcd. Any other failure can resume where it was.
                listed = listed and status not in (403, 404, 410, 504)
                failures += 1
                await asyncio.sleep(self._handle(error, status, failures))

    def _handle(self, error: KubeError, status: int, failures: int) -> float:
        """Return how long to pause."""
        if isinstance(error, ApiError) and status in _RECHECK_SECONDS:
            if self._optional:
                self._replace_all({}, self._version, unavailable=error)
                self.health.worked()
                return _RECHECK_SECONDS[status]
            if not self._filled.done():
                self._filled.set_exception(error)
        self.health.failed(str(error))
        if status != 410:
            _log.warning("watch failed", resource=self.resource.key, error=str(error))
        return random.uniform(0.5, 1) * min(0.1 * 2.0 ** min(failures, 10), 3)

    async def _list(self) -> None:
        views: dict[Key, View] = {}
        version = newest = 0
        self._doubts = [waiter for waiter in self._doubts if not waiter.done()]
        answered = list(self._doubts)
        async for page in self._kube.pages(self.resource, self._namespace, labelSelector=self._labels):
            version = int(page["metadata"]["resourceVersion"])
            for item in page["items"]:
                newest = max(newest, int(item["metadata"]["resourceVersion"]))
                if (view := self._view(item)) is not None:
                    views[_key(item)] = view
        # We cannot know when an object went, only that it was before the list.
        self.event_version = version if self._views.keys() - views.keys() else max(newest, self.event_version)
        self._replace_all(views, version, unavailable=None)
        for waiter in answered:
            if not waiter.done():
                waiter.set_result(None)

    def _replace_all(self, views: dict[Key, View], version: int, unavailable: ApiError | None) -> None:
        availability_changed = (unavailable is None) != (self.unavailable is None)
        self.unavailable = unavailable
        for key in self._views.keys() | views.keys():
            self._store(key, views.get(key))
        self.event_version = min(self.event_version, version)
        self._advance(version)
        if not self._filled.done():
            self._filled.set_result(None)
        elif availability_changed:
            self._on_change(EVERYTHING)

    async def _watch_until_doubted(self) -> None:
        not_too_soon = asyncio.get_running_loop().time() + _SHORTEST_WATCH_SECONDS
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as self._watching:
                    await self._watch()
        finally:
            self._watching = None
        await asyncio.sleep(not_too_soon - asyncio.get_running_loop().time())  # Some proxies end it at once.

    async def _watch(self) -> None:
        events = self._kube.watch(
            self.resource, self._namespace, self._version, self.health.opened, labelSelector=self._labels
        )
        async with contextlib.aclosing(events):
            async for kind, item in events:
                version = int(item["metadata"]["resourceVersion"])
                if kind != "BOOKMARK":
                    self.event_version = version
                    self._store(_key(item), None if kind == "DELETED" else self._view(item))
                self._advance(version)

    def _view(self, item: Object) -> View | None:
        earlier = self._views.get(_key(item))
        try:
            return self._read(item, earlier)
        except Exception:  # One odd object must not blind us to the rest.
            _log.exception("cannot read an object", resource=self.resource.key, name="/".join(_key(item)))
            return earlier

    def _store(self, key: Key, view: View | None) -> None:
        namespace, name = key
        earlier = self._views.pop(key, None)
        touched = set()
        if earlier is not None:
            touched.add(group := (namespace, self._group(earlier)))
            del self._groups[group][name]
            if not self._groups[group]:
                del self._groups[group]
        if view is not None:
            touched.add(group := (namespace, self._group(view)))
            self._views[key] = view
            self._groups.setdefault(group, {})[name] = view
        if view != earlier:
            for group in touched:
                self._on_change(group)

    def _advance(self, version: int) -> None:
        self._version = version
        while self._waiters and (self._waiters[0][0] <= version or self.unavailable):
            if not (reached := heapq.heappop(self._waiters)[2]).done():
                reached.set_result(None)


# Reported as the changed group when a whole kind appears or goes.
EVERYTHING: Key = ("", "")


def _key(item: Object) -> Key:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]
