"""Requests to the API server, as plain JSON."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlencode

import aiohttp
import tenacity
from kubernetes.aio.client.rest import RESTClientObject

from mpiflow.kube import config, decoding
from mpiflow.kube.errors import ApiError, ConfigError, UnreachableError, ignoring
from mpiflow.kube.limiter import Limiter
from mpiflow.kube.resources import Object, Resource

Query = Mapping[str, str | int | None]

_JSON = "application/json"
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=20)
_WATCH_SECONDS = 60
_PAGE_SIZE = 500
# An API server that has just started denies everything until it has read the roles.
_WARM_UP_SECONDS = 10
_DENIAL = re.compile(r'is forbidden: User ".*" cannot ')


@dataclass(frozen=True)
class Reply:
    body: Object
    warnings: list[str]

    @property
    def version(self) -> int:
        return int(self.body.get("metadata", {}).get("resourceVersion") or 0)


def _may_repeat(state: tenacity.RetryCallState) -> bool:
    """After a 401 or a 429 the server has done nothing, so even a POST can be sent again."""
    error = state.outcome.exception() if state.outcome else None
    is_read = state.args[1] == "GET"
    return isinstance(error, ApiError) and (error.status in (401, 429) or (is_read and error.status >= 500))


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, ApiError) else None
    return min(asked or 0, 3) + tenacity.wait_random_exponential(0.05, max=1)(state)


class Kube:
    """Use as `async with Kube(target) as kube`."""

    def __init__(
        self,
        target: config.Target | None = None,
        *,
        limiter: Limiter | None = None,
        on_response: Callable[[str, int], None] = lambda method, status: None,
    ) -> None:
        self._target = target or config.Target()
        self._limiter = limiter or Limiter()
        self._on_response = on_response
        self._transports: list[RESTClientObject] = []
        self._warm_after = 0.0
        self._reloading = asyncio.Lock()
        self.default_namespace = "default"

    async def __aenter__(self) -> Self:
        await self._load_credentials()
        return self

    async def __aexit__(self, *_: object) -> None:
        for transport in self._transports:
            await transport.close()

    @property
    def server(self) -> str:
        return str(self._transports[-1].configuration.host)

    @property
    def authority_file(self) -> str | None:
        path: str | None = self._transports[-1].configuration.ssl_ca_cert
        return path

    async def get(self, resource: Resource, namespace: str | None, name: str) -> Object | None:
        with ignoring(404):
            return (await self.request("GET", resource.path(namespace, name))).body
        return None

    async def version_of(self, resource: Resource, namespace: str, name: str) -> str | None:
        with ignoring(404):
            return str(
                (await self.request("GET", resource.path(namespace, name), accept=_METADATA_ONLY)).version
            )
        return None

    async def pages(
        self, resource: Resource, namespace: str | None, **query: str | None
    ) -> AsyncIterator[Object]:
        token = None
        while True:
            paging = {**query, "limit": _PAGE_SIZE, "continue": token}
            page = (await self.request("GET", resource.path(namespace), query=paging)).body
            for item in page["items"]:  # Built-in kinds leave these out of a list's items.
                item.update(apiVersion=resource.api, kind=resource.kind)
            yield page
            if not (token := page["metadata"].get("continue")):
                return

    async def items(self, resource: Resource, namespace: str | None, **query: str | None) -> list[Object]:
        return [item async for page in self.pages(resource, namespace, **query) for item in page["items"]]

    async def create(self, manifest: Object, **query: str) -> Reply:
        path = Resource.of(manifest["apiVersion"], manifest["kind"]).path(
            manifest["metadata"].get("namespace")
        )
        return await self.request("POST", path, manifest, query=query, accept=_METADATA_ONLY)

    async def replace(self, manifest: Object) -> Reply:
        resource, metadata = Resource.of(manifest["apiVersion"], manifest["kind"]), manifest["metadata"]
        path = resource.path(metadata.get("namespace"), metadata["name"])
        return await self.request("PUT", path, manifest, accept=_METADATA_ONLY)

    async def patch(
        self, path: str, patch: Object | list[Object], *, strategic: bool = False, **query: str
    ) -> Reply:
        """A list is a JSON patch, and a mapping is a merge patch."""
        kind = "json" if isinstance(patch, list) else "strategic-merge" if strategic else "merge"
        content_type = f"application/{kind}-patch+json"
        return await self.request(
            "PATCH", path, patch, query=query, accept=_METADATA_ONLY, content_type=content_type
        )

    async def delete(self, path: str, uid: str, **options: object) -> Reply | None:
        """Delete that very object. None means that it is gone already."""
        with ignoring(404, 409):
            return await self.request("DELETE", path, {"preconditions": {"uid": uid}, **options})
        return None

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        accept: str = _JSON,
        content_type: str = _JSON,
    ) -> Reply:
        headers = {"Accept": accept, "Content-Type": content_type}
        content, warnings = await self._exchange(method, path, body, query, headers)
        return Reply(self._decode(content), warnings)

    @tenacity.retry(
        retry=_may_repeat,
        wait=_pause,
        stop=tenacity.stop_after_attempt(5),
        reraise=True,
    )
    async def _exchange(
        self, method: str, path: str, body: object, query: Query | None, headers: dict[str, str]
    ) -> tuple[bytes, list[str]]:
        async with self._limiter.slot(), self._open(method, path, body, query, headers, _TIMEOUT) as response:
            warnings = [_warning_text(header) for header in response.headers.getall("Warning", ())]
            return await response.read(), warnings

    async def stream(
        self,
        path: str,
        query: Query,
        *,
        quiet_seconds: float | None = None,
        on_open: Callable[[], None] = lambda: None,
    ) -> AsyncGenerator[bytes]:
        """A response as it arrives, for logs and watches."""
        timeout = aiohttp.ClientTimeout(sock_connect=5, sock_read=quiet_seconds)
        async with self._open("GET", path, None, query, {"Accept": "*/*"}, timeout) as response:
            on_open()
            async for chunk in response.content.iter_any():
                yield chunk

    async def watch(
        self,
        resource: Resource,
        namespace: str | None,
        version: int | str,
        on_open: Callable[[], None] = lambda: None,
        /,
        **selectors: str | None,
    ) -> AsyncGenerator[tuple[str, Object]]:
        """Events after a version, for about a minute. Raises a 410 if the version is too old."""
        query: dict[str, str | int | None] = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        query |= {"resourceVersion": version, **selectors}
        rest = b""
        chunks = self.stream(
            resource.path(namespace), query, quiet_seconds=_WATCH_SECONDS + 10, on_open=on_open
        )
        async with contextlib.aclosing(chunks):
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(None, lines):
                    event = self._decode(line)
                    if event["type"] == "ERROR":
                        raise _api_error(event["object"].get("code", 500), event["object"])
                    yield event["type"], event["object"]

    def _decode(self, content: bytes) -> Object:
        try:
            decoded: Object = decoding.decode(content)
        except ValueError as error:  # Such as a load balancer's own page.
            raise UnreachableError(f"what answers at {self.server} does not send JSON") from error
        return decoded

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        body: object,
        query: Query | None,
        headers: dict[str, str],
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        transport = self._transports[-1]
        settings = transport.configuration
        parameters = urlencode({name: value for name, value in (query or {}).items() if value is not None})
        url = f"{settings.host}{path}?{parameters}".removesuffix("?")
        headers = {**headers, "User-Agent": "mpiflow"}
        if token := await settings.get_api_key_with_prefix("BearerToken", alias="authorization"):
            headers["Authorization"] = token.strip()
        try:
            response = (await transport.request(method, url, headers, body, None, timeout)).response
            async with response:
                self._on_response(method, response.status)
                if response.status >= 400:
                    raise await self._failure(response, transport)
                yield response
        except (aiohttp.ClientError, TimeoutError, OSError) as error:
            self._on_response(method, 0)
            self._warm_after = time.monotonic() + _WARM_UP_SECONDS
            cause = str(error) or type(error).__name__
            raise UnreachableError(f"cannot reach Kubernetes at {settings.host}: {cause}") from error

    async def _failure(self, response: aiohttp.ClientResponse, transport: RESTClientObject) -> ApiError:
        content = await response.read()
        if response.status == 429:
            self._limiter.back_off()
        if response.status == 401:  # Tokens and certificates are rotated on disk or by a plugin.
            async with self._reloading:
                if transport is self._transports[-1]:
                    await self._load_credentials()
        is_status = response.content_type == _JSON and content.startswith(b"{")
        status = self._decode(content) if is_status else {"message": content.decode(errors="replace").strip()}
        if time.monotonic() < self._warm_after and _DENIAL.search(status.get("message", "")):
            return _api_error(503, status)
        retry_after = response.headers.get("Retry-After", "")
        return _api_error(response.status, status, float(retry_after) if retry_after.isdecimal() else None)

    async def _load_credentials(self) -> None:
        settings, self.default_namespace = await config.load(self._target)
        try:
            self._transports.append(RESTClientObject(settings))
        except OSError as error:
            raise ConfigError(f"the kubeconfig's certificates cannot be loaded: {error}") from error
        # The one before may still carry watches. Any older has outlived them, or its credentials.
        while len(self._transports) > 2:
            await self._transports.pop(0).close()


def _api_error(code: int, status: Object, retry_after: float | None = None) -> ApiError:
    return ApiError(code, status.get("reason", ""), status.get("message") or f"HTTP {code}", retry_after)


def _warning_text(header: str) -> str:
    return re.sub(r'^299 \S+ "|"$', "", header).replace('\\"', '"')
