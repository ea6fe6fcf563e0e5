"""Serves /healthz, /readyz and /metrics."""

import contextlib
from collections.abc import AsyncIterator

import prometheus_client
import structlog
from aiohttp import web

from worker.errors import FatalError
from worker.lifecycle import Lifecycle
from worker.metrics import Metrics
from worker.settings import DEFAULT_HEALTH_PORT, Settings

_log = structlog.get_logger()


@contextlib.asynccontextmanager
async def serve(settings: Settings, lifecycle: Lifecycle, metrics: Metrics) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text=f"{lifecycle.phase}\n", status=200 if lifecycle.healthy else 503)

    async def readyz(_: web.Request) -> web.Response:
        text = f"{lifecycle.phase}; {lifecycle.watch_problem}".removesuffix("; ")
        return web.Response(text=f"{text}\n", status=200 if lifecycle.ready else 503)

    async def export(_: web.Request) -> web.Response:
        headers = {"Content-Type": prometheus_client.CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=await metrics.export(), headers=headers)

    health_port = DEFAULT_HEALTH_PORT if settings.health_port is None else settings.health_port
    routes: dict[int, list[web.RouteDef]] = {
        health_port: [web.get("/healthz", healthz), web.get("/readyz", readyz)]
    }
    routes.setdefault(settings.monitoring_port, []).append(web.get("/metrics", export))
    routes.pop(0, None)

    async with contextlib.AsyncExitStack() as servers:
        for port, its_routes in routes.items():
            application = web.Application()
            application.add_routes(its_routes)
            runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
            await runner.setup()
            servers.push_async_callback(runner.cleanup)
            try:
                await web.TCPSite(runner, settings.bind_address or None, port).start()
            except OSError as error:
                # On a workstation the default port is often taken, and nothing probes it.
                if settings.in_pod or port in (settings.health_port, settings.monitoring_port):
                    raise FatalError(f"cannot listen on port {port} ({error}); choose another") from error
                _log.info("the default health port is taken; choose one with --health-port", port=port)
        yield
