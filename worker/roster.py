"""Which workflows should run and which do: starts them, signals them, and mends the difference."""

import asyncio
from collections.abc import Container
from typing import Any

import structlog

from mpiflow.job.steps import JobRef, Lookup
from mpiflow.kube.cache import Key
from worker.subjects import Subjects
from worker.temporal import Temporal

_log = structlog.get_logger()
_CALLS_AT_ONCE = 32


class Roster:
    def __init__(self, subjects: Subjects[Any, Any], temporal: Temporal) -> None:
        self.unfinished: set[Key] = set()  # These should have a workflow.
        self.running: set[Key] = set()  # These do, as far as we know.
        self._subjects, self._temporal = subjects, temporal
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def start(self, key: Key) -> bool:
        """False means that a workflow is running already."""
        async with self._calls:
            started = await self._temporal.start(self._subjects, self._lookup(key))
        self.running.add(key)
        return started

    async def signal(self, key: Key) -> bool:
        """False means that no workflow is running."""
        async with self._calls:
            is_running = await self._temporal.wake(self._subjects, self._lookup(key))
        if not is_running:
            self.running.discard(key)
        return is_running

    async def dismiss(self, key: Key) -> None:
        """Wake a workflow for the last time, so that it ends."""
        await self.signal(key)
        self.running.discard(key)
        self.unfinished.discard(key)

    async def count_is_off(self) -> bool:
        return await self._temporal.count_running(self._subjects.workflow_type) != len(self.unfinished)

    async def mend(self, spared: Container[Key]) -> None:
        """Replace workflows that were terminated, failed or lost, and end those whose job is gone."""
        listed = await self._temporal.running_ids(self._subjects.workflow_type)
        expected = {self._subjects.workflow_id(key): key for key in self.unfinished}
        self.running.update(expected[workflow_id] for workflow_id in listed & expected.keys())
        if expected and not listed:
            await self._temporal.register()

        async def mend_one(workflow_id: str) -> None:
            namespace, _, name = workflow_id.removeprefix(self._subjects.id_prefix).partition("/")
            key = expected.get(workflow_id, (namespace, name))
            async with self._calls:
                if key in spared:
                    return
                if key not in self.unfinished:
                    await self._temporal.wake(self._subjects, self._lookup(key))
                elif await self._restart(key):
                    _log.info("started a workflow for a job that had none", job="/".join(key))

        await asyncio.gather(*map(mend_one, listed ^ expected.keys()))

    async def take_over_outdated(self) -> None:
        await self._temporal.take_over_outdated(self._subjects.workflow_type)

    async def _restart(self, key: Key) -> bool:
        if await self._temporal.start(self._subjects, self._lookup(key)):
            return True
        if not await self._temporal.take_over_if_stranded(self._subjects.workflow_id(key)):
            return False
        await self._temporal.start(self._subjects, self._lookup(key))  # In case it could only be ended.
        return True

    def _lookup(self, key: Key) -> Lookup:
        job = JobRef(namespace=key[0], name=key[1], uid=self._subjects.uid(key))
        return Lookup(job=job, versions=self._subjects.cluster.versions)
