"""Runs the real schedulers and Kueue against a light cluster. docs/scheduling.md lists the settings."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest
import yaml

from mpiflow.local import loopback
from mpiflow.local.credentials import Credentials
from mpiflow.local.process import Server

COSCHEDULING = "scheduler-plugins-scheduler"
YUNIKORN_SMALL_QUEUE = "root.small"


def _setting(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return Path(os.environ[variable])


def _program(name):
    """Its binary and its source folder."""
    return (
        _setting(f"MPIFLOW_TEST_{name}", "the program's binary"),
        _setting(f"MPIFLOW_TEST_{name}_SOURCE", "the program's source folder, for its CRDs"),
    )


def _install_crds(cluster, folder):
    cluster.kubectl("apply", "--server-side", f"--filename={folder}")
    cluster.kubectl.wait_for_crds()


def _config_file(cluster, name, config):
    path = cluster.state_dir / f"{name}.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def _server(cluster, name, command, *, is_ready, env=None):
    log = cluster.state_dir / "logs" / f"{name}.log"
    return Server(name, command, log=log, is_ready=is_ready, env=cluster.env | (env or {}))


def volcano(get_cluster):
    binary, source = _program("VOLCANO")
    cluster = get_cluster()
    _install_crds(cluster, source / "config/crd/volcano/bases")
    command = [
        binary,
        f"--kubeconfig={cluster.kubeconfig}",
        f"--scheduler-conf={source / 'installer/helm/chart/volcano/config/volcano-scheduler.conf'}",
        f"--listen-address={loopback.HOST}:{loopback.free_port()}",
        f"--healthz-address={loopback.HOST}:{loopback.free_port()}",
        "--leader-elect=false",
        "--cache-dumper=false",
        "--schedule-period=300ms",
    ]
    env = {"DEBUG_SOCKET_DIR": str(cluster.state_dir)}

    def has_opened_its_queue():  # The scheduler makes it. Volcano's controller, which does not run, opens it.
        if "default" not in cluster.kubectl("get", "queues.scheduling.volcano.sh", "--output=name"):
            return False
        opening = ("--subresource=status", "--type=merge", '--patch={"status": {"state": "Open"}}')
        return bool(cluster.kubectl("patch", "queues.scheduling.volcano.sh/default", *opening))

    return _server(cluster, "volcano", command, is_ready=has_opened_its_queue, env=env)


def coscheduling(get_cluster):
    binary, source = _program("COSCHEDULING")
    cluster = get_cluster()
    _install_crds(cluster, source / "config/crd/bases")
    config = yaml.safe_load((source / "manifests/coscheduling/scheduler-config.yaml").read_text())
    config["clientConnection"]["kubeconfig"] = str(cluster.kubeconfig)
    config["profiles"][0]["schedulerName"] = COSCHEDULING
    command = [binary, f"--config={_config_file(cluster, 'coscheduling', config)}", "--secure-port=0"]
    return _server(cluster, "coscheduling", command, is_ready=lambda: True)


def yunikorn(get_cluster):
    binary = _setting("MPIFLOW_TEST_YUNIKORN", "the binary of YuniKorn's Kubernetes shim")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("YuniKorn listens on every interface, so run this in a network namespace with only lo")
    cluster = get_cluster()
    partition = {
        "name": "default",
        "placementrules": [{"name": "provided"}, {"name": "tag", "value": "namespace", "create": True}],
        "queues": [
            {
                "name": "root",
                "submitacl": "*",
                "queues": [{"name": "small", "resources": {"max": {"pods": 1}}}],
            }
        ],
    }
    data = {"queues.yaml": yaml.safe_dump({"partitions": [partition]})}
    cluster.kubectl.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "yunikorn-configs"}, "data": data}
    )
    health = f"http://{loopback.HOST}:9080/ws/v1/partitions"
    return _server(
        cluster, "yunikorn", [binary], is_ready=lambda: loopback.answers(health), env={"NAMESPACE": "default"}
    )


def kueue(get_cluster):
    binary, source = _program("KUEUE")
    cluster = get_cluster()
    _install_crds(cluster, source / "config/components/crd/bases")
    # Kueue insists on a Secret for certificates of its own, but serves the files that it finds.
    secret = {"name": "kueue-webhook-server-cert", "namespace": "default"}
    cluster.kubectl.apply({"apiVersion": "v1", "kind": "Secret", "metadata": secret})
    credentials, certificates = Credentials.inside(cluster.state_dir), cluster.state_dir / "kueue"
    certificates.mkdir()
    shutil.copy(credentials.certificate, certificates / "tls.crt")
    shutil.copy(credentials.key, certificates / "tls.key")

    health, webhook_port = f"{loopback.HOST}:{loopback.free_port()}", loopback.free_port()
    webhooks = f"https://{loopback.HOST}:{webhook_port}"
    config = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": "default",
        "health": {"healthProbeBindAddress": health},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": loopback.HOST, "port": webhook_port, "certDir": str(certificates)},
        "leaderElection": {"leaderElect": False},
        "featureGates": {"VisibilityOnDemand": False},
        "integrations": {"frameworks": ["kubeflow.org/mpijob"]},
    }
    # Kueue waits to put its CA in these. They are never called, since everything here speaks v1beta2.
    converter = {"clientConfig": {"url": f"{webhooks}/convert"}, "conversionReviewVersions": ["v1"]}
    conversion = json.dumps({"spec": {"conversion": {"strategy": "Webhook", "webhook": converter}}})
    kinds = ("localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters")
    cluster.kubectl("patch", "crd", *(f"{kind}.kueue.x-k8s.io" for kind in kinds), f"--patch={conversion}")
    for hooks in yaml.safe_load_all((source / "config/components/webhook/manifests.yaml").read_text()):
        hooks["webhooks"] = [hook for hook in hooks["webhooks"] if "mpijob" in hook["name"]]
        for hook in hooks["webhooks"]:
            url = webhooks + hook["clientConfig"]["service"]["path"]
            hook["clientConfig"] = {"url": url, "caBundle": _authority(cluster)}
        cluster.kubectl.apply(hooks)
    command = [binary, f"--config={_config_file(cluster, 'kueue', config)}"]
    return _server(cluster, "kueue", command, is_ready=lambda: loopback.answers(f"http://{health}/readyz"))


def _authority(cluster):
    (entry,) = yaml.safe_load(cluster.kubeconfig.read_text())["clusters"]
    return entry["cluster"]["certificate-authority-data"]


def default_scheduler(cluster):
    flags = [f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    return _server(cluster, "kube-scheduler", [cluster.tool("kube-scheduler"), *flags], is_ready=lambda: True)
