"""Serves pods' logs to the API server as a kubelet does, with what a test writes and breaks."""

import asyncio
import collections
import contextlib
import ssl
from datetime import UTC, datetime

from aiohttp import web

from mpiflow.kube.resources import Resource
from mpiflow.local.credentials import Credentials

NODES = Resource("v1", "Node", "nodes", namespaced=False)


class Logs:
    def __init__(self, node):
        self.node = node
        self._lines = collections.defaultdict(list)
        self._hang_ups = 0

    def write(self, pod, *lines):
        for line in lines:
            stamp = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}{len(self._lines[pod]):03}Z"
            self._lines[pod].append((stamp, line if isinstance(line, bytes) else line.encode() + b"\n"))

    def forget(self, pod):
        del self._lines[pod]

    def hang_up(self):
        """End the open streams, as when a container exits or a connection drops."""
        self._hang_ups += 1

    async def serve(self, request):
        lines, query, hang_ups = self._lines[request.match_info["pod"]], request.query, self._hang_ups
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
async def node_with_logs(cluster, space):
    logs, credentials = Logs(space.namespace), Credentials.inside(cluster.state_dir)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(credentials.certificate, credentials.key)
    application = web.Application()
    application.router.add_get("/containerLogs/{namespace}/{pod}/{container}", logs.serve)
    runner = web.AppRunner(application, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": runner.addresses[0][1]}},
        }
        await space.kube.request("POST", NODES.path(), {"metadata": {"name": logs.node}, "status": status})
        yield logs
    finally:
        await runner.cleanup()
        await space.kube.request("DELETE", NODES.path(name=logs.node))
