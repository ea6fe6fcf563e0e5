"""Writes the chart's CRDs from the models, and the kustomize bases from the chart. Run by `make generate`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from mpiflow.job import crd
from mpiflow.job.model import Manifest
from mpiflow.local import process, tools

DEPLOY = Path(__file__).parent
CHART = DEPLOY / "helm" / "mpiflow"
KUSTOMIZE = DEPLOY / "kustomize"

_HEADER = "# Written by `make generate`. Do not edit.\n"


def render(
    values: Mapping[str, Any], *flags: str, release: str = "mpiflow", namespace: str = "mpiflow"
) -> list[Manifest]:
    text = process.run(
        *(tools.tool("helm"), "template", release, CHART, f"--namespace={namespace}", "--values=-"),
        *(f"--kube-version={tools.KUBERNETES_VERSION}", *flags),
        stdin=json.dumps(values),
    )
    return [manifest for manifest in yaml.safe_load_all(text) if manifest]


def files() -> dict[Path, str]:
    documents = {
        CHART / "crds" / "crds.yaml": crd.definitions(),
        KUSTOMIZE / "prerequisites" / "crds.yaml": crd.definitions(),
        KUSTOMIZE / "operator.yaml": render({}, "--no-hooks"),
    }
    return {path: _HEADER + yaml.safe_dump_all(each, sort_keys=False) for path, each in documents.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
