"""`mpiflow doctor`, and an operator that cannot register its search attributes."""

import asyncio
import socket
from datetime import timedelta

from google.protobuf.duration_pb2 import Duration
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client

from mpiflow.client import doctor
from mpiflow.kube import leases
from mpiflow.kube.resources import PODS
from mpiflow.local import simulator
from mpiflow.local.operator import Operator
from tests.api import roles
from tests.api.command import Command, kubeconfig_for
from tests.api.harness import eventually
from tests.builders import mpijob, template
from worker.election import Lease


async def findings(cli, *flags, code=0, **env):
    found = await cli.json("doctor", *flags, code=code, **env)
    return {each["check"]: f"{each['result']}: {each['message']}" for each in found}


async def test_a_sound_installation(space, cli):
    await cli.submit(mpijob(workers=0, exit_code=0), flags=["--wait"])
    lines = (await cli("doctor")).stdout.splitlines()
    checks = ["Kubernetes", "CRDs", "Your permissions", "Operator", "Temporal", "Search attributes"]
    assert [line.partition(":")[0] for line in lines] == [
        f"ok       {x}" for x in (*checks, "Gang scheduler")
    ]


async def test_each_fault_comes_with_its_remedy(space, cli, light_cluster, tmp_path, monkeypatch):
    rules = [{"apiGroups": ["kubeflow.org"], "resources": ["mpijobs"], "verbs": ["get", "list", "watch"]}]
    reader = kubeconfig_for(light_cluster, space.namespace, rules, tmp_path / "reader.yaml")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        found = await findings(cli, code=1, KUBECONFIG=reader, TEMPORAL_ADDRESS=address)
    assert "you may not create mpijobs, patch mpijobs, delete mpijobs, get pods" in found["Your permissions"]
    assert found["Operator"].startswith("warning: not checked")
    assert found["Temporal"].startswith(f"problem: cannot use Temporal at {address}")

    # An operator's pod, whose service account has no more than that reader's Role.
    pod = template(args=["--gang-scheduling=yunikorn"]) | {"metadata": {"name": space.namespace}}
    await space.create({"apiVersion": "v1", "kind": "Pod", **pod})
    lease = Lease(space.kube, space.namespace, leases.name_for(space.namespace))
    await lease.write(None, f"{leases.OURS}{space.namespace}_1", 600)
    found = await findings(cli, code=1)
    assert "default may not create pods" in found["Operator's permissions"]
    assert found["Gang scheduler"].startswith("ok: yunikorn")

    monkeypatch.setattr(doctor, "_LONG_ENOUGH", timedelta(0))
    unscheduled = {"template": template({simulator.MANUAL: ""})}
    await space.create(mpijob(worker=unscheduled, run_policy={"schedulingPolicy": {"scheduler": "yunikorn"}}))
    await space.until_exists(PODS, "pi-worker-0")
    found = await findings(cli, code=1)
    assert found["Gang scheduler"].startswith("problem: yunikorn has not looked at pod pi-")


async def test_jobs_run_where_search_attributes_cannot_be_registered(bare_cluster, bare_space, tmp_path):
    name = bare_space.namespace
    temporal = await Client.connect(bare_cluster.temporal_address, namespace=name)
    await temporal.workflow_service.register_namespace(
        RegisterNamespaceRequest(namespace=name, workflow_execution_retention_period=Duration(seconds=86400))
    )
    # A SQL database has room for ten, so the operator's request is refused.
    taken = {f"Theirs{n}": IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD for n in range(10)}
    await temporal.operator_service.add_search_attributes(
        AddSearchAttributesRequest(namespace=name, search_attributes=taken)
    )
    cli = Command(bare_cluster.env | {"TEMPORAL_NAMESPACE": name}, name)
    found = await findings(cli, "--gang-scheduling", "volcano", code=1)
    assert "start `mpiflow-worker`" in found["Operator"]
    assert found["Temporal"].startswith("problem: no operator has used")
    assert "volcano needs the PodGroup CRD" in found["Gang scheduler"]

    env = roles.grant(bare_cluster, "--namespace", name) | {"TEMPORAL_NAMESPACE": name}
    operator = Operator(env, "--namespace", name, log=tmp_path / "operator.log")
    try:
        await asyncio.to_thread(operator.start)
        await cli.submit(mpijob(workers=0, exit_code=0), flags=["--wait"])
        assert await temporal.get_workflow_handle(f"{name}/pi").result() == "Succeeded"
        assert "running without search attributes" in operator.log.read_text()
        assert "search-attribute create" in (await findings(cli))["Search attributes"]

        async def in_history():
            return [job["state"] for job in await cli.json("history")] == ["Succeeded"]

        await eventually(in_history)
    finally:
        await asyncio.to_thread(operator.stop)
