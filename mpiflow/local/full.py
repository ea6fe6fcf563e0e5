"""Full mode: light mode's servers, plus a scheduler, DNS and real nodes that run real pods."""

import concurrent.futures
import contextlib
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path

from mpiflow.local.errors import LocalClusterError
from mpiflow.local.images import catalog
from mpiflow.local.light import LightCluster
from mpiflow.local.nodes import cgroups, dns, network, runtime
from mpiflow.local.nodes.node import Node

_TEMPORAL_PORT = 7233
_LONGEST_STATE_DIR = 98  # A Unix socket's path holds 107 bytes.


class FullCluster(LightCluster):
    """A context manager that needs Linux and root. The nodes are `servers["node-1"]` and so on."""

    obstacle = staticmethod(runtime.obstacle)
    temporal_address_in_pods = f"{network.GATEWAY}:{_TEMPORAL_PORT}"

    def __init__(
        self,
        state_dir: Path,
        nodes: int = 1,
        dns_cache: bool = False,
        cluster_domain: str = "cluster.local",
        images: Sequence[str] = catalog.MPI_IMAGES,
    ) -> None:
        if nodes not in (1, 2):
            raise LocalClusterError(f"The local cluster has one or two nodes, not {nodes}.")
        if reason := self.obstacle():
            raise LocalClusterError(f"Real nodes cannot run here: {reason}.")
        if runtime.hidden(state_dir) or len(os.fsencode(state_dir.resolve())) > _LONGEST_STATE_DIR:
            hidden = ", ".join(runtime.HIDDEN_FROM_NODES)
            raise LocalClusterError(f"Nodes cannot use {state_dir}. Choose a short path outside {hidden}.")
        super().__init__(state_dir)
        self.nodes: list[Node] = []
        self._node_numbers = range(1, nodes + 1)
        self._dns_cache = dns_cache
        self._cluster_domain = cluster_domain
        self._archives = [catalog.archive(image) for image in (catalog.PAUSE, *images)]
        self._cleanup = contextlib.ExitStack()

    def import_image(self, archive: Path) -> None:
        """Load an OCI archive, such as `mpiflow.local.images.oci.write_image` makes, into every node."""
        with concurrent.futures.ThreadPoolExecutor() as threads:
            list(threads.map(lambda node: node.import_image(archive), self.nodes))

    def _start(self) -> None:
        plane = self._control_plane
        plane.issue_credentials([network.GATEWAY, *map(network.node_address, self._node_numbers)])
        kubeconfig_inside = self.state_dir / "kubeconfig-inside"
        plane.credentials.write_kubeconfig(kubeconfig_inside, f"https://{network.GATEWAY}")
        net = network.Network(self.state_dir, {443: plane.api_port, _TEMPORAL_PORT: self._temporal.port})

        self._launch(self._temporal, wait=False)
        self._launch(net)
        self._launch(plane.etcd())
        self._launch(plane.api_server(net.api_server_flag()))
        self._launch(plane.controller_manager(["*"]), wait=False)
        self._launch(plane.scheduler())
        coredns = dns.server(
            self.state_dir, net, kubeconfig_inside, self._cluster_domain, cache=self._dns_cache
        )
        self._launch(coredns, wait=False)
        self._boot_nodes(net, kubeconfig_inside)
        for server in self.servers.values():
            server.start()
        for node in self.nodes:
            node.wait_until(functools.partial(self._accepts_pods, node), "become Ready")

    def _boot_nodes(self, net: network.Network, kubeconfig: Path) -> None:
        parent_cgroups = self._cleanup.enter_context(cgroups.subtree())
        for number in self._node_numbers:
            node = Node(
                number,
                state_dir=self.state_dir,
                net=net,
                parent_cgroups=parent_cgroups,
                credentials=self._control_plane.credentials,
                kubeconfig=kubeconfig,
                cluster_domain=self._cluster_domain,
            )
            self.nodes.append(node)
            self._launch(node)
        for archive in self._archives:
            self.import_image(archive)

    def _accepts_pods(self, node: Node) -> bool:
        # A node is tainted from its registration until the controller manager has seen it Ready.
        found = self._control_plane.get(f"/api/v1/nodes/{node.name}")
        return found is not None and not json.loads(found)["spec"].get("taints")

    def _stop(self) -> None:
        with self._cleanup:
            super()._stop()
