"""Fixtures for tests in which a real scheduler places the pods, and the simulator runs them."""

import pytest

from mpiflow.kube.resources import MPIJOBS
from mpiflow.local import LightCluster
from mpiflow.local.operator import Operator
from tests.api import roles
from tests.api.conftest import new_space
from tests.schedulers.room import Room


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, control_plane_tools):
    """One for each file, since Kueue's webhooks would get in the way of other tests."""
    with LightCluster(tmp_path_factory.mktemp("schedulers")) as made:
        made.install_crds()
        with Operator(roles.grant(made), log=made.state_dir / "logs" / "operator.log"):
            yield made


@pytest.fixture(scope="module")
def get_cluster(request):
    """So that a test that is skipped starts no cluster."""
    return lambda: request.getfixturevalue("cluster")


@pytest.fixture
async def room(scheduler, get_cluster):
    async with new_space(get_cluster(), bind=False) as space:
        yield Room(space.kube, space.namespace, scheduler)
        await space.kube.request("DELETE", MPIJOBS.path(space.namespace))
