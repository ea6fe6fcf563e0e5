"""The compose file, as Compose reads it. Nothing here needs an engine."""

import json
from pathlib import Path

import pytest

from deploy.generate import DEPLOY
from mpiflow.local import process, tools
from worker import settings


@pytest.fixture
def services(monkeypatch):
    monkeypatch.setenv("MPIFLOW_KUBECONFIG", "/named/by the user")
    config = process.run(tools.tool("docker-compose"), "config", "--format=json", cwd=DEPLOY.parent)
    return json.loads(config)["services"]


def test_every_port_binds_to_loopback(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    on_host = {name for name, service in services.items() if service.get("network_mode") == "host"}
    assert on_host == {"worker", "prometheus", "grafana"}
    assert settings.parse(services["worker"]["command"]).bind_address == "127.0.0.1"
    assert "--web.listen-address=127.0.0.1:9090" in services["prometheus"]["command"]
    assert services["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"


def test_it_mounts_the_named_kubeconfig_and_otherwise_only_files_that_we_ship(services):
    mounts = [mount for each in services.values() for mount in each.get("volumes", ())]
    binds = [mount for mount in mounts if mount["type"] == "bind"]
    assert all(mount["read_only"] for mount in binds)
    foreign = {mount["source"]: mount["target"] for mount in binds if not Path(mount["source"]).is_file()}
    assert foreign == {"/named/by the user": services["worker"]["environment"]["KUBECONFIG"]}
