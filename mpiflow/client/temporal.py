"""Finds Temporal, and mpiflow's place in it. The operator shares this."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from mpiflow.client.errors import TemporalError
from mpiflow.job import names
from mpiflow.job.model import digest

CLAIM_ID = "mpiflow:cluster"
RPC_TIMEOUT = timedelta(seconds=10)
_LATEST_POLL = timedelta(seconds=90)  # A worker's long poll lasts a minute.

ATTRIBUTES = (names.NAMESPACE_ATTRIBUTE, names.STATE_ATTRIBUTE, names.QUEUE_ATTRIBUTE)


@contextlib.asynccontextmanager
async def connect(**options: Any) -> AsyncIterator[Client]:
    """By Temporal's standard settings. A request that fails within the block is explained too."""
    address = "its address"
    try:
        config = ClientConfig.load_client_connect_config()
        address = config.setdefault("target_host", "localhost:7233")
        if key := config.get("api_key"):  # A Secret made from a file ends in a newline.
            config["api_key"] = key.strip()
        async with asyncio.timeout(RPC_TIMEOUT.total_seconds()):
            client = await Client.connect(**config, **options)
        yield client
    except (RuntimeError, ValueError, TimeoutError, RPCError) as error:
        cause = " ".join(str(error).split())[:200] or "no answer"
        raise TemporalError(
            f"cannot use Temporal at {address} ({cause}); start one with `temporal server start-dev`, "
            "or set TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE"
        ) from error


async def claimant(client: Client) -> dict[str, str]:
    """The marks of the Kubernetes cluster that this Temporal namespace serves."""
    claim = await client.get_workflow_handle(CLAIM_ID).describe(rpc_timeout=RPC_TIMEOUT)
    marks: dict[str, str] = await claim.memo_value("cluster")
    return marks


def task_queue(cluster: dict[str, str], watched_namespace: str | None) -> str:
    return f"mpiflow/{digest(cluster)[:8]}/{watched_namespace or '*'}"


async def why_attributes_fail(client: Client) -> str | None:
    """A query needs no more permission than a worker has."""
    try:
        query = " AND ".join(f"{name} = 'x'" for name in ATTRIBUTES)
        await client.count_workflows(query, rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        return error.message
    return None


async def is_polled(client: Client, queue: str) -> bool:
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    reply = await client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
    since = datetime.now(UTC) - _LATEST_POLL
    return any(poller.last_access_time.ToDatetime(UTC) > since for poller in reply.pollers)
