"""Checks that a cluster is fit for us, and tells it from other clusters. The operator shares this."""

import hashlib
import ssl
from pathlib import Path

from mpiflow.job.crd import INSTALL_CRDS
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import MPIJOBS, NAMESPACES, Resource


async def served(kube: Kube, resource: Resource) -> set[str]:
    """The resources of its API. Discovery needs no permission."""
    with ignoring(404):
        return {each["name"] for each in (await kube.request("GET", resource.api_path)).body["resources"]}
    return set()


async def crd_problem(kube: Kube) -> str | None:
    """Only our CRD has the scale subresource."""
    resources = await served(kube, MPIJOBS)
    if MPIJOBS.plural not in resources:
        return f"the MPIJob CRD ({MPIJOBS.api}) is not installed; run: {INSTALL_CRDS}"
    if f"{MPIJOBS.plural}/scale" not in resources:
        return (
            "the installed MPIJob CRD is mpi-operator's, and would drop mpiflow's spec and status fields; "
            f"replace it, which keeps every job, with: {INSTALL_CRDS}"
        )
    return None


async def identity(kube: Kube) -> dict[str, str]:
    """Marks that set this cluster apart, strongest first. A Role cannot read the first."""
    marks = {}
    with ignoring(403):
        if system := await kube.get(NAMESPACES, None, "kube-system"):
            marks["uid"] = system["metadata"]["uid"]
    if kube.authority_file:
        marks["authority"] = _fingerprint(Path(kube.authority_file))
    return marks or {"server": kube.server}


def is_same_cluster(ours: dict[str, str], theirs: dict[str, str]) -> bool:
    """By the strongest mark that both have."""
    return next((ours[mark] == theirs[mark] for mark in ours if mark in theirs), False)


def _fingerprint(bundle: Path) -> str:
    first_certificate = bundle.read_text().partition(ssl.PEM_FOOTER)[0].partition(ssl.PEM_HEADER)[2]
    return hashlib.sha256("".join(first_certificate.split()).encode()).hexdigest()
