"""The operator's flags."""

import pytest

from worker import settings


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("KUBECONFIG", "KUBEFLOW_NAMESPACE", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("spelling", ["-{}={}", "--{}={}", "-{} {}", "--{} {}"])
def test_mpi_operators_flags_work_in_each_of_gos_spellings(spelling):
    flags = {
        "master": "https://127.0.0.1:1",
        "kubeConfig": "file",
        "namespace": "lab",
        "gang-scheduling": "volcano",
        "cluster-domain": "kube.local",
        "lock-namespace": "locks",
        "monitoring-port": 9,
        "kube-api-qps": 50,
        "kube-api-burst": 60,
        "v": 4,
        "threadiness": 2,
        "vmodule": "a=1",
    }
    chosen = settings.parse(" ".join(spelling.format(*flag) for flag in flags.items()).split())
    assert (chosen.target.server, chosen.target.kubeconfig) == ("https://127.0.0.1:1", "file")
    assert (chosen.namespace, chosen.lock_namespace) == ("lab", "locks")
    assert (chosen.options.gang_scheduling, chosen.options.cluster_domain) == ("volcano", "kube.local")
    assert (chosen.monitoring_port, chosen.api_rate, chosen.api_burst, chosen.verbosity) == (9, 50, 60, 4)
    assert chosen.ignored == ("threadiness", "vmodule")


def test_the_arguments_of_mpi_operators_deployment():
    chosen = settings.parse(["-alsologtostderr", "--lock-namespace=mpi-operator", "-logtostderr=false"])
    assert (chosen.ignored, chosen.lock_namespace) == (("alsologtostderr", "logtostderr"), "mpi-operator")


def test_variables_rank_as_they_do_in_mpi_operator(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "from-variable")
    monkeypatch.setenv("KUBEFLOW_NAMESPACE", "from-variable")
    assert settings.parse([]).namespace == "from-variable"
    chosen = settings.parse(["-kubeConfig=from-flag", "-namespace=from-flag"])
    assert (chosen.target.kubeconfig, chosen.namespace) == ("from-variable", "from-flag")
    assert settings.parse(["-namespace="]).namespace is None


@pytest.mark.parametrize(
    "flag",
    ["--namespace=a,b", "--cluster-domain=a;b", "--monitoring-port=70000", "--network-policy=yes", "--nope"],
)
def test_a_bad_flag_is_named(flag, capsys):
    with pytest.raises(SystemExit):
        settings.parse([flag])
    assert flag.partition("=")[0] in capsys.readouterr().err.splitlines()[-1]


def test_the_cluster_domain_is_read_from_a_pods_search_path():
    assert settings.own_domain("search lab.svc.kube.local svc.kube.local kube.local\n") == "kube.local"
    assert settings.own_domain("search example.com\n") is None
