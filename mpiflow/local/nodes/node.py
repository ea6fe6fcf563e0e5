"""One node: containerd and a kubelet, booted by boot.sh."""

import contextlib
import json
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mpiflow.local import process, tools
from mpiflow.local.credentials import Credentials
from mpiflow.local.errors import LocalClusterError
from mpiflow.local.images import catalog
from mpiflow.local.nodes import cgroups, network, runtime
from mpiflow.local.process import Server

_BOOT_SCRIPT = Path(__file__).with_name("boot.sh")
_UNSHARE = ("unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc")
_SOCKET = "/run/containerd/containerd.sock"


class Node(Server):
    """Killing it is like cutting a machine's power, and starting it again like a reboot."""

    def __init__(
        self,
        number: int,
        *,
        state_dir: Path,
        net: network.Network,
        parent_cgroups: Sequence[Path],
        credentials: Credentials,
        kubeconfig: Path,
        cluster_domain: str,
    ) -> None:
        name = f"node-{number}"
        self._net = net
        folder = state_dir / name
        for subfolder in ("lib", "log", "cni"):
            (folder / subfolder).mkdir(parents=True)
        (folder / "containerd.toml").write_text(_containerd_config(folder / "cni"))
        (folder / "cni" / "pods.conflist").write_text(json.dumps(_cni_config(number)))
        (folder / "kubelet.json").write_text(json.dumps(_kubelet_config(credentials, cluster_domain)))
        super().__init__(
            name,
            net.inside(*_UNSHARE, "sh", _BOOT_SCRIPT, *parent_cgroups),
            log=state_dir / "logs" / f"{name}.log",
            is_ready=lambda: Path(f"/proc/{self.pid}/root/run/node-has-containerd").exists(),
            env={
                "BRIDGE": network.BRIDGE,
                "CGROUP_VERSION": "2" if cgroups.is_v2() else "1",
                "GATEWAY": network.GATEWAY,
                "KUBECONFIG": str(kubeconfig),
                "KUBELET": str(tools.tool("kubelet")),
                "NODE_ADDRESS": network.node_address(number),
                "NODE_DIR": str(folder),
                "NODE_NAME": name,
                "PATH": runtime.search_path(),
                "POD_CIDR": network.pod_cidr(number),
            },
        )

    def kill(self) -> None:
        # The link goes first, or the dying processes would close their connections and so tell their peers.
        if self.running:
            with contextlib.suppress(LocalClusterError):
                process.run(*self._net.inside("ip", "link", "set", self.name, "down"))
        super().kill()

    def import_image(self, archive: Path) -> None:
        self._ctr("images", "import", archive)

    def signal_container(self, container_id: str, number: signal.Signals) -> None:
        """Signal a container's main process behind the kubelet's back. The ID is as in the pod's status."""
        self._ctr("tasks", "kill", f"--signal={number.name}", container_id.removeprefix("containerd://"))

    def _ctr(self, *args: str | Path) -> None:
        socket = f"/proc/{self.pid}/root{_SOCKET}"
        ctr = ("env", f"PATH={runtime.search_path()}", "ctr", f"--address={socket}", "--namespace=k8s.io")
        process.run(*ctr, *args)


def _containerd_config(cni_dir: Path) -> str:
    return f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]  # It would create /opt/containerd.
imports = []

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{catalog.PAUSE}"
restrict_oom_score_adj = true  # Root may lack CAP_SYS_RESOURCE.
disable_apparmor = true  # Its profile would stay loaded in the kernel.

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{runtime.cni_plugins()}"
conf_dir = "{cni_dir}"
"""


def _cni_config(number: int) -> dict[str, Any]:
    addresses = {"type": "host-local", "subnet": network.pod_cidr(number), "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": addresses}
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}


def _kubelet_config(credentials: Credentials, cluster_domain: str) -> dict[str, Any]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": str(credentials.ca)}},
        "tlsCertFile": str(credentials.certificate),
        "tlsPrivateKeyFile": str(credentials.key),
        "containerRuntimeEndpoint": f"unix://{_SOCKET}",
        "cgroupDriver": "cgroupfs",
        "clusterDNS": [network.DNS],
        "clusterDomain": cluster_domain,
        "resolvConf": "",
        "maxPods": 250,  # About as many as the node has addresses for.
        "oomScoreAdj": 0,
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        # The disk is the machine's and may be nearly full; images could not be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "50Mi", "nodefs.available": "100Mi"},
    }
