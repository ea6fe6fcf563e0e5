"""Fixtures for tests on real nodes, with real pods and a real mpirun."""

import contextlib
import uuid

import pytest

from mpiflow.local import FullCluster, LocalClusterError, janitor
from mpiflow.local.images import catalog
from mpiflow.local.operator import Operator
from tests.api import roles
from tests.pods.harness import Job


@pytest.fixture(scope="session")
def full_cluster(cannot_run, real_nodes, tmp_path_factory):
    """Two nodes with the CRDs installed. DNS is not cached, as on a cluster made by kubeadm."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(janitor.temporary_folder())
        (folder / "logs").symlink_to(tmp_path_factory.mktemp("full-cluster-logs"))  # These are kept.
        try:
            cluster = FullCluster(folder, nodes=2, images=[*catalog.MPI_IMAGES, catalog.INTEL_MPI])
        except LocalClusterError as error:
            cannot_run(str(error))
        stack.enter_context(cluster).install_crds()
        yield cluster


@pytest.fixture(scope="session")
def submit(full_cluster):
    """Submits a manifest in a new namespace, with the operator running, and returns its Job."""

    def submit(manifest):
        return Job.submit(full_cluster.kubectl, f"test-{uuid.uuid4().hex[:8]}", manifest)

    with Operator(roles.grant(full_cluster), log=full_cluster.state_dir / "logs" / "operator.log"):
        yield submit
