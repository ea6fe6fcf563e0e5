"""A node of a test's own, whose pods' logs it writes and breaks."""

import contextlib

from mpiflow.local.credentials import Credentials
from mpiflow.local.kubelet import NODES, serving_logs


@contextlib.asynccontextmanager
async def node_with_logs(cluster, space):
    async with serving_logs(space.kube, Credentials.inside(cluster.state_dir), space.namespace) as logs:
        yield logs
    await space.kube.request("DELETE", NODES.path(name=logs.node))
