"""The operator's flags, in our spellings and in mpi-operator's."""

import argparse
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, get_args

from mpiflow.job import rules
from mpiflow.job.options import Options
from mpiflow.job.spec import CleanPodPolicy
from mpiflow.kube.config import Target

DEFAULT_HEALTH_PORT = 8080

_IGNORED_WITH_VALUE = [
    "threadiness",
    "controller-queue-rate-limit",
    "controller-queue-burst",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "stderrthreshold",
    "alsologtostderrthreshold",
    "vmodule",
]
_IGNORED_SWITCHES = [
    "alsologtostderr",
    "logtostderr",
    "add_dir_header",
    "one_output",
    "skip_headers",
    "skip_log_headers",
    "legacy_stderr_threshold_behavior",
]


@dataclass(frozen=True)
class Settings:
    target: Target
    namespace: str | None
    options: Options
    lock_namespace: str | None
    honour_upstream_lease: bool
    api_rate: float | None
    api_burst: int
    in_pod: bool
    bind_address: str
    health_port: int | None
    monitoring_port: int
    verbosity: int
    ignored: tuple[str, ...]


def parse(arguments: Sequence[str] | None = None) -> Settings:
    flags = _parser().parse_args(arguments)
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    return Settings(
        # As in mpi-operator, the variable wins over the flag.
        target=Target(os.environ.get("KUBECONFIG") or flags.kubeconfig, flags.context, flags.master),
        namespace=flags.namespace or None,
        options=Options(
            cluster_domain=flags.cluster_domain,
            detected_domain=(in_pod and own_domain(Path("/etc/resolv.conf").read_text())) or "cluster.local",
            gang_scheduling=flags.gang_scheduling,
            clean_pod_policy=flags.default_clean_pod_policy,
            gpu_launcher_runs_ranks=flags.gpu_launcher_runs_ranks,
            delete_after_ttl=flags.delete_job_after_ttl,
            network_policy=flags.network_policy,
            tensorboard_image=flags.tensorboard_image,
        ),
        lock_namespace=flags.lock_namespace or None,
        honour_upstream_lease=not flags.ignore_upstream_lease,
        api_rate=flags.kube_api_qps if flags.kube_api_qps > 0 else None,
        api_burst=max(flags.kube_api_burst, 1),
        in_pod=in_pod,
        bind_address=flags.bind_address or ("" if in_pod else "127.0.0.1"),
        health_port=flags.health_port,
        monitoring_port=flags.monitoring_port,
        verbosity=flags.v,
        ignored=tuple(
            name
            for name in (*_IGNORED_WITH_VALUE, *_IGNORED_SWITCHES)
            if getattr(flags, name.replace("-", "_")) is not None
        ),
    )


def own_domain(resolv_conf: str) -> str | None:
    """A pod's search path holds `svc.<cluster domain>`."""
    found = re.search(r"^search\b.*?\ssvc\.([-a-z0-9.]*[a-z0-9])", resolv_conf, re.MULTILINE)
    return found[1] if found else None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mpiflow-worker",
        description="Run MPIJobs as Temporal workflows. Finds Kubernetes by KUBECONFIG or its service "
        "account, and Temporal by TEMPORAL_ADDRESS and Temporal's other standard settings.",
        allow_abbrev=False,
    )

    def flag(name: str, about: str, *aliases: str, **how: Any) -> None:
        # Go's flags take one dash or two.
        spellings = [f"{dashes}{each}" for each in (name, *aliases) for dashes in ("--", "-")]
        parser.add_argument(spellings[0], help=about, **how)
        hidden: dict[str, Any] = how | {"default": argparse.SUPPRESS, "help": argparse.SUPPRESS}
        parser.add_argument(*spellings[1:], dest=name.replace("-", "_"), **hidden)

    def switch(name: str, about: str, default: bool | None = False) -> None:
        flag(name, about, nargs="?", const=True, default=default, type=_go_bool, metavar="BOOL")

    flag("kubeconfig", "used unless KUBECONFIG is set", "kubeConfig", metavar="FILE")
    flag("context", "the kubeconfig's context", metavar="NAME")
    flag("master", "the API server, in place of the kubeconfig's", metavar="URL")
    flag(
        "namespace",
        "watch only this namespace (default: KUBEFLOW_NAMESPACE, else all)",
        default=os.environ.get("KUBEFLOW_NAMESPACE"),
        type=_namespace,
    )
    flag(
        "lock-namespace",
        "where our Lease and mpi-operator's are (default: our own, and mpi-operator)",
        type=_namespace,
        metavar="NAMESPACE",
    )
    switch("ignore-upstream-lease", "run beside an mpi-operator that watches other namespaces")
    flag(
        "gang-scheduling",
        "volcano, yunikorn, kai-scheduler, or the name of scheduler-plugins",
        default="",
        metavar="NAME",
    )
    flag("cluster-domain", "end host names in this domain", default="", type=_domain, metavar="DOMAIN")
    flag("default-clean-pod-policy", "for jobs that set none", choices=get_args(CleanPodPolicy))
    switch("gpu-launcher-runs-ranks", "as under the 2021 controller, unless a job sets runLauncherAsWorker")
    switch("delete-job-after-ttl", "let ttlSecondsAfterFinished delete the MPIJob too")
    switch("network-policy", "let only a job's own pods reach its pods")
    flag(
        "tensorboard-image",
        "for sweeps (default: %(default)s)",
        default=Options.tensorboard_image,
        metavar="IMAGE",
    )
    flag(
        "kube-api-qps", "a cap on requests per second (default: none)", default=0, type=float, metavar="RATE"
    )
    flag(
        "kube-api-burst", "how many requests may pass that cap at once", default=10, type=int, metavar="COUNT"
    )
    flag(
        "bind-address", "for both ports (default: all addresses in a pod, else 127.0.0.1)", metavar="ADDRESS"
    )
    flag(
        "health-port",
        f"serves /healthz and /readyz (default: {DEFAULT_HEALTH_PORT}; 0 is off)",
        type=_port,
        metavar="PORT",
    )
    flag("monitoring-port", "serves /metrics (default: off)", default=0, type=_port, metavar="PORT")
    flag("v", "4 or more logs debug messages", default=0, type=int, metavar="LEVEL")
    flag("version", "print the version", action="version", version=f"mpiflow {metadata.version('mpiflow')}")
    for name in _IGNORED_WITH_VALUE:
        flag(name, argparse.SUPPRESS)
    for name in _IGNORED_SWITCHES:
        switch(name, argparse.SUPPRESS, default=None)
    return parser


def _go_bool(text: str) -> bool:
    if text.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise argparse.ArgumentTypeError("expected true or false")
    return text.lower() in ("1", "t", "true")


def _domain(text: str) -> str:
    domain = text.strip(".").lower()
    if domain and not re.fullmatch(rules.DOMAIN_PATTERN, domain):
        raise argparse.ArgumentTypeError("expected a DNS name such as cluster.local")
    return domain


def _namespace(text: str) -> str:
    if text and not re.fullmatch(rules.LABEL_PATTERN, text):
        raise argparse.ArgumentTypeError("expected the name of one namespace")
    return text


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("expected a port from 0 to 65535")
    return int(text)
