"""The blocking client: the asyncio one, run on a thread of its own."""

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import queue
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from typing import Concatenate, ParamSpec, Self, TypeVar

from mpiflow.client.aio import AsyncClient
from mpiflow.client.errors import ClientError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_READ_AHEAD = 10_000
_CATCH_UP_SECONDS = 0.02


class _Loop:
    """A thread's loop, so that the client also works where one runs already, as in a notebook."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="mpiflow", daemon=True)
        self._thread.start()

    def run(self, work: Callable[[], Awaitable[Result]]) -> Result:
        with self._start(work) as future:
            return future.result()

    def iterate(self, items: AsyncGenerator[Result]) -> Generator[Result]:
        """Reads ahead, since a trip between the threads for each item would be most of a long log's cost."""
        arrived = queue.SimpleQueue[Result | None]()

        async def read() -> None:
            async with contextlib.aclosing(items):
                async for item in items:
                    arrived.put(item)
                    while arrived.qsize() > _READ_AHEAD:  # noqa: ASYNC110 - another thread takes them
                        await asyncio.sleep(_CATCH_UP_SECONDS)

        with self._start(read) as reading:
            reading.add_done_callback(lambda _: arrived.put(None))
            while (item := arrived.get()) is not None:
                yield item
            reading.result()

    @contextlib.contextmanager
    def _start(self, work: Callable[[], Awaitable[Result]]) -> Iterator[concurrent.futures.Future[Result]]:
        async def call() -> Result:
            return await work()

        if self._loop.is_closed():
            raise ClientError("the client is closed")
        future = asyncio.run_coroutine_threadsafe(call(), self._loop)
        try:
            yield future
        except concurrent.futures.CancelledError:
            raise ClientError("the client is closed") from None
        finally:
            future.cancel()  # After Ctrl-C, or a loop that was left early.

    def stop(self, client: AsyncClient) -> None:
        async def wind_up() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            await self._loop.shutdown_asyncgens()
            await client.__aexit__()

        ending = asyncio.run_coroutine_threadsafe(wind_up(), self._loop)
        ending.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._loop.stop))
        if threading.current_thread() is not self._thread:
            self._thread.join()
            self._loop.close()


def _blocking(
    method: Callable[Concatenate[AsyncClient, Arguments], Awaitable[Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @functools.wraps(method)
    def call(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._loop.run(lambda: method(self._client, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[AsyncClient, Arguments], AsyncGenerator[Result]],
) -> Callable[Concatenate["Client", Arguments], Generator[Result]]:
    @functools.wraps(method)
    def iterate(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Generator[Result]:
        yield from self._loop.iterate(method(self._client, *args, **kwargs))

    return iterate


class Client:
    """`AsyncClient`'s methods, blocking. Threads may share one. It needs no `with`, but allows it."""

    def __init__(
        self,
        namespace: str | None = None,
        *,
        context: str | None = None,
        kubeconfig: str | os.PathLike[str] | None = None,
    ) -> None:
        self._client = AsyncClient(namespace, context=context, kubeconfig=kubeconfig)
        self._loop = _Loop()
        self._stop = weakref.finalize(self, self._loop.stop, self._client)
        try:
            self._loop.run(self._client.__aenter__)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop()

    @property
    def namespace(self) -> str:
        return self._client.namespace

    submit = _blocking(AsyncClient.submit)
    get = _blocking(AsyncClient.get)
    list = _blocking(AsyncClient.list)
    describe = _blocking(AsyncClient.describe)
    history = _blocking(AsyncClient.history)
    logs = _iterating(AsyncClient.logs)
    watch = _iterating(AsyncClient.watch)
    wait = _blocking(AsyncClient.wait)
    suspend = _blocking(AsyncClient.suspend)
    resume = _blocking(AsyncClient.resume)
    scale = _blocking(AsyncClient.scale)
    restart = _blocking(AsyncClient.restart)
    cancel = _blocking(AsyncClient.cancel)
    delete = _blocking(AsyncClient.delete)
    submit_trial = _blocking(AsyncClient.submit_trial)
    run_trial = _blocking(AsyncClient.run_trial)
    submit_sweep = _blocking(AsyncClient.submit_sweep)
    get_sweep = _blocking(AsyncClient.get_sweep)
    list_sweeps = _blocking(AsyncClient.list_sweeps)
    watch_sweep = _iterating(AsyncClient.watch_sweep)
    wait_sweep = _blocking(AsyncClient.wait_sweep)
    stop_sweep = _blocking(AsyncClient.stop_sweep)
    delete_sweep = _blocking(AsyncClient.delete_sweep)
