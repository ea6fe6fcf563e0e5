"""The pinned programs that the local cluster is made of."""

from pathlib import Path

from mpiflow.local import conda

KUBERNETES_VERSION = "1.34.3"

_KUBERNETES_SERVER = ("kubernetes-server", KUBERNETES_VERSION)
_PACKAGE_OF = {
    "coredns": ("coredns", "1.8.4"),
    "docker-compose": ("docker-compose", "5.5.1"),
    "etcd": ("etcd", "3.4.16"),
    "helm": ("kubernetes-helm", "4.2.0"),
    "kube-apiserver": _KUBERNETES_SERVER,
    "kube-controller-manager": _KUBERNETES_SERVER,
    "kube-scheduler": _KUBERNETES_SERVER,
    "kubectl": ("kubernetes-client", KUBERNETES_VERSION),
    "kubelet": ("kubernetes-node", KUBERNETES_VERSION),
    "temporal": ("temporalio-cli", "1.7.0"),
}


def tool(name: str) -> Path:
    """Return the path of a program, fetching it on first use."""
    package, version = _PACKAGE_OF[name]
    return conda.environment(package, [f"{package}=={version}"]) / "bin" / name
