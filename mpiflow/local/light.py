"""Light mode: a real control plane and Temporal, with no nodes and no need for root."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from mpiflow.job import crd
from mpiflow.local import control_plane, tools
from mpiflow.local.kubectl import Kubectl
from mpiflow.local.process import Server
from mpiflow.local.temporal import TemporalServer


class LightCluster:
    """A context manager. Nothing runs pods here; `state_dir` should be new, and holds the logs."""

    tool = staticmethod(tools.tool)

    def __init__(self, state_dir: Path, api_flags: Sequence[str] = ()) -> None:
        self._api_flags = api_flags
        self.state_dir = state_dir.resolve()
        self.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._control_plane = control_plane.ControlPlane(self.state_dir)
        self._temporal = TemporalServer(self.state_dir)
        self.kubeconfig = self._control_plane.kubeconfig
        self.kubectl = Kubectl(self.kubeconfig)
        self.api_url = self._control_plane.api_url
        self.temporal_address = self._temporal.address
        self.ui_url = self._temporal.ui_url
        self.env = {"KUBECONFIG": str(self.kubeconfig), "TEMPORAL_ADDRESS": self.temporal_address}
        self.servers: dict[str, Server] = {}

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    @property
    def pids(self) -> dict[str, int]:
        return {name: server.pid for name, server in self.servers.items() if server.running}

    def install_crds(self) -> None:
        self.kubectl.install_crds(*crd.definitions())
        # Its garbage collector would take up to 30 s to learn of the new kinds.
        controllers = self.servers["kube-controller-manager"]
        controllers.stop()
        controllers.start()

    def wipe_temporal(self) -> None:
        """Bring Temporal back at the same address with no workflows."""
        self._temporal.wipe()

    def _start(self) -> None:
        plane = self._control_plane
        plane.issue_credentials([])
        self._launch(self._temporal, wait=False)
        self._launch(plane.etcd())
        self._launch(plane.api_server(*self._api_flags))
        self._launch(plane.controller_manager(control_plane.NODELESS_CONTROLLERS))
        self._temporal.start()

    def _launch(self, server: Server, *, wait: bool = True) -> None:
        self.servers[server.name] = server
        server.start(wait=wait)

    def _stop(self) -> None:
        for server in reversed(self.servers.values()):
            server.kill()
