"""An operator that cannot start says what to do, in one line."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from mpiflow.local import loopback


def refusal_to_start(env, *flags):
    command = [sys.executable, "-m", "worker.main", "--health-port=0", *flags]
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=90)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return json.loads(line)["event"]


@pytest.mark.parametrize("content", [None, "", "a: [", "words"], ids=["absent", "empty", "broken", "text"])
def test_with_no_kubeconfig(tmp_path, content):
    if content is not None:
        (tmp_path / "config").write_text(content)
    assert "set KUBECONFIG, or run `mpiflow dev`" in refusal_to_start(
        {"KUBECONFIG": str(tmp_path / "config")}
    )


def test_with_no_cluster(bare_cluster):
    server = f"https://{loopback.HOST}:{loopback.free_port()}"
    said = refusal_to_start(bare_cluster.env, f"--master={server}")
    assert server in said
    assert "start the cluster" in said


def test_with_bad_credentials(bare_cluster, tmp_path):
    config = yaml.safe_load(bare_cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": "expired"}
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    assert "check the credentials" in refusal_to_start(
        bare_cluster.env | {"KUBECONFIG": str(tmp_path / "config")}
    )


def test_with_no_temporal(bare_cluster):
    address = f"{loopback.HOST}:{loopback.free_port()}"
    said = refusal_to_start(bare_cluster.env | {"TEMPORAL_ADDRESS": address})
    assert address in said
    assert "temporal server start-dev" in said


def test_with_no_temporal_namespace(bare_cluster):
    said = refusal_to_start(bare_cluster.env | {"TEMPORAL_NAMESPACE": "absent"})
    assert "absent" in said
    assert "TEMPORAL_NAMESPACE" in said
