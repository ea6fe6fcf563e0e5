"""Reads pods' logs, across attempts and dropped connections."""

import asyncio
import contextlib
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass

from mpiflow.client import pods, watching
from mpiflow.client.errors import NotFoundError
from mpiflow.client.job import Job
from mpiflow.job import names
from mpiflow.job.pods import Pod
from mpiflow.job.status import Attempt
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError, KubeError
from mpiflow.kube.resources import MPIJOBS, PODS

_log = logging.getLogger("mpiflow")
_STAMP = re.compile(r"(\d{4}-\d\d-\d\dT\S+) ")
# A stream from a dead node hangs rather than ends, and so does one from an idle worker.
_QUIET_SECONDS = 10


@dataclass(frozen=True)
class LogLine:
    text: str  # With no line end.
    pod: str
    attempt: int | None  # None for a worker, which may serve several.


@dataclass(frozen=True)
class LogReader:
    kube: Kube
    job: Job
    container: str | None
    tail: int | None  # Of the first pod that is read.
    limit_bytes: int | None = None

    async def launcher(self, number: int | None) -> AsyncGenerator[LogLine]:
        attempt = _choose(self.job, number)
        async for line in self._read(await self._launcher_of(attempt)):
            yield line

    async def worker(self, index: int) -> AsyncGenerator[LogLine]:
        name = names.worker(self.job.name, index)
        if (pod := await pods.get(self.kube, self.job, name)) is None:
            raise NotFoundError(f"there is no pod {name}; {self.job.summary}")
        async for line in self._read(pod):
            yield line

    async def follow_launchers(self, number: int | None) -> AsyncGenerator[LogLine]:
        """That attempt's, or else the latest's, and then each later one's until the job has ended."""
        first = number or max(self.job.status.attempt, 1)
        if self.job.finished:
            first = _choose(self.job, number).number
        job, tail = self.job, self.tail
        while True:
            job = await self._until_launched(job, first)
            if (attempt := next(iter(_launched(job, first)), None)) is None:
                return
            try:
                async for line in self._follow(await self._launcher_of(attempt), tail):
                    yield line
            except NotFoundError as error:
                _log.warning("%s", error)
            first, tail = attempt.number + 1, None

    async def follow_worker(self, index: int) -> AsyncGenerator[LogLine]:
        """Each pod that takes this worker's place, until the job has ended."""
        name, tail, done = names.worker(self.job.name, index), self.tail, None
        if index >= self.job.resolved.worker_count:
            raise NotFoundError(f"there is no {name}: the job has {self.job.resolved.worker_count} workers")
        while True:
            over = await self._is_over()
            pod = await self._look(name)
            if pod and pod.started and (pod.uid, pod.started) != done:
                async for line in self._follow(pod, tail):
                    yield line
                done, tail = (pod.uid, pod.started), None
            elif over:
                return
            else:
                await asyncio.sleep(watching.RETRY_SECONDS)

    async def _until_launched(self, job: Job, first: int) -> Job:
        async with contextlib.aclosing(watching.follow(self.kube, MPIJOBS, job.manifest)) as versions:
            async for manifest in versions:
                if (job := Job(manifest)).finished or _launched(job, first):
                    return job
        raise job.deleted_error()

    async def _launcher_of(self, attempt: Attempt) -> Pod:
        if attempt.adopted:  # A batch Job named its pods.
            found = await pods.of(self.kube, self.job, names.LAUNCHER)
            pod = next((pod for pod in reversed(found) if pod.number is None), None)
        else:
            pod = await self._look(names.launcher(self.job.name, attempt.number))
        if pod is None:
            gone = f"the log of attempt {attempt.number} is gone, as its pod was deleted"
            raise NotFoundError(
                f"{gone} after the attempt ended ({attempt.message})" if attempt.message else gone
            )
        return pod

    async def _read(self, pod: Pod) -> AsyncIterator[LogLine]:
        try:
            async for line in self._cursor(pod, self.tail).read(follow=False):
                yield line
        except ApiError as error:  # The kubelet's errors do not say what they are about.
            raise ApiError(
                error.status, error.reason, f"cannot read the log of {pod.name}: {error}"
            ) from None

    async def _follow(self, first: Pod, tail: int | None) -> AsyncIterator[LogLine]:
        """Until this run of the container has ended and all that it wrote has been read."""
        cursor, warned = self._cursor(first, tail), False
        pod: Pod | None = first
        while pod and (pod.uid, pod.started) == (first.uid, first.started):
            last_read = not pod.live or (pod.role == names.WORKER and await self._is_over())
            try:
                async for line in cursor.read(follow=not last_read):
                    yield line
            except KubeError as error:
                if isinstance(error, ApiError) and error.status != 404:
                    if error.status in (401, 403) or (self.container and error.status == 400):
                        raise
                    if not warned:
                        _log.warning("cannot read the log of %s: %s", first.name, error)
                        warned = True
            if last_read:
                return
            if (pod := await self._look(first.name)) and pod.live:
                await asyncio.sleep(watching.RETRY_SECONDS)

    async def _look(self, name: str) -> Pod | None:
        return await watching.patiently(lambda: pods.get(self.kube, self.job, name))

    async def _is_over(self) -> bool:
        live = await watching.patiently(lambda: self.kube.get(MPIJOBS, self.job.namespace, self.job.name))
        return live is None or Job(live).uid != self.job.uid or Job(live).finished

    def _cursor(self, pod: Pod, tail: int | None) -> "_Cursor":
        return _Cursor(self.kube, self.job.namespace, pod, self.container or pod.main, tail, self.limit_bytes)


@dataclass
class _Cursor:
    """Each read goes on where the last one stopped."""

    kube: Kube
    namespace: str
    pod: Pod
    container: str
    tail: int | None
    limit_bytes: int | None
    _latest: str = ""  # The kubelet's stamps have one width, so they sort as text.

    async def read(self, *, follow: bool) -> AsyncIterator[LogLine]:
        attempt = (self.pod.number or 1) if self.pod.role == names.LAUNCHER else None
        known = self._latest  # sinceTime drops the fraction of a second, so some lines come again.
        query: dict[str, str | int | None] = {"container": self.container, "timestamps": "true"}
        query |= {"sinceTime": known} if known else {"tailLines": self.tail, "limitBytes": self.limit_bytes}
        query |= {"follow": "true"} if follow else {}
        path = PODS.path(self.namespace, self.pod.name, "log")
        async for raw in _lines(
            self.kube.stream(path, query, quiet_seconds=_QUIET_SECONDS if follow else 60)
        ):
            text = raw.decode(errors="replace").removesuffix("\r")
            if stamp := _STAMP.match(text):
                if stamp[1] <= known:
                    continue
                self._latest, text = max(self._latest, stamp[1]), text[stamp.end() :]
            yield LogLine(text, self.pod.name, attempt)


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    pieces: list[bytes] = []  # A progress bar makes one line of many chunks.
    async for chunk in chunks:
        *ends, start = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*pieces, end])
            pieces.clear()
        pieces.append(start)
    if rest := b"".join(pieces):
        yield rest


def _attempts(job: Job) -> Sequence[Attempt]:
    if not job.status.observed_generation and "Launcher" in job.status.replica_statuses:
        return [Attempt(number=1, start_time=job.created, adopted=True)]  # mpi-operator ran it.
    return job.status.attempts


def _launched(job: Job, first: int = 1) -> list[Attempt]:
    return [each for each in _attempts(job) if each.number >= first and (each.launch_time or each.adopted)]


def _choose(job: Job, number: int | None) -> Attempt:
    launched = _launched(job)
    if chosen := [each for each in launched if number in (None, each.number)]:
        return chosen[-1]
    if not launched:
        advice = " (for a worker's, add --worker N)" if job.resolved.worker_count else ""
        raise NotFoundError(f"no launcher has started, so there is no log{advice}; {job.summary}")
    kept = ", ".join(str(each.number) for each in launched)
    raise NotFoundError(f"{job.name} has no log of attempt {number}; choose one of: {kept}")
