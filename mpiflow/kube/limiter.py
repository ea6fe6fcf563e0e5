"""One fair limit on requests in flight, which shrinks when the API server pushes back."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator

MOST_IN_FLIGHT = 64


class Limiter:
    """First come, first served. No caller queues more than a few requests, so each gets its turn."""

    def __init__(self, per_second: float | None = None, burst: int = 1) -> None:
        self._limit = float(MOST_IN_FLIGHT)
        self._in_flight = 0
        self._queue: deque[asyncio.Future[None]] = deque()
        self._interval = 1 / per_second if per_second else 0.0
        self._burst = burst
        self._next_start = 0.0

    @contextlib.asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        await self._pace()
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        self._admit()
        try:
            await turn
            yield
            self._limit = min(self._limit + 1 / self._limit, MOST_IN_FLIGHT)
        finally:
            if not turn.cancelled():
                self._in_flight -= 1
            self._admit()

    def back_off(self) -> None:
        self._limit = max(self._limit * 0.75, 2)

    def _admit(self) -> None:
        while self._queue and self._in_flight < int(self._limit):
            if not (turn := self._queue.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)

    async def _pace(self) -> None:
        if self._interval:
            now = time.monotonic()
            start = max(self._next_start, now - (self._burst - 1) * self._interval)
            self._next_start = start + self._interval
            await asyncio.sleep(start - now)
