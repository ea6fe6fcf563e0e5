"""Values for the chart, and ways into what it renders."""

import json

import yaml

from deploy.generate import CHART

PRODUCTION = {
    "replicas": 2,
    "networkPolicy": True,
    "extraArgs": ["--gang-scheduling=volcano"],
    "extraEnv": [{"name": "NO_PROXY", "value": "*"}],
    "imagePullSecrets": [{"name": "registry"}],
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
    "podLabels": {"team": "ml"},
    "temporal": {
        "address": "temporal.example.invalid:7233",
        "namespace": "123",
        "apiKeySecret": {"name": "key"},
        "tls": {"caSecret": "ca", "clientSecret": "client", "serverName": "temporal"},
    },
    "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True, "labels": {"release": "prom"}},
}


def of_kind(manifests, kind):
    (found,) = (manifest for manifest in manifests if manifest["kind"] == kind)
    return found


def operator_container(manifests):
    return of_kind(manifests, "Deployment")["spec"]["template"]["spec"]["containers"][0]


def alert_queries():
    groups = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
    return [rule["expr"] for group in groups for rule in group["rules"]]


def dashboard_queries():
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]
