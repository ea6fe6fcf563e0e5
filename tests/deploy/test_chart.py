"""The chart, as Helm renders it."""

import json
from importlib import metadata

import pytest
import yaml

from deploy import generate
from deploy.generate import CHART, render
from mpiflow.local import LocalClusterError, process, tools
from tests.chart import PRODUCTION, of_kind, operator_container
from worker import settings


def test_generated_files_are_up_to_date():
    stale = [path.name for path, text in generate.files().items() if path.read_text() != text]
    assert not stale, "run `make generate`, and commit what it changes"


def test_the_chart_passes_lint_and_has_the_version_of_the_package():
    process.run(tools.tool("helm"), "lint", "--strict", f"--kube-version={tools.KUBERNETES_VERSION}", CHART)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == metadata.version("mpiflow")


def test_the_operator_understands_its_flags():
    manifests = render(PRODUCTION | {"watchNamespace": "team", "lockNamespace": "locks"})
    chosen = settings.parse(operator_container(manifests)["args"])
    assert (chosen.namespace, chosen.lock_namespace) == ("team", "locks")
    assert (chosen.options.network_policy, chosen.options.gang_scheduling) == (True, "volcano")
    ports = {port["name"]: port["containerPort"] for port in operator_container(manifests)["ports"]}
    assert ports == {"health": chosen.health_port, "metrics": chosen.monitoring_port}


def test_an_external_temporal_replaces_the_embedded_one():
    manifests = render(PRODUCTION)
    pod = of_kind(manifests, "Deployment")["spec"]["template"]
    assert "initContainers" not in pod["spec"]
    assert "PersistentVolumeClaim" not in {manifest["kind"] for manifest in manifests}
    budget = of_kind(manifests, "PodDisruptionBudget")["spec"]
    assert budget["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    key = {"name": "TEMPORAL_API_KEY", "valueFrom": {"secretKeyRef": {"name": "key", "key": "api-key"}}}
    assert key in operator_container(manifests)["env"]


def test_monitoring_finds_the_operator_and_keeps_releases_apart():
    manifests = render(PRODUCTION, release="blue", namespace="team")
    monitor, service = of_kind(manifests, "ServiceMonitor"), of_kind(manifests, "Service")
    (endpoint,) = monitor["spec"]["endpoints"]
    assert monitor["metadata"]["labels"]["release"] == "prom"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["publishNotReadyAddresses"]
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    assert endpoint["relabelings"][0]["replacement"] == "blue-mpiflow.team"
    for rule in of_kind(manifests, "PrometheusRule")["spec"]["groups"][0]["rules"]:
        assert 'job="blue-mpiflow.team"' in rule["expr"]
    assert json.loads(of_kind(manifests, "ConfigMap")["data"]["mpiflow.json"])["panels"]


def test_releases_of_one_name_share_no_object():
    def objects(namespace):
        manifests = render({"watchNamespace": namespace}, namespace=namespace)
        return {(m["kind"], m["metadata"].get("namespace"), m["metadata"]["name"]) for m in manifests}

    assert not objects("blue") & objects("green")


def test_without_cluster_roles_everything_stays_in_the_namespace():
    manifests = render({"watchNamespace": "team", "rbac": {"clusterRoles": False}}, namespace="team")
    assert {manifest["metadata"].get("namespace") for manifest in manifests} == {"team"}


def test_openshift_may_pick_the_ids():
    manifests = render({"podSecurityContext": {"runAsUser": None, "runAsGroup": None, "fsGroup": None}})
    context = of_kind(manifests, "Deployment")["spec"]["template"]["spec"]["securityContext"]
    assert context == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replicas": 2}, "need temporal.address"),
        ({"temporal": {"tls": {"caSecret": "ca"}}}, "need temporal.address"),
        ({"temporal": {"apiKeySecret": {"name": "key"}}}, "need temporal.address"),
        ({"rbac": {"clusterRoles": False}}, "needs watchNamespace"),
        ({"monitoring": {"alerts": True}}, "needs monitoring.serviceMonitor"),
        ({"extraArgs": ["-namespace=team"]}, "set watchNamespace"),
        ({"extraArgs": ["--network-policy"]}, "set networkPolicy"),
        ({"temporal": {"adress": "typo:7233"}}, "adress"),
        ({"watchNamespace": "a,b"}, "watchNamespace"),
    ],
)
def test_values_that_cannot_work_are_refused(values, complaint):
    with pytest.raises(LocalClusterError, match=complaint):
        render(values)


def test_a_repository_may_have_a_port_but_no_tag():
    chosen = {"image": {"repository": "localhost:5000/mpiflow", "tag": "1"}}
    assert operator_container(render(chosen))["image"] == "localhost:5000/mpiflow:1"
    with pytest.raises(LocalClusterError, match="must have no tag"):
        render({"image": {"repository": "localhost:5000/mpiflow:1"}})
