"""Checks that the cluster is fit for us."""

from mpiflow.client import installation
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError, KubeError
from worker.errors import FatalError


async def check_crd(kube: Kube) -> None:
    try:
        problem = await installation.crd_problem(kube)
    except ApiError as error:
        raise FatalError(
            f"Kubernetes at {kube.server} refused us ({error}); check the credentials"
        ) from error
    except KubeError as error:
        raise FatalError(f"{error}; start the cluster, or point KUBECONFIG at another") from error
    if problem:
        raise FatalError(problem)
