"""The operator, run as a child process."""

import sys
from collections.abc import Mapping
from pathlib import Path

from mpiflow.local import loopback
from mpiflow.local.process import Server


class Operator(Server):
    """A context manager that runs the operator with `env` added to this process's environment.

    `health_url` is the root under which `/readyz` is served; `metrics_url` is the metrics page itself.
    """

    def __init__(self, env: Mapping[str, str], *flags: str, log: Path) -> None:
        health_port, metrics_port = loopback.free_port(), loopback.free_port()
        self.health_url = f"http://{loopback.HOST}:{health_port}"
        self.metrics_url = f"http://{loopback.HOST}:{metrics_port}/metrics"
        super().__init__(
            "mpiflow-worker",
            [
                # -P: the current folder may have a `worker` module of its own.
                *(sys.executable, "-P", "-m", "worker.main"),
                *("--bind-address", loopback.HOST),
                *("--health-port", str(health_port)),
                *("--monitoring-port", str(metrics_port)),
                *flags,
            ],
            log=log,
            is_ready=lambda: loopback.answers(f"{self.health_url}/readyz"),
            env=env,
            grace_seconds=30,
        )
