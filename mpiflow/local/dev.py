"""Keeps a full cluster and the operator up until interrupted."""

import shlex
import time
from collections.abc import Sequence

from rich.console import Console

from mpiflow.local import janitor, storage
from mpiflow.local.full import FullCluster
from mpiflow.local.images import catalog
from mpiflow.local.operator import Operator


def serve(console: Console, *, nodes: int, dns_cache: bool, operator_flags: Sequence[str]) -> None:
    console.print("Starting Kubernetes, Temporal and the operator")
    with janitor.temporary_folder() as folder, FullCluster(folder, nodes, dns_cache) as cluster:
        cluster.install_crds()
        storage.install(cluster)
        with Operator(cluster.env, *operator_flags, log=folder / "logs" / "operator.log") as operator:
            console.print(_instructions(cluster), markup=False)
            # The nodes are left out, so that one can be killed to see what a job does.
            vital = [
                operator,
                *(server for server in cluster.servers.values() if server not in cluster.nodes),
            ]
            while not (ended := [server for server in vital if not server.running]):
                time.sleep(0.5)
            raise ended[0].failure(f"exited with status {ended[0].returncode}")


def _instructions(cluster: FullCluster) -> str:
    folders = ":".join(shlex.quote(str(cluster.tool(name).parent)) for name in ("kubectl", "temporal"))
    return f"""
Ready. In another terminal, as the same user:

  export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}
  export TEMPORAL_ADDRESS={cluster.temporal_address}
  export PATH={folders}:"$PATH"

Temporal UI  {cluster.ui_url}
Images       {", ".join(catalog.MPI_IMAGES)}
Logs         {cluster.state_dir / "logs"}

Ctrl-C stops and removes the cluster."""
