"""Fixtures shared by the test tiers."""

import os
from collections.abc import Callable, Iterator
from typing import NoReturn

import pytest

from mpiflow.local import FullCluster, LightCluster, LocalClusterError


@pytest.fixture(scope="session")
def cannot_run() -> Callable[[str], NoReturn]:
    """Skips with a reason, except in CI, where a tier that cannot run is a failure."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="session")
def control_plane_tools(cannot_run: Callable[[str], NoReturn]) -> None:
    try:
        for name in ("etcd", "helm", "kube-apiserver", "kubectl", "temporal"):
            LightCluster.tool(name)
    except LocalClusterError as error:
        cannot_run(str(error))


@pytest.fixture(scope="session")
def light_cluster(
    tmp_path_factory: pytest.TempPathFactory, control_plane_tools: None
) -> Iterator[LightCluster]:
    """A control plane with the CRDs installed, and Temporal. No operator, and nothing that runs pods."""
    with LightCluster(tmp_path_factory.mktemp("light-cluster")) as cluster:
        cluster.install_crds()
        yield cluster


@pytest.fixture(scope="session")
def real_nodes(cannot_run: Callable[[str], NoReturn], control_plane_tools: None) -> None:
    if reason := FullCluster.obstacle():
        cannot_run(f"Real nodes cannot run here: {reason}.")
