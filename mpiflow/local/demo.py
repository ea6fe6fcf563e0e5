"""Runs the pi example from start to finish, on a local cluster or on one that the user names."""

import contextlib
import json
import subprocess
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

from rich.console import Console

from mpiflow.job.status import Status
from mpiflow.local import janitor, named
from mpiflow.local.errors import LocalClusterError
from mpiflow.local.full import FullCluster
from mpiflow.local.images import catalog
from mpiflow.local.kubectl import Kubectl
from mpiflow.local.operator import Operator
from mpiflow.local.temporal import TemporalServer

EXAMPLE = Path(__file__).with_name("pi.yaml")

_JOB = "mpijob/pi"
_PATIENCE_SECONDS = 600  # A named cluster has to pull the image.


class Demo:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._started = time.monotonic()

    def on_local_cluster(self) -> None:
        if reason := FullCluster.obstacle():
            raise LocalClusterError(
                f"The demo's own Kubernetes nodes cannot run here: {reason}.\n"
                "To run it on a cluster of yours, name its context (such as kind-kind, minikube or "
                "docker-desktop):\n"
                "  mpiflow demo --context NAME\n"
                '  make demo DEMO_FLAGS="--context NAME"   # in a clone'
            )
        self._say("Starting Kubernetes, one node and Temporal")
        with (
            janitor.temporary_folder() as folder,
            FullCluster(folder, images=[catalog.OPEN_MPI_4]) as cluster,
        ):
            cluster.install_crds()
            self._say("Starting the operator")
            with Operator(cluster.env, log=folder / "operator.log"):
                self._run_example(cluster.kubectl, cluster.ui_url)
        self._say("Stopped and removed the cluster")

    def on_named_cluster(self, *, context: str | None, kubeconfig: str | None) -> None:
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(janitor.temporary_folder())
            kubectl = named.connect(folder, context=context, kubeconfig=kubeconfig)
            stack.enter_context(named.crds(kubectl))
            namespace = stack.enter_context(named.namespace(kubectl))
            self._say(f"Starting Temporal and the operator here, for the new namespace {namespace}")
            temporal = stack.enter_context(TemporalServer(folder))
            env = {"KUBECONFIG": str(kubectl.kubeconfig), "TEMPORAL_ADDRESS": temporal.address}
            stack.enter_context(Operator(env, f"--namespace={namespace}", log=folder / "operator.log"))
            # While the operator still runs, since it must let go of the launcher.
            stack.callback(
                kubectl, "delete", _JOB, "--ignore-not-found", "--cascade=foreground", "--timeout=90s"
            )
            self._run_example(kubectl, temporal.ui_url)
        self._say("Removed what the demo made")

    def _run_example(self, kubectl: Kubectl, ui_url: str) -> None:
        self._say(f"Submitting the pi example with two workers (Temporal UI: {ui_url})")
        kubectl("create", f"--filename={EXAMPLE}")
        status = self._follow(kubectl)
        if status.attempts and (launcher := status.attempts[-1].pod):
            self._console.print(f"\n{kubectl('logs', launcher)}", style="bold", markup=False)
        if not status.holds("Succeeded"):
            raise LocalClusterError(f"The job failed: {status.message}")

    def _follow(self, kubectl: Kubectl) -> Status:
        shown = ""
        with contextlib.closing(_statuses(kubectl)) as statuses:
            for status in map(Status.model_validate, statuses):
                line = f"  {status.state}: {status.message}".removesuffix(": ")
                if status.state and line != shown:
                    self._say(shown := line)
                if status.finished:
                    return status
        raise LocalClusterError(f"Gave up waiting for the job. Its last state: {shown.strip() or 'none'}")

    def _say(self, text: str) -> None:
        self._console.print(f"{time.monotonic() - self._started:5.1f} s  ", style="dim", end="")
        self._console.print(text, markup=False)


def _statuses(kubectl: Kubectl) -> Generator[Any]:
    each_status = r'--output=jsonpath={.status}{"\n"}'
    command = kubectl.command("get", _JOB, "--watch", each_status, f"--request-timeout={_PATIENCE_SECONDS}s")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            yield from (json.loads(line) for line in watch.stdout or () if line.strip())
        finally:
            watch.kill()
