"""Serves simulated pods' logs to the API server, as a kubelet does."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from aiohttp import web

from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import Resource
from mpiflow.local import loopback
from mpiflow.local.credentials import Credentials

NODES = Resource("v1", "Node", "nodes", namespaced=False)


class Logs:
    """By the pod's name. A log is empty until something is written to it."""

    def __init__(self, node: str) -> None:
        self.node = node
        self._lines: dict[str, list[tuple[str, bytes]]] = {}
        self._hang_ups = 0

    def write(self, pod: str, *lines: str | bytes) -> None:
        log = self._lines.setdefault(pod, [])
        for line in lines:
            stamp = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}{len(log) % 1000:03}Z"
            log.append((stamp, line if isinstance(line, bytes) else line.encode() + b"\n"))

    def forget(self, pod: str) -> None:
        del self._lines[pod]

    def hang_up(self) -> None:
        """End the open streams, as when a container exits or a connection drops."""
        self._hang_ups += 1

    async def serve(self, request: web.Request) -> web.StreamResponse:
        lines = self._lines.setdefault(request.match_info["pod"], [])
        query, hang_ups = request.query, self._hang_ups
        sent = max(len(lines) - int(query.get("tailLines", len(lines))), 0)
        response = web.StreamResponse()
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            while True:
                fresh, sent = lines[sent:], len(lines)
                for stamp, line in fresh:
                    if stamp[:19] >= query.get("sinceTime", "")[:19]:
                        await response.write(f"{stamp} ".encode() * ("timestamps" in query) + line)
                if "follow" not in query or hang_ups != self._hang_ups:
                    break
                await asyncio.sleep(0.02)
        return response


@contextlib.asynccontextmanager
async def serving_logs(kube: Kube, credentials: Credentials, node: str) -> AsyncIterator[Logs]:
    """Register a Node of that name, and answer for its kubelet."""
    logs = Logs(node)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(credentials.certificate, credentials.key)
    application = web.Application()
    application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", logs.serve)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, loopback.HOST, 0, ssl_context=tls).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": loopback.HOST}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": runner.addresses[0][1]}},
        }
        with ignoring(409):
            await kube.request("POST", NODES.path(), {"metadata": {"name": node}})
        await kube.patch(NODES.path(name=node, subresource="status"), {"status": status})
        yield logs
    finally:
        await runner.cleanup()
