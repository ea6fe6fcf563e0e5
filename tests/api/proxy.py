"""Stands between an operator and the API server, on loopback, and makes trouble."""

import asyncio
import json
import random
import ssl
from collections import Counter
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web

from mpiflow.job import names
from mpiflow.local import loopback

_PASSED_ON = ("Accept", "Authorization", "Content-Type")
_REFUSALS = {"409": "Conflict", "429": "TooManyRequests", "500": "InternalError", "503": "ServiceUnavailable"}
# The chance of each, for every request or for every event of a watch.
REQUEST_FAULTS = dict.fromkeys([*_REFUSALS, "504 after the fact", "lost reply"], 0.008) | {
    "no answer": 0.0005
}
WATCH_FAULTS = {"dropped watch": 0.004, "expired watch": 0.001}


def kind_of_write(method, path, body):
    """Such as `POST pods launcher` or `PATCH pods finalizers`."""
    resource, *rest = path.partition("/namespaces/")[2].split("/")[1:]
    kind = [method, resource, *rest[1:]]
    if method == "DELETE" and not rest:
        kind.append("collection")
    elif (method, resource) == ("POST", "pods"):
        kind.append(json.loads(body)["metadata"]["labels"][names.ROLE_LABEL])
    elif (method, resource) == ("PATCH", "pods"):
        patch = json.loads(body)
        kind += (field.rpartition("/")[2] for field in patch.get("spec", patch["metadata"]) if field != "uid")
    return " ".join(kind)


class Trouble:
    """What the proxies of one test are to do, and a count of what they have done."""

    def __init__(self, seed=0):
        self.random = random.Random(seed)
        self.injected = Counter()
        self.traps = set()  # ("before" or "after", a kind of write): the next such request gets no answer.
        self.revoked_tokens = set()
        self.withheld_paths = set()  # Requests for these wait until they are taken off the list.
        self.broken_watches = {}  # By path: the status code or the text with which each watch is answered.

    def roll(self, chances):
        for fault, chance in chances.items():
            # The first of each kind comes early, so that even a short run has them all.
            if self.random.random() < (chance if self.injected[fault] else 0.05):
                self.injected[fault] += 1
                return fault
        return None


class Proxy:
    """An async context manager. It has no credentials, and passes the operator's token on."""

    def __init__(self, cluster, trouble):
        self.trouble = trouble
        self.stormy = False  # Whether to inject faults and spring traps.
        self.trapped = asyncio.Event()
        self.url = f"http://{loopback.HOST}:{loopback.free_port()}"
        self._cluster = cluster

    async def __aenter__(self):
        tls = ssl.create_default_context(cafile=self._cluster.state_dir / "ca.crt")
        connector = aiohttp.TCPConnector(ssl=tls, limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, loopback.HOST, urlsplit(self.url).port).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request):
        body = await request.read()
        while request.path in self.trouble.withheld_paths:  # noqa: ASYNC110 - tests edit a plain set
            await asyncio.sleep(0.05)
        if request.headers["Authorization"].removeprefix("Bearer ") in self.trouble.revoked_tokens:
            self.trouble.injected["401"] += 1
            return _failure(401, "Unauthorized")
        if "watch" in request.query and (answer := self.trouble.broken_watches.get(request.path)):
            return web.Response(text=answer) if isinstance(answer, str) else _failure(answer, "Injected")
        write = None if request.method == "GET" else kind_of_write(request.method, request.path, body)
        chances = {fault: chance for fault, chance in REQUEST_FAULTS.items() if write or fault != "409"}
        fault = self.trouble.roll(chances) if self.stormy else None
        if fault in _REFUSALS:
            return _failure(int(fault), _REFUSALS[fault])
        if fault == "no answer":
            await asyncio.Future()
        await self._spring(("before", write))
        try:
            return await self._forward(request, body, write, fault)
        except aiohttp.ClientError:
            return _hang_up(request)

    async def _forward(self, request, body, write, fault):
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        url = self._cluster.api_url + request.raw_path
        async with self._session.request(request.method, url, data=body or None, headers=headers) as reply:
            if reply.ok:
                await self._spring(("after", write))
            if fault:
                return _hang_up(request) if fault == "lost reply" else _failure(504, "Timeout")
            if reply.ok and "watch" in request.query:
                return await self._relay_watch(request, reply)
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    async def _relay_watch(self, request, reply):
        response = web.StreamResponse()
        await response.prepare(request)
        async for line in reply.content:
            match self.trouble.roll(WATCH_FAULTS) if self.stormy else None:
                case "dropped watch":
                    await response.write(line[: len(line) // 2])
                    return _hang_up(request)
                case "expired watch":
                    error = {"type": "ERROR", "object": _status(410, "Expired")}
                    await response.write(f"{json.dumps(error)}\n".encode())
                    break
            await response.write(line)
        return response

    async def _spring(self, trap):
        if self.stormy and trap in self.trouble.traps:
            self.trouble.traps.remove(trap)
            self.trouble.injected[" ".join(["kill", *trap])] += 1
            self.trapped.set()
            await asyncio.Future()  # Until the operator is dead.


def _status(code, reason):
    return {
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": f"injected {code}",
    }


def _failure(code, reason):
    return web.json_response(_status(code, reason), status=code)


def _hang_up(request):
    if request.transport:
        request.transport.abort()
    return web.Response()
