"""The kinds of object that we address, and their URLs."""

from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

Object = dict[str, Any]


@dataclass(frozen=True)
class Resource:
    api: str
    kind: str
    plural: str
    namespaced: bool = True

    @classmethod
    def of(cls, api: str, kind: str) -> Self:
        """For kinds whose plural is regular."""
        plural = (
            f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}es" if kind.endswith("s") else f"{kind}s"
        )
        return cls(api, kind, plural.lower())

    @property
    def key(self) -> str:
        """As kubectl spells it: `pods`, `mpijobs.kubeflow.org`."""
        return f"{self.plural}.{self.api.rpartition('/')[0]}".rstrip(".")

    @property
    def api_path(self) -> str:
        return f"/apis/{self.api}" if "/" in self.api else f"/api/{self.api}"

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str = "") -> str:
        scope = ["namespaces", namespace] if namespace and self.namespaced else []
        segments = filter(None, [*scope, self.plural, name, subresource])
        return "/".join([self.api_path, *(quote(segment, safe="") for segment in segments)])


MPIJOBS = Resource.of("kubeflow.org/v2beta1", "MPIJob")
MPISWEEPS = Resource.of("mpiflow.io/v1alpha1", "MPISweep")
PODS = Resource.of("v1", "Pod")
SERVICES = Resource.of("v1", "Service")
CONFIG_MAPS = Resource.of("v1", "ConfigMap")
SECRETS = Resource.of("v1", "Secret")
CLAIMS = Resource.of("v1", "PersistentVolumeClaim")
EVENTS = Resource.of("v1", "Event")
BATCH_JOBS = Resource.of("batch/v1", "Job")
LEASES = Resource.of("coordination.k8s.io/v1", "Lease")
ENDPOINT_SLICES = Resource.of("discovery.k8s.io/v1", "EndpointSlice")
NETWORK_POLICIES = Resource.of("networking.k8s.io/v1", "NetworkPolicy")
DISRUPTION_BUDGETS = Resource.of("policy/v1", "PodDisruptionBudget")
NAMESPACES = Resource("v1", "Namespace", "namespaces", namespaced=False)
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
