"""Puts the API server some milliseconds away."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from mpiflow.local import loopback


@contextlib.asynccontextmanager
async def delayed(url: str, round_trip: float) -> AsyncIterator[str]:
    """Yield the URL of a relay that holds every byte for half the round trip, each way."""
    target = urlsplit(url)

    async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        in_transit: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        async def deliver() -> None:
            while (packet := await in_transit.get())[1]:
                await asyncio.sleep(packet[0] - loop.time())
                if not sink.is_closing():
                    sink.write(packet[1])
            sink.close()

        delivering = asyncio.create_task(deliver())
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 16):
                in_transit.put_nowait((loop.time() + round_trip / 2, data))
        in_transit.put_nowait((0, b""))
        await delivering

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(target.hostname, target.port)
        with contextlib.suppress(asyncio.CancelledError):  # Python 3.11 logs it as an error.
            await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    port = loopback.free_port()
    async with await asyncio.start_server(relay, loopback.HOST, port):
        yield f"https://{loopback.HOST}:{port}"
