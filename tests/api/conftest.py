"""Fixtures for tests against a real API server and Temporal, with simulated pods."""

import asyncio
import contextlib
import uuid

import pytest
from temporalio.client import Client

from mpiflow.kube.client import Kube
from mpiflow.kube.config import Target
from mpiflow.kube.resources import NAMESPACES, Resource
from mpiflow.local import LightCluster
from mpiflow.local.operator import Operator
from mpiflow.local.simulator import PodSimulator
from tests.api import roles
from tests.api.command import Command
from tests.api.harness import Space


@contextlib.asynccontextmanager
async def new_space(cluster, **simulation):
    namespace = f"test-{uuid.uuid4().hex[:8]}"
    async with Kube(Target(str(cluster.kubeconfig))) as kube:
        await kube.request("POST", NAMESPACES.path(), {"metadata": {"name": namespace}})
        space = Space(kube, namespace)
        await space.until_exists(Resource.of("v1", "ServiceAccount"), "default")
        async with PodSimulator(cluster.kubeconfig, namespace, **simulation) as simulator:
            space.simulator = simulator
            yield space


@pytest.fixture(scope="session")
def operator(light_cluster):
    """One operator with default settings and the chart's roles, for every namespace."""
    with Operator(roles.grant(light_cluster), log=light_cluster.state_dir / "operator.log") as running:
        yield running


@pytest.fixture
async def space(light_cluster, operator):
    """A new namespace, in which the operator and the pod simulator are at work."""
    async with new_space(light_cluster) as made:
        yield made


@pytest.fixture
async def temporal(light_cluster):
    return await Client.connect(light_cluster.temporal_address)


@pytest.fixture(scope="session")
def bare_cluster(tmp_path_factory, control_plane_tools):
    """A second cluster, for tests that start, stop or configure the operator themselves."""
    with LightCluster(tmp_path_factory.mktemp("bare-cluster")) as cluster:
        cluster.install_crds()
        yield cluster


@pytest.fixture
async def bare_space(bare_cluster):
    async with new_space(bare_cluster) as made:
        yield made


@pytest.fixture
async def start_operator(bare_cluster, bare_space, tmp_path):
    """Starts operators that watch `bare_space` alone, under the chart's roles, and stops them afterwards."""
    with contextlib.ExitStack() as running:

        async def start(*flags, **chart_values):
            log = tmp_path / f"operator-{uuid.uuid4().hex[:4]}.log"
            flags = ("--namespace", bare_space.namespace, *flags)
            env = await asyncio.to_thread(roles.grant, bare_cluster, *flags, **chart_values)
            operator = Operator(env, *flags, log=log)
            return await asyncio.to_thread(running.enter_context, operator)

        yield start


@pytest.fixture
def cli(light_cluster, space):
    """The `mpiflow` command, in `space`."""
    return Command(light_cluster.env, space.namespace)
