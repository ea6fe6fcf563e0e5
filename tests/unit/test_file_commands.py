"""`mpiflow render`, `lint` and `convert`."""

import base64
import copy
import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.client import V1Container, V1PodSpec

from mpiflow.cli import pod_fields
from mpiflow.cli.main import main
from mpiflow.job import documents, written
from tests.builders import mpijob, template

CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}, "data": {"a": "b"}}
GPU = {"limits": {"nvidia.com/gpu": 1}}


def run(command, *manifests, flags=()):
    text = documents.write(list(manifests))
    return CliRunner().invoke(main, [command, "-f", "-", *flags], input=text, catch_exceptions=False)


def printed(result):
    assert result.exit_code == 0, result.output
    return documents.read(result.stdout_bytes)


def old(version="v1", **how):
    manifest = mpijob(**how) | {"apiVersion": f"kubeflow.org/{version}"}
    manifest["spec"]["runPolicy"] = manifest["spec"]["runPolicy"] or None
    return manifest


def experiment(job):
    trial = {"trialSpec": {field: value for field, value in job.items() if field != "metadata"}}
    return {"kind": "Experiment", "metadata": {"name": "search"}, "spec": {"trialTemplate": trial}}


def test_render_prints_every_object_and_no_key():
    made = printed(run("render", CONFIG_MAP, mpijob(), flags=["-n", "lab", "--gang-scheduling", "volcano"]))
    assert [(each["kind"], each["metadata"]["name"]) for each in made] == [
        ("Service", "pi"),
        ("ConfigMap", "pi-config"),
        ("Secret", "pi-ssh"),
        ("PodGroup", "pi"),
        ("Pod", "pi-worker-0"),
        ("Pod", "pi-worker-1"),
        ("Pod", "pi-launcher"),
    ]
    assert made[1]["data"]["hostfile"] == "pi-worker-0.pi.lab.svc slots=1\npi-worker-1.pi.lab.svc slots=1\n"
    assert {base64.b64decode(value) for value in made[2]["data"].values()} == {b"made when the job runs"}


def test_render_prints_nothing_if_a_job_is_invalid():
    result = run("render", mpijob(), mpijob("bad", slotsPerWorker=-1))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "MPIJob bad: error: spec.slotsPerWorker" in result.stderr


@pytest.mark.parametrize("command", ["render", "lint", "convert"])
def test_files_as_people_save_them(command, tmp_path):
    text = documents.write([CONFIG_MAP, mpijob()])
    (tmp_path / "windows.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "list.json").write_text(json.dumps({"kind": "List", "items": [CONFIG_MAP, mpijob()]}))
    expected = run(command, CONFIG_MAP, mpijob()).stdout
    for file in tmp_path.iterdir():
        result = CliRunner().invoke(main, [command, "-f", str(file)])
        assert (result.exit_code, result.stdout) == (0, expected)


@pytest.mark.parametrize("command", ["render", "lint", "convert"])
@pytest.mark.parametrize(("text", "said"), [("", "no "), ("a: [", "<stdin>: line 2")])
def test_a_file_with_nothing_to_read_is_an_error(command, text, said):
    result = CliRunner().invoke(main, [command, "-f", "-"], input=text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(mpijob(), id="plain"),
        pytest.param(mpijob(workers=None), id="no workers"),
        pytest.param(mpijob(slotsPerWorker=None, runPolicy=None), id="empty fields"),
        pytest.param(mpijob() | {"metadata": {"generateName": "pi-"}}, id="generateName"),
        pytest.param(mpijob(launcher={"template": template(args=["pi-worker-0.pi"])}), id="today's names"),
        pytest.param(experiment(mpijob()), id="nested"),
    ],
)
def test_lint_passes(job):
    result = run("lint", job, flags=["--strict"])
    assert (result.exit_code, result.output) == (0, "1 object, 0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("job", "field"),
    [
        (mpijob("1st"), "metadata.name: must start with a letter"),
        (mpijob("p" * 54, workers=11), "metadata.name: the host name"),
        (mpijob() | {"metadata": {}}, "metadata.name: Field required"),
        (mpijob() | {"metadata": {"name": "pi", "namespace": "$(x)"}}, "metadata.namespace"),
        (mpijob() | {"metadata": {"name": "pi", "labels": {"a": 1}}}, "metadata.labels.a"),
        (mpijob() | {"specs": {}}, "specs: unknown field"),
        (mpijob(workers=10_001), "spec.mpiReplicaSpecs.Worker.replicas"),
        (mpijob(launcher={"replicas": 2}), "spec.mpiReplicaSpecs.Launcher.replicas"),
        (mpijob(mpiReplicaSpecs={}), "spec.mpiReplicaSpecs.Launcher: Field required"),
        (mpijob(mpiImplementation="openmpi"), "spec.mpiImplementation"),
        (mpijob(run_policy={"suspend": "true"}), "spec.runPolicy.suspend"),
        (mpijob(run_policy={"backofLimit": 1}), "spec.runPolicy.backofLimit: unknown field"),
        (mpijob(slots_per_worker=2), "spec.slots_per_worker: unknown field"),
        (
            mpijob(run_policy={"schedulingPolicy": {"minResources": {"cpu": "lots"}}}),
            "spec.runPolicy.schedulingPolicy.minResources",
        ),
        (
            mpijob(worker={"template": template(resources={"limits": {"memory": "4GB"}})}),
            "spec.mpiReplicaSpecs.Worker.template.spec.containers[0].resources.limits.memory",
        ),
        (old(), "apiVersion: only kubeflow.org/v2beta1 is served; `mpiflow convert`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lint_names_the_field_at_fault(job, field):
    result = run("lint", job)
    assert result.exit_code == 1
    assert f": error: {field}" in result.output


@pytest.mark.parametrize("host", ["pi-worker-0.pi-worker", "pi-worker-$i.pi-worker:4", "pi-worker.lab.svc"])
def test_lint_points_out_2021_host_names(host):
    launcher = {"template": template(args=["-H", host])}
    result = run("lint", mpijob(launcher=launcher), CONFIG_MAP | {"data": {"hosts": host}})
    assert result.exit_code == 0
    assert "Launcher.template.spec.containers[0].args[1]: has a 2021 host name" in result.output
    assert "ConfigMap other, data.hosts: has a 2021 host name" in result.output
    assert run("lint", mpijob(launcher=launcher), flags=["--strict"]).exit_code == 1
    assert run("lint", mpijob(launcher=launcher, serviceName="pi-worker"), flags=["--strict"]).exit_code == 0


@pytest.mark.parametrize(
    ("job", "said"),
    [
        (mpijob(worker={"replicas": None}), "there are no workers"),
        (mpijob(worker={"template": template() | {"labels": {}}}), "template.labels: is ignored"),
        (mpijob(run_policy={"managedBy": "kubeflow.org/mpi"}), "leaves the job alone"),
        (mpijob(cleanPodPolicy="All", launcher={"template": template(resources=GPU)}), "also runs ranks"),
        (
            mpijob(launcher={"template": template(command=["horovodrun", "/etc/mpi/discover_hosts.sh"])}),
            "--slots-per-host 1",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lint_warns_of_what_would_pass_unnoticed(job, said):
    result = run("lint", job)
    assert result.exit_code == 0
    assert said in result.output


def test_lint_checks_sweeps():
    space = {"rate": {"type": "float", "min": 0, "max": 1}}
    spec = {
        "trial": {"template": mpijob()},
        "searchSpace": space,
        "objective": {"metric": "loss", "direction": "minimize"},
    }
    sweep = {"apiVersion": "mpiflow.io/v1alpha1", "kind": "MPISweep", "metadata": {"name": "search"}}
    assert "MPISweep search: error: spec.maxTrials" in run("lint", sweep | {"spec": spec}).output
    assert run("lint", sweep | {"spec": spec | {"maxTrials": 2}}).exit_code == 0


def test_convert_moves_v1alpha2_fields_and_says_what_it_drops():
    job = old(
        "v1alpha2",
        backoffLimit=2,
        activeDeadlineSeconds=60,
        cleanPodPolicy="Running",
        mpiDistribution="IntelMPI",
        mainContainer="main",
        gpus=4,
        run_policy={"backoffLimit": 3},
    )
    job["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["containers"].insert(0, {"name": "proxy"})
    job |= {"status": {"startTime": "then"}, "metadata": {"name": "pi", "uid": "1", "resourceVersion": "2"}}
    result = run("convert", CONFIG_MAP, job)

    policy = {"backoffLimit": 3, "activeDeadlineSeconds": 60, "cleanPodPolicy": "Running"}
    expected = mpijob(mpiImplementation="Intel", run_policy=policy)
    expected["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["containers"].append({"name": "proxy"})
    assert printed(result) == [CONFIG_MAP, expected]
    for said in ("spec.backoffLimit: dropped", "spec.gpus: dropped", "needs sshd"):
        assert said in result.stderr
    assert printed(run("convert", expected)) == [expected]


def test_convert_keeps_what_v1_did_by_default():
    launcher = {"template": template(resources=GPU)}
    (job,) = printed(run("convert", old(launcher=launcher)))
    assert job["spec"]["runLauncherAsWorker"] is True
    assert job["spec"]["mpiReplicaSpecs"]["Launcher"]["restartPolicy"] == "Never"


@pytest.mark.parametrize(
    ("command", "kept", "said"),
    [
        (["sleep", "365d"], False, "only idled"),
        (["/bin/bash", "-c", "sleep infinity"], False, "only idled"),
        (["sh", "-c", "prepare && sleep infinity"], True, "must now start sshd"),
        (["/etc/mpi/kubexec.sh"], True, "kubexec.sh and /opt/kube are gone"),
    ],
)
def test_convert_minds_the_workers_command(command, kept, said):
    result = run("convert", old(worker={"template": template(command=command)}))
    worker = printed(result)[0]["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    assert ("command" in worker) is kept
    assert said in result.stderr


def test_convert_changes_only_the_worker_of_a_shared_template():
    text = """
        apiVersion: kubeflow.org/v1
        kind: MPIJob
        metadata: {name: pi}
        spec:
          mpiReplicaSpecs:
            Launcher: &role {replicas: 1, template: {spec: {containers: [{name: a, command: [sleep, 1h]}]}}}
            Worker: *role
    """
    (job,) = printed(CliRunner().invoke(main, ["convert", "-f", "-"], input=text))
    roles = job["spec"]["mpiReplicaSpecs"]
    assert roles["Launcher"]["template"]["spec"]["containers"] == [{"name": "a", "command": ["sleep", "1h"]}]
    assert roles["Worker"] == {"replicas": 1, "template": {"spec": {"containers": [{"name": "a"}]}}}


def test_convert_reaches_nested_jobs_and_points_out_those_in_text():
    result = run("convert", experiment(old()), CONFIG_MAP | {"data": {"job": documents.write([old()])}})
    assert printed(result)[0]["spec"]["trialTemplate"]["trialSpec"]["apiVersion"] == "kubeflow.org/v2beta1"
    assert "ConfigMap other: warning: data.job: holds an old MPIJob as text" in result.stderr


def test_convert_fails_on_a_version_that_it_does_not_know():
    result = run("convert", old("v1alpha1"))
    assert result.exit_code == 1
    assert "error: apiVersion" in result.stderr


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.data())
def test_no_wrong_value_anywhere_crashes_a_command(data):
    pod = template(env=[{"name": "A", "value": "b"}], resources=GPU, volumeMounts=[{"mountPath": "/a"}])
    pod["spec"] |= {"securityContext": {"fsGroup": 1}, "dnsConfig": {"searches": ["a"]}, "volumes": [{}]}
    scheduling = {"schedulingPolicy": {"scheduler": "volcano", "minResources": {"cpu": 1}}}
    roles = {role: {"template": copy.deepcopy(pod)} for role in ("launcher", "worker")}
    job = json.loads(json.dumps(mpijob(run_policy=scheduling, mainContainer="main", **roles)))
    holders = [value for _, value in written.walk(job) if isinstance(value, dict | list) and value]
    holder = holders[data.draw(st.integers(0, len(holders) - 1))]
    key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
    holder[key] = data.draw(
        st.sampled_from([None, True, -1, 2**70, 0.5, "", "text", [], [[]], {}, {"a": {}}])
    )

    assert run("render", job).exit_code == run("lint", job).exit_code
    assert run("convert", job | {"apiVersion": "kubeflow.org/v1"}).exit_code in (0, 1)


def test_lint_warns_of_misspelt_pod_fields():
    worker = template(comand=["sshd"], imagePullPolicy="Never")
    worker["spec"] |= {"nodeSelecter": {}, "hostIPC": True}
    result = run("lint", mpijob(worker={"template": worker}))
    assert "Worker.template.spec.containers[0].comand: unknown field" in result.stdout
    assert "Worker.template.spec.nodeSelecter: unknown field" in result.stdout
    assert result.stdout.endswith("0 errors, 2 warnings\n")


def test_lint_knows_the_pod_fields_that_the_kubernetes_package_does():
    assert set(V1PodSpec.attribute_map.values()) == pod_fields.POD_FIELDS
    assert set(V1Container.attribute_map.values()) == pod_fields.CONTAINER_FIELDS
