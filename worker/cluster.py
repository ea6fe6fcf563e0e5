"""Checks that the cluster is fit for us, and tells it from other clusters."""

import hashlib
import ssl
from pathlib import Path

from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError, KubeError, ignoring
from mpiflow.kube.resources import MPIJOBS, NAMESPACES
from worker.errors import FatalError

_INSTALL = "mpiflow crd | kubectl apply --server-side --force-conflicts -f -"


async def check_crd(kube: Kube) -> None:
    """Through discovery, which needs no permission. Only our CRD has the scale subresource."""
    served: set[str] = set()
    try:
        with ignoring(404):
            served = {
                each["name"] for each in (await kube.request("GET", MPIJOBS.api_path)).body["resources"]
            }
    except ApiError as error:
        raise FatalError(
            f"Kubernetes at {kube.server} refused us ({error}); check the credentials"
        ) from error
    except KubeError as error:
        raise FatalError(f"{error}; start the cluster, or point KUBECONFIG at another") from error
    if MPIJOBS.plural not in served:
        raise FatalError(f"the MPIJob CRD ({MPIJOBS.api}) is not installed; run: {_INSTALL}")
    if f"{MPIJOBS.plural}/scale" not in served:
        raise FatalError(
            "the installed MPIJob CRD is mpi-operator's, and would drop mpiflow's spec and status fields; "
            f"replace it, which keeps every job, with: {_INSTALL}"
        )


async def identity(kube: Kube) -> dict[str, str]:
    """Marks that set this cluster apart, strongest first. A Role cannot read the first."""
    marks = {}
    with ignoring(403):
        if system := await kube.get(NAMESPACES, None, "kube-system"):
            marks["uid"] = system["metadata"]["uid"]
    if kube.authority_file:
        marks["authority"] = _fingerprint(Path(kube.authority_file))
    return marks or {"server": kube.server}


def _fingerprint(bundle: Path) -> str:
    first_certificate = bundle.read_text().partition(ssl.PEM_FOOTER)[0].partition(ssl.PEM_HEADER)[2]
    return hashlib.sha256("".join(first_certificate.split()).encode()).hexdigest()
