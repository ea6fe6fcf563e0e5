"""Follows one object through dropped connections and restarts of the API server."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TypeVar

import tenacity

from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError, KubeError, UnreachableError
from mpiflow.kube.resources import Object, Resource

Result = TypeVar("Result")

RETRY_SECONDS = 1


def _will_pass(error: BaseException) -> bool:
    """Whether asking again may help."""
    if isinstance(error, ApiError):
        return error.status in (408, 410, 429) or error.status >= 500
    return isinstance(error, UnreachableError)


@tenacity.retry(retry=tenacity.retry_if_exception(_will_pass), wait=tenacity.wait_fixed(RETRY_SECONDS))
async def patiently(read: Callable[[], Awaitable[Result]]) -> Result:
    return await read()


async def follow(kube: Kube, resource: Resource, first: Object) -> AsyncGenerator[Object]:
    """Yield `first` and then each later version, until that very object is deleted."""
    namespace, name, uid = (first["metadata"][key] for key in ("namespace", "name", "uid"))
    selector = f"metadata.name={name}"
    yield first
    seen = version = first["metadata"]["resourceVersion"]
    while True:
        try:
            if version is None:
                page = (
                    await kube.request("GET", resource.path(namespace), query={"fieldSelector": selector})
                ).body
                item = next((item for item in page["items"] if item["metadata"]["uid"] == uid), None)
                if item is None:
                    return
                version = page["metadata"]["resourceVersion"]
                if item["metadata"]["resourceVersion"] != seen:
                    seen = item["metadata"]["resourceVersion"]
                    yield item
            async for kind, item in kube.watch(resource, namespace, version, fieldSelector=selector):
                version = item["metadata"]["resourceVersion"]
                if kind == "DELETED":
                    return
                if kind != "BOOKMARK":
                    seen = version
                    yield item
        except KubeError as error:
            if not _will_pass(error):
                raise
            if isinstance(error, ApiError) and error.status in (410, 504):  # Too old, or too new.
                version = None
            await asyncio.sleep(RETRY_SECONDS)
