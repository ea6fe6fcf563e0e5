"""kubectl, bound to one kubeconfig."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tenacity

from mpiflow.local import process, tools


@dataclasses.dataclass(frozen=True)
class Kubectl:
    kubeconfig: Path

    def __call__(self, *args: str, stdin: str | None = None) -> str:
        """Run kubectl and return its output. A failure raises LocalClusterError with what it said."""
        return process.run(*self.command(*args), stdin=stdin)

    def command(self, *args: str) -> list[str]:
        cache = self.kubeconfig.with_name("kubectl-cache")  # Else it would write under ~/.kube.
        return [str(tools.tool("kubectl")), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={cache}", *args]

    def get(self, *args: str) -> Any:
        return json.loads(self("get", *args, "--output=json"))

    def apply(self, *manifests: Mapping[str, Any]) -> None:
        listing = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self("apply", "--server-side", "--filename=-", stdin=json.dumps(listing))

    def install_crds(self, *definitions: Mapping[str, Any]) -> None:
        self.apply(*definitions)
        self.wait_for_crds()

    # kubectl gives up on a CRD so new that its conditions are still null.
    @tenacity.retry(wait=tenacity.wait_fixed(0.2), stop=tenacity.stop_after_delay(30), reraise=True)
    def wait_for_crds(self) -> None:
        self("wait", "--for=condition=Established", "--timeout=60s", "crd", "--all")
