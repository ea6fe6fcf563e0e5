"""A cluster that the user has named, borrowed for the demo where real nodes cannot run."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from mpiflow.job import crd, names
from mpiflow.local import process, tools
from mpiflow.local.errors import LocalClusterError
from mpiflow.local.kubectl import Kubectl


def connect(state_dir: Path, *, context: str | None, kubeconfig: str | None) -> Kubectl:
    """Return a kubectl whose kubeconfig is a private copy of that one context."""
    chosen = [f"--context={context}"] * bool(context) + [f"--kubeconfig={kubeconfig}"] * bool(kubeconfig)
    kubectl = Kubectl(state_dir / "kubeconfig")
    kubectl.kubeconfig.write_text(
        process.run(tools.tool("kubectl"), *chosen, "config", "view", "--minify", "--flatten")
    )
    try:
        kubectl("get", "--raw=/version", "--request-timeout=10s")
    except LocalClusterError as error:
        last_line = str(error).splitlines()[-1]
        raise LocalClusterError(f"Could not reach {context or kubeconfig}. Is it up? {last_line}") from error
    return kubectl


@contextlib.contextmanager
def crds(kubectl: Kubectl) -> Iterator[None]:
    """Install our CRDs for the length of the block, unless they are there already."""
    job_crd = f"{names.PLURAL}.{names.GROUP}"
    wanted = {definition["metadata"]["name"]: definition for definition in crd.definitions()}
    present = kubectl("get", "crd", *wanted, "--ignore-not-found", "--output=name")
    if job_crd in present and not _is_ours(kubectl, job_crd):
        raise LocalClusterError(
            f"This cluster has another operator's {job_crd} CRD, which the demo will not replace. "
            "Name a cluster without it."
        )
    missing = [name for name in wanted if name not in present]
    if not missing:
        yield
        return
    try:
        kubectl.install_crds(*(wanted[name] for name in missing))
        yield
    finally:
        for name in missing:
            with contextlib.suppress(LocalClusterError):
                # Deleting a CRD deletes its objects, and someone may have made one meanwhile.
                if not kubectl.get(name, "--all-namespaces")["items"]:
                    kubectl("delete", "crd", name)


@contextlib.contextmanager
def namespace(kubectl: Kubectl) -> Iterator[str]:
    """Make a namespace, and the default one of `kubectl`, for the length of the block."""
    name = f"mpiflow-demo-{secrets.token_hex(3)}"
    kubectl("create", "namespace", name)
    try:
        kubectl("config", "set-context", "--current", f"--namespace={name}")
        yield name
    finally:
        kubectl("delete", "namespace", name, "--wait=false")


def _is_ours(kubectl: Kubectl, name: str) -> bool:
    attempts = "{.spec.versions[*].schema.openAPIV3Schema.properties.status.properties.attempts.type}"
    return bool(kubectl("get", "crd", name, f"--output=jsonpath={attempts}"))
