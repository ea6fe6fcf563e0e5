"""Builds pi jobs and follows them with kubectl."""

import dataclasses
import re
import time

import pytest

from mpiflow.local.images import catalog
from mpiflow.local.kubectl import Kubectl

IMPLEMENTATIONS = {catalog.MPICH: "MPICH", catalog.INTEL_MPI: "Intel"}
PI = "mpirun -n 2 /home/mpiuser/pi"
STOCK_SSHD = "exec /usr/sbin/sshd -De"
USER_SSHD = f"{STOCK_SSHD} -f /home/mpiuser/.sshd_config"


def pi_job(image=catalog.OPEN_MPI_4, *, uid=1000, launcher=PI, before_sshd="", worker_pod=None, **spec):
    """An MPIJob named pi with two workers. `launcher` and `before_sshd` are shell commands."""

    def replicas(count, script, pod):
        container = {
            "name": "main",
            "image": image,
            "command": ["sh", "-c", script],
            "env": [
                {"name": "OMPI_ALLOW_RUN_AS_ROOT", "value": "1"},
                {"name": "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "value": "1"},
            ],
            "securityContext": {"runAsUser": uid},
        }
        return {"replicas": count, "template": {"spec": {"containers": [container], **pod}}}

    sshd = USER_SSHD if uid else STOCK_SSHD
    return {
        "apiVersion": "kubeflow.org/v2beta1",
        "kind": "MPIJob",
        "metadata": {"name": "pi"},
        "spec": {
            "mpiImplementation": IMPLEMENTATIONS.get(image, "OpenMPI"),
            "sshAuthMountPath": "/home/mpiuser/.ssh" if uid else "/root/.ssh",
            "mpiReplicaSpecs": {
                "Launcher": replicas(1, launcher, {}),
                "Worker": replicas(2, f"{before_sshd}\n{sshd}", worker_pod or {}),
            },
            **spec,
        },
    }


@dataclasses.dataclass(frozen=True)
class Job:
    cluster_kubectl: Kubectl
    namespace: str
    name: str = "pi"

    @classmethod
    def submit(cls, kubectl, namespace, manifest):
        kubectl.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
            {**manifest, "metadata": {**manifest["metadata"], "namespace": namespace}},
        )
        return cls(kubectl, namespace, manifest["metadata"]["name"])

    def kubectl(self, *args, stdin=None):
        return self.cluster_kubectl(f"--namespace={self.namespace}", *args, stdin=stdin)

    def get(self, name):
        return self.cluster_kubectl.get(name, f"--namespace={self.namespace}")

    def status(self):
        return self.get(f"mpijob/{self.name}").get("status", {})

    def logs(self, pod):
        """The pod's output, or nothing if it has not started."""
        phase = self.kubectl("get", "pod", pod, "--ignore-not-found", "--output=jsonpath={.status.phase}")
        return "" if phase in ("", "Pending") else self.kubectl("logs", pod)

    def until(self, probe, timeout=200):
        deadline = time.monotonic() + timeout
        while not (found := probe()):
            if time.monotonic() > deadline:
                pytest.fail(f"Timed out. Status: {self.status()}\n{self.kubectl('get', 'pods,events')}")
            time.sleep(0.5)
        return found

    def until_logged(self, pod, text):
        self.until(lambda: text in self.logs(pod))

    def until_succeeded(self):
        """Returns the job's attempts."""
        self.until(lambda: self.status().get("completionTime"))
        status = self.status()
        assert status["state"] == "Succeeded", (status, self.kubectl("logs", status["attempts"][-1]["pod"]))
        return status["attempts"]

    def assert_computed_pi_on_workers(self, attempt, workers=2):
        output = self.logs(attempt["pod"])
        hosts = sorted(re.findall(r"Rank \d+ on host ([\w-]+)", output))
        assert hosts == [f"pi-worker-{index}" for index in range(workers)], output
        assert "pi is approximately 3.14159265" in output
