"""How etcd and the Kubernetes servers are run. All of them listen on loopback only."""

from collections.abc import Sequence
from pathlib import Path

from mpiflow.local import loopback, tools
from mpiflow.local.credentials import Credentials
from mpiflow.local.process import Server

SERVICE_CIDR = "10.96.0.0/16"

# Nothing here reacts to a node that is missing or silent, which would disturb simulated pods.
NODELESS_CONTROLLERS = (
    "clusterrole-aggregation-controller",
    "deployment-controller",
    "disruption-controller",
    "endpointslice-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "replicaset-controller",
    "resourcequota-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "serviceaccount-token-controller",
)

_CLIENT_FLAGS = ("--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000")


class ControlPlane:
    def __init__(self, state_dir: Path) -> None:
        self.api_port = loopback.free_port()
        self.api_url = f"https://{loopback.HOST}:{self.api_port}"
        self.kubeconfig = state_dir / "kubeconfig"
        self.credentials = Credentials.inside(state_dir)
        self._state_dir = state_dir
        self._etcd_url = f"https://{loopback.HOST}:{loopback.free_port()}"

    def issue_credentials(self, addresses: Sequence[str]) -> None:
        self.credentials.generate([loopback.HOST, *addresses])
        self.credentials.write_kubeconfig(self.kubeconfig, self.api_url)

    def get(self, path: str) -> bytes | None:
        """Read from the API server; cheaper than kubectl, for polling."""
        return loopback.get(self.api_url + path, self.credentials.tls_context())

    def etcd(self) -> Server:
        peer_url = f"https://{loopback.HOST}:{loopback.free_port()}"
        flags = [
            f"--data-dir={self._state_dir / 'etcd'}",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            "--logger=zap",
        ]
        for side in ("", "peer-"):  # Whoever can write to etcd can run a privileged pod.
            flags += [
                f"--{side}client-cert-auth",
                f"--{side}trusted-ca-file={self.credentials.ca}",
                f"--{side}cert-file={self.credentials.certificate}",
                f"--{side}key-file={self.credentials.key}",
            ]
        return Server(
            "etcd",
            [tools.tool("etcd"), *flags],
            log=self._log("etcd"),
            is_ready=lambda: loopback.answers(f"{self._etcd_url}/health", self.credentials.tls_context()),
        )

    def api_server(self, *extra_flags: str) -> Server:
        ca, certificate, key = self.credentials.ca, self.credentials.certificate, self.credentials.key
        flags = [
            f"--bind-address={loopback.HOST}",
            f"--advertise-address={loopback.HOST}",
            "--endpoint-reconciler-type=none",  # An endpoint may not be a loopback address.
            f"--secure-port={self.api_port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={ca}",
            f"--etcd-servers={self._etcd_url}",
            f"--etcd-cafile={ca}",
            f"--etcd-certfile={certificate}",
            f"--etcd-keyfile={key}",
            f"--kubelet-client-certificate={certificate}",
            f"--kubelet-client-key={key}",
            "--kubelet-preferred-address-types=InternalIP",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # As on OpenShift.
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-cluster-ip-range={SERVICE_CIDR}",
            "--allow-privileged",
            "--watch-cache=false",  # The cache needs progress notifications that this etcd does not send.
            *extra_flags,
        ]
        return Server(
            "kube-apiserver",
            [tools.tool("kube-apiserver"), *flags],
            log=self._log("kube-apiserver"),
            is_ready=lambda: self.get("/readyz") is not None,
        )

    def controller_manager(self, controllers: Sequence[str]) -> Server:
        flags = [
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--root-ca-file={self.credentials.ca}",
            f"--service-account-private-key-file={self.credentials.key}",
            *_CLIENT_FLAGS,
        ]
        return Server(
            "kube-controller-manager",
            [tools.tool("kube-controller-manager"), *flags],
            log=self._log("kube-controller-manager"),
            # Pods are refused until their namespace has its service account.
            is_ready=lambda: self.get("/api/v1/namespaces/default/serviceaccounts/default") is not None,
        )

    def scheduler(self) -> Server:
        command = [str(tools.tool("kube-scheduler")), f"--kubeconfig={self.kubeconfig}", *_CLIENT_FLAGS]
        return Server("kube-scheduler", command, log=self._log("kube-scheduler"))

    def _log(self, name: str) -> Path:
        return self._state_dir / "logs" / f"{name}.log"
