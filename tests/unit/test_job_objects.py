"""The objects that a spec stands for."""

import subprocess

import pytest

from mpiflow.job import hosts, render
from mpiflow.job.options import Options
from mpiflow.job.spec import MAX_WORKERS
from mpiflow.job.written import WrittenJob
from tests.builders import mpijob, template

GPU = {"limits": {"nvidia.com/gpu": 1}}


def read(manifest, namespace="lab", **options):
    return WrittenJob(manifest, manifest).read(Options(**options), namespace)


def made(manifest, **options):
    return {each["metadata"]["name"]: each for each in render.objects(read(manifest, **options))}


def main_of(pod):
    return pod["spec"]["containers"][0]


def env_of(pod):
    return {each["name"]: each.get("value") for each in main_of(pod)["env"]}


@pytest.mark.parametrize(
    ("implementation", "line", "variables"),
    [
        (
            "OpenMPI",
            "pi-worker-0.pi.lab.svc slots=4\n",
            {
                "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile",
                "OMPI_MCA_orte_set_default_slots": "4",
                "PRTE_MCA_prte_default_hostfile": "/etc/mpi/hostfile",
            },
        ),
        (
            "Intel",
            "pi-worker-0.pi.lab.svc:4\n",
            {"I_MPI_HYDRA_HOST_FILE": "/etc/mpi/hostfile", "I_MPI_PERHOST": "4"},
        ),
        ("MPICH", "pi-worker-0.pi.lab.svc:4\n", {"HYDRA_HOST_FILE": "/etc/mpi/hostfile"}),
    ],
)
def test_each_implementation_gets_its_hostfile_and_variables(implementation, line, variables):
    objects = made(mpijob(workers=1, slotsPerWorker=4, mpiImplementation=implementation))
    assert objects["pi-config"]["data"]["hostfile"] == line
    assert env_of(objects["pi-launcher"]).items() >= variables.items()


def test_a_launcher_that_is_a_worker_comes_first():
    objects = made(mpijob(workers=1, runLauncherAsWorker=True))
    assert objects["pi-config"]["data"] == {
        "hostfile": "pi-launcher.pi.lab.svc slots=1\npi-worker-0.pi.lab.svc slots=1\n",
        "discover_hosts.sh": "#!/bin/sh\necho pi-launcher.pi.lab.svc\necho pi-worker-0.pi.lab.svc\n",
    }
    assert objects["pi"]["spec"]["publishNotReadyAddresses"] is True
    labels = [objects[name]["metadata"]["labels"] for name in ("pi-launcher", "pi-worker-0")]
    assert [each["training.kubeflow.org/replica-index"] for each in labels] == ["0", "1"]


@pytest.mark.parametrize(
    ("resources", "spec", "options", "sees_gpus", "runs_ranks"),
    [
        pytest.param({}, {}, {}, False, False, id="no GPU"),
        pytest.param({"limits": {"nvidia.com/gpu": "0"}}, {}, {}, False, False, id="a limit of 0"),
        pytest.param({}, {"cleanPodPolicy": "All"}, {}, False, False, id="2021 style with no GPU"),
        pytest.param({"claims": [{"name": "gpu"}]}, {}, {}, True, False, id="a device claim"),
        pytest.param(GPU, {}, {}, True, False, id="a GPU"),
        pytest.param(GPU, {"cleanPodPolicy": "All"}, {}, True, True, id="2021 style"),
        pytest.param(GPU, {}, {"gpu_launcher_runs_ranks": True}, True, True, id="the operator's flag"),
        pytest.param(GPU, {"cleanPodPolicy": "All", "runLauncherAsWorker": False}, {}, True, False, id="no"),
    ],
)
def test_gpu_launchers(resources, spec, options, sees_gpus, runs_ranks):
    objects = made(mpijob(launcher={"template": template(resources=resources)}, **spec), **options)
    assert ("NVIDIA_VISIBLE_DEVICES" not in env_of(objects["pi-launcher"])) is sees_gpus
    assert ("pi-launcher" in objects["pi-config"]["data"]["hostfile"]) is runs_ranks


def test_the_cluster_domain_and_service_name_reach_every_name():
    objects = made(mpijob(workers=1, serviceName="pi-worker"), cluster_domain="kube.local")
    assert objects["pi-worker"]["kind"] == "Service"
    for text in objects["pi-config"]["data"].values():
        assert "pi-worker-0.pi-worker.lab.svc.kube.local" in text
    for pod in ("pi-launcher", "pi-worker-0"):
        assert objects[pod]["spec"]["subdomain"] == "pi-worker"
        assert objects[pod]["spec"]["dnsConfig"] == {"searches": ["pi-worker.lab.svc.kube.local"]}


@pytest.mark.parametrize(
    ("implementation", "variable"),
    [
        ("OpenMPI", "OMPI_MCA_plm_rsh_args"),
        ("Intel", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"),
        ("MPICH", "HYDRA_LAUNCH_EXTRA_ARGS"),
    ],
)
def test_on_the_host_network_the_users_ssh_port_is_honoured(implementation, variable):
    launcher = template(env=[{"name": variable, "value": "-p 2222"}])
    worker = template(command=["sshd", "-Dp2222"])
    for each in (launcher, worker):
        each["spec"]["hostNetwork"] = True
    roles = {"launcher": {"template": launcher}, "worker": {"template": worker}}
    objects = made(mpijob(mpiImplementation=implementation, **roles))

    given = [each["value"] for each in main_of(objects["pi-launcher"])["env"] if each["name"] == variable]
    assert len(given) == 1
    assert given[0].startswith("-p 2222 -o ")
    assert main_of(objects["pi-worker-0"])["command"] == ["sshd", "-Dp2222"]
    for pod in ("pi-launcher", "pi-worker-0"):
        assert objects[pod]["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"


def test_keys_go_to_the_chosen_folder_around_the_users_own_files():
    own = {"name": "mine", "mountPath": "/home/mpi/.ssh/authorized_keys", "subPath": "keys"}
    job = mpijob(sshAuthMountPath="/home/mpi/.ssh/", worker={"template": template(volumeMounts=[own])})
    mounts = main_of(made(job)["pi-worker-0"])["volumeMounts"]
    assert [(each["name"], each["mountPath"]) for each in mounts] == [
        ("mine", "/home/mpi/.ssh/authorized_keys"),
        ("ssh-auth", "/home/mpi/.ssh/id_rsa"),
        ("ssh-auth", "/home/mpi/.ssh/id_rsa.pub"),
    ]


def test_templates_pass_through_and_only_the_main_container_is_extended():
    pod = template({"note": "$(kept)"}, futureField=1)
    pod["spec"] |= {"futureField": [2]}
    pod["spec"]["containers"].append({"name": "sidecar"})
    worker = made(mpijob(worker={"template": pod}))["pi-worker-1"]
    assert worker["metadata"]["annotations"]["note"] == "$(kept)"
    assert (main_of(worker)["futureField"], worker["spec"]["futureField"]) == (1, [2])
    assert main_of(worker)["command"] == ["/usr/sbin/sshd", "-De"]
    assert worker["spec"]["containers"][1] == {"name": "sidecar"}


@pytest.mark.parametrize("workers", [1, 1000, 2000, 2500, 5000, MAX_WORKERS])
@pytest.mark.parametrize(("name", "namespace"), [("pi", "lab"), ("j" * 51, "n" * 63)], ids=["short", "long"])
def test_both_host_lists_fit_a_config_map(name, namespace, workers):
    manifest = mpijob(name, workers=workers, slotsPerWorker=2**31 - 1, runLauncherAsWorker=True)
    job = read(manifest, namespace, cluster_domain="cluster.local")
    hostfile, script = hosts.hostfile(job), hosts.discovery_script(job, range(workers))
    assert not job.problems
    assert len(hostfile) + len(script) < 2**20 - 1000

    expected = [f"{name}-launcher", *(f"{name}-worker-{index}" for index in range(workers))]
    assert [line.split()[0].partition(".")[0] for line in hostfile.splitlines()] == expected
    found = subprocess.run(["sh"], input=script, text=True, capture_output=True, check=True).stdout
    assert found.split() == [f"{host}.{name}.{namespace}.svc.cluster.local" for host in expected]


@pytest.mark.parametrize(
    ("name", "compressed"),
    [
        ("x" * 40, True),
        ("x" * 41, False),
        ("x" * 30 + "1" + "x" * 23, True),
        ("run-123456789", True),
        ("run-1234567890", False),
        ("v2-1234567890", True),
    ],
)
def test_open_mpi_4_compresses_only_host_names_that_it_can_hold(name, compressed):
    variables = env_of(made(mpijob(name))[f"{name}-launcher"])
    assert variables.get("OMPI_MCA_regx") == (None if compressed else "naive")


def test_open_mpi_5_may_hold_a_session_on_every_host_that_a_job_can_be_scaled_to():
    variables = env_of(made(mpijob(workers=1))["pi-launcher"])
    assert int(variables["PRTE_MCA_plm_ssh_num_concurrent"]) > MAX_WORKERS


def test_intel_mpi_finds_its_launcher_in_the_host_lists_by_its_bare_name():
    objects = made(mpijob(workers=1, runLauncherAsWorker=True, mpiImplementation="Intel"))
    assert objects["pi-config"]["data"] == {
        "hostfile": "pi-launcher:1\npi-worker-0.pi.lab.svc:1\n",
        "discover_hosts.sh": "#!/bin/sh\necho pi-launcher\necho pi-worker-0.pi.lab.svc\n",
    }
