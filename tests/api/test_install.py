"""What we ship, put to a real API server."""

import asyncio
import contextlib
import re
import ssl
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from deploy.generate import KUSTOMIZE, render
from mpiflow.job import names
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import BATCH_JOBS, MPIJOBS, PODS
from mpiflow.local import loopback
from mpiflow.local.credentials import Credentials
from mpiflow.local.operator import Operator
from tests import chart
from tests.api import roles
from tests.api.harness import eventually, outcomes
from tests.builders import mpijob, template

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


async def may(kube, user, namespace, verb, resource, name=""):
    """`resource` is spelled `plural.group/subresource`."""
    plural, group, subresource = re.fullmatch(r"(\w+)\.?([^/]*)/?(.*)", resource).groups()
    wish = {"resource": plural, "group": group, "subresource": subresource}
    wish |= {"namespace": namespace, "verb": verb, "name": name}
    review = {"spec": {"user": user, "resourceAttributes": wish}}
    reply = await kube.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return reply.body["status"]["allowed"]


@pytest.mark.parametrize("values", [{}, chart.PRODUCTION], ids=["default", "production"])
async def test_the_manifests_are_valid_and_their_pods_restricted(bare_cluster, bare_space, values):
    namespace, kube = bare_space.namespace, bare_space.kube
    await kube.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": RESTRICTED}})

    async def admit(spec):
        metadata = {"name": "probe", "namespace": namespace}
        await kube.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}, dryRun="All"
        )

    async def is_enforced():  # Admission reads the namespace's labels from a cache.
        try:
            await admit(template()["spec"])
        except ApiError as error:
            return "violates PodSecurity" in str(error)

    await eventually(is_enforced)

    manifests = [each for each in render(values, namespace=namespace) if "coreos" not in each["apiVersion"]]
    for manifest in manifests:
        dry_run = {} if manifest["kind"] == "ServiceAccount" else {"dryRun": "All"}
        assert not (await kube.create(manifest, fieldValidation="Strict", **dry_run)).warnings
    for kind in ("Deployment", "Job"):
        pod = chart.of_kind(manifests, kind)["spec"]["template"]["spec"]
        await admit(pod)
        for container in (*pod.get("initContainers", ()), *pod["containers"]):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["requests"]


async def test_a_role_in_one_namespace_runs_jobs_and_allows_little_else(
    bare_cluster, bare_space, start_operator
):
    values = {"rbac": {"clusterRoles": False}}
    await start_operator(**values)
    await bare_space.create(mpijob(exit_code=0))
    await bare_space.until_state("Succeeded")

    here = bare_space.namespace
    account = roles.install(bare_cluster, "--namespace", here, **values)
    user = f"system:serviceaccount:{roles.NAMESPACE}:{account}"
    assert await may(bare_space.kube, user, here, "get", "secrets")
    for wish in [
        ("kube-system", "get", "secrets"),
        ("", "list", "pods"),
        (here, "create", "pods/exec"),
        (here, "patch", "deployments.apps"),
        (here, "create", "networkpolicies.networking.k8s.io"),
        (here, "create", "rolebindings.rbac.authorization.k8s.io"),
        (roles.NAMESPACE, "update", "leases.coordination.k8s.io", "another"),
    ]:
        assert not await may(bare_space.kube, user, *wish), wish


async def test_users_roles_join_those_of_kubernetes(bare_cluster, bare_space):
    here, kube = bare_space.namespace, bare_space.kube
    roles.install(bare_cluster, "--namespace", here)
    for role in ("view", "edit", "admin"):
        bare_cluster.kubectl(
            "create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}", "-n", here
        )

    for jobs in ("mpijobs.kubeflow.org", "mpisweeps.mpiflow.io"):
        for role, verb in (("view", "watch"), ("edit", "create"), ("admin", "delete")):
            await eventually(lambda wish=(role, here, verb, jobs): may(kube, *wish))
        assert not await may(kube, "view", here, "patch", jobs)
        assert not await may(kube, "admin", here, "patch", f"{jobs}/status")
    assert await may(kube, "edit", here, "patch", "mpijobs.kubeflow.org/scale")


async def test_an_uninstall_by_kustomize_keeps_jobs_and_frees_their_launchers(
    bare_cluster, bare_space, start_operator
):
    kubectl, here = bare_cluster.kubectl, bare_space.namespace
    kubectl("apply", "--server-side", "--force-conflicts", "--kustomize", str(KUSTOMIZE / "prerequisites"))
    kubectl("apply", "--kustomize", str(KUSTOMIZE))
    operator = await start_operator()
    for name in ("pi", "kept"):
        await bare_space.create(mpijob(name, workers=1))
        await bare_space.until_state("Running", name)
    taken_over = {"name": "old-launcher", "finalizers": [names.FINALIZER, "example.invalid/theirs"]}
    pod = {"spec": template()["spec"] | {"restartPolicy": "Never"}}
    spec = {"suspend": True, "template": pod}
    await bare_space.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": taken_over, "spec": spec})

    await asyncio.to_thread(operator.stop)
    kubectl("delete", "--kustomize", str(KUSTOMIZE), "--wait=false")
    command = [sys.executable, "-c", "from mpiflow.cli.main import main; main()", "release-launchers"]
    flags = ["--kubeconfig", bare_cluster.kubeconfig, "--namespace", here]
    said = await asyncio.to_thread(subprocess.check_output, command + flags, text=True)

    assert said.splitlines() == [
        f"released Pod {here}/kept-launcher",
        f"released Pod {here}/pi-launcher",
        f"released Job {here}/old-launcher",
    ]
    left = (await bare_space.get(BATCH_JOBS, "old-launcher"))["metadata"]["finalizers"]
    assert left == ["example.invalid/theirs"]
    assert await bare_space.names(PODS) == ["kept-launcher", "kept-worker-0", "pi-launcher", "pi-worker-0"]
    await bare_space.delete(MPIJOBS, "pi")
    await bare_space.until_pods("kept-launcher", "kept-worker-0")

    await bare_space.exit("kept-launcher", 0)
    await start_operator()
    assert outcomes(await bare_space.until_state("Succeeded", "kept")) == [("Succeeded", "Completed")]


async def test_the_charts_tls_settings_reach_a_server_that_demands_a_certificate(
    bare_cluster, bare_space, tmp_path
):
    keys = Credentials.inside(tmp_path)
    keys.generate([])
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys.ca)
    context.load_cert_chain(keys.certificate, keys.key)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)

    async def pass_on(reader, writer):
        answers, requests = await asyncio.open_connection(*bare_cluster.temporal_address.split(":"))
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    port = loopback.free_port()
    tls = {"caSecret": "ca", "clientSecret": "client", "serverName": "localhost"}
    manifests = render({"temporal": {"address": f"{loopback.HOST}:{port}", "tls": tls}})
    container = chart.operator_container(manifests)
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    mounted = {
        f"{mounts['temporal-ca']}/ca.crt": str(keys.ca),
        f"{mounts['temporal-client']}/tls.crt": str(keys.certificate),
        f"{mounts['temporal-client']}/tls.key": str(keys.key),
    }
    flags = ("--namespace", bare_space.namespace)
    env = roles.grant(bare_cluster, *flags)
    env |= {each["name"]: mounted.get(each["value"], each["value"]) for each in container["env"]}

    operator = Operator(env, *flags, log=tmp_path / "operator.log")
    async with await asyncio.start_server(pass_on, loopback.HOST, port, ssl=context):
        try:
            await asyncio.to_thread(operator.start)
            await bare_space.create(mpijob(exit_code=0))
            await bare_space.until_state("Succeeded")
        finally:
            await asyncio.to_thread(operator.stop)


def test_every_query_names_only_metrics_that_we_export(operator):
    page = loopback.get(operator.metrics_url).decode()
    suffixes = {"counter": "_total", "histogram": "_bucket"}
    exported = {each.name + suffixes.get(each.type, "") for each in text_string_to_metric_families(page)}
    if sys.platform != "linux":  # The client library reads these from /proc.
        exported |= {"process_cpu_seconds_total", "process_resident_memory_bytes"}
    for query in (*chart.alert_queries(), *chart.dashboard_queries()):
        named = set(re.findall(r"(\w+)\{", query))
        assert named and named <= exported, query
