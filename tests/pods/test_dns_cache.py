"""With a DNS cache, a name that is asked for too early stays unknown for 30 s."""

import pytest

from mpiflow.local import FullCluster, janitor
from mpiflow.local.images import catalog
from mpiflow.local.operator import Operator
from tests.api import roles
from tests.pods.harness import Job, pi_job


@pytest.mark.usefixtures("real_nodes")
def test_jobs_take_one_attempt_with_a_dns_cache_and_another_cluster_domain():
    images = [catalog.OPEN_MPI_4, catalog.MPICH]
    with (
        janitor.temporary_folder() as folder,
        FullCluster(folder, dns_cache=True, cluster_domain="cluster.test", images=images) as cluster,
    ):
        cluster.install_crds()
        with Operator(roles.grant(cluster), "--cluster-domain=cluster.test", log=folder / "operator.log"):
            jobs = [Job.submit(cluster.kubectl, f"job-{n}", pi_job(image)) for n, image in enumerate(images)]

            for job in jobs:
                [attempt] = job.until_succeeded()
                job.assert_computed_pi_on_workers(attempt)
