import pytest
from click.testing import CliRunner
from temporalio.client import Client
from temporalio.service import RPCError

from mpiflow.cli.main import main
from mpiflow.local import FullCluster, LightCluster, LocalClusterError, named


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, control_plane_tools):
    """Not the shared one, since these tests stop servers and remove CRDs."""
    with LightCluster(tmp_path_factory.mktemp("own-cluster")) as started:
        yield started


def test_objects_survive_an_outage_of_the_api_server(cluster):
    cluster.kubectl("create", "configmap", "kept")

    cluster.servers["kube-apiserver"].stop()
    with pytest.raises(LocalClusterError, match="refused"):
        cluster.kubectl("get", "configmap/kept")
    cluster.servers["kube-apiserver"].start()

    assert cluster.kubectl.get("configmap/kept")["metadata"]["name"] == "kept"


async def test_workflows_survive_a_restart_of_temporal_but_not_a_wipe(cluster):
    async def describe():
        client = await Client.connect(cluster.temporal_address)
        return await client.get_workflow_handle("kept").describe()

    client = await Client.connect(cluster.temporal_address)
    await client.start_workflow("Unserved", id="kept", task_queue="none")

    cluster.servers["temporal"].stop()
    cluster.servers["temporal"].start()
    assert (await describe()).id == "kept"

    cluster.wipe_temporal()
    with pytest.raises(RPCError, match="not found"):
        await describe()


def test_the_demo_does_not_fall_back_on_the_current_context(cluster, monkeypatch):
    monkeypatch.setattr(FullCluster, "obstacle", lambda: "they need root")

    result = CliRunner().invoke(main, ["demo"], env=cluster.env)

    assert result.exit_code == 1
    assert "they need root" in result.output
    assert "mpiflow demo --context NAME" in result.output
    assert "mpiflow-demo" not in cluster.kubectl("get", "namespaces")


def test_the_demo_refuses_an_unknown_context(cluster):
    result = CliRunner().invoke(main, ["demo", "--context=misspelt"], env=cluster.env)

    assert result.exit_code == 1
    assert "misspelt" in result.output


def test_borrowed_crds_are_given_back(cluster):
    with named.crds(cluster.kubectl):
        with named.crds(cluster.kubectl):
            pass
        assert "mpijobs.kubeflow.org" in cluster.kubectl("get", "crds")

    assert cluster.kubectl.get("crds")["items"] == []


def test_the_demo_leaves_another_operators_crd_alone(cluster):
    version = {"name": "v2beta1", "served": True, "storage": True}
    spec = {
        "group": "kubeflow.org",
        "scope": "Namespaced",
        "names": {"kind": "MPIJob", "plural": "mpijobs"},
        "versions": [{**version, "schema": {"openAPIV3Schema": {"type": "object"}}}],
    }
    name = "mpijobs.kubeflow.org"
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    cluster.kubectl.install_crds({**kind, "metadata": {"name": name}, "spec": spec})
    try:
        result = CliRunner().invoke(main, ["demo", f"--kubeconfig={cluster.kubeconfig}"])

        assert "another operator's" in result.output
        assert cluster.kubectl.get(f"crd/{name}")["spec"]["versions"] == spec["versions"]
    finally:
        cluster.kubectl("delete", "crd", name)
