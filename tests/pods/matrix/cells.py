"""The cells of the matrix, and the job that each one runs."""

import dataclasses
import itertools
from pathlib import Path

from mpiflow.local.images import catalog
from tests.pods.harness import IMPLEMENTATIONS

IMAGES = {
    "openmpi4": catalog.OPEN_MPI_4,
    "openmpi5": catalog.OPEN_MPI_5,
    "mpich": catalog.MPICH,
    "intel": catalog.INTEL_MPI,
}

# With no -n, mpirun starts a rank on every worker, also after a scale-down.
_MPIRUN = "mpirun /home/mpiuser/steps $(MPIFLOW_ATTEMPT)"
_HOROVODRUN = "horovodrun -np 2 --min-np 1 --host-discovery-script /etc/mpi/discover_hosts.sh python train.py"
_RIGID_COMMANDS = {"direct": _MPIRUN.split(), "wrapper": ["sh", "-c", f"{_MPIRUN}; echo done: $?"]}
_ELASTIC_COMMANDS = {"horovodrun": _HOROVODRUN.split(), "script": ["/usr/local/bin/train"]}

DISRUPTIONS = ("eviction", "deletion", "scaledown", "powercut")
_OWN_FAILURES = ("sigkill", "sigterm", "oom")

SAFE_NODE, CUT_NODE = "node-1", "node-2"
LAUNCHER_NODE_LABEL = "launchers-to-cut"
MEMORY_PATH = "/memory"

_SCRIPT = Path(__file__).with_name("elastic.sh").read_text()
SCRIPTS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "scripts"},
    "data": {"horovodrun": _SCRIPT, "train": _SCRIPT},
}


@dataclasses.dataclass(frozen=True)
class Cell:
    mpi: str  # A key of IMAGES, or "elastic".
    command: str
    role: str  # Whose pod is lost.
    fault: str

    def __str__(self):
        return "-".join(dataclasses.astuple(self))

    @property
    def elastic(self):
        return self.mpi == "elastic"

    @property
    def image(self):
        return catalog.OPEN_MPI_4 if self.elastic else IMAGES[self.mpi]

    def manifest(self, name):
        sshd = ["/usr/sbin/sshd", "-De", "-f", "/home/mpiuser/.sshd_config"]
        launcher = self._pod("launcher", (_RIGID_COMMANDS | _ELASTIC_COMMANDS)[self.command])
        worker = self._pod("worker", sshd)
        if self.elastic:
            scripts = {"configMap": {"name": "scripts", "defaultMode": 0o555}}
            _mount(launcher, "scripts", "/usr/local/bin", scripts)
        if self.fault == "powercut":
            self._place(name, launcher, worker)
        return {
            "apiVersion": "kubeflow.org/v2beta1",
            "kind": "MPIJob",
            "metadata": {"name": name},
            "spec": {
                "mpiImplementation": IMPLEMENTATIONS.get(self.image, "OpenMPI"),
                "sshAuthMountPath": "/home/mpiuser/.ssh",
                "mpiReplicaSpecs": {
                    "Launcher": {"replicas": 1, "template": {"spec": launcher}},
                    "Worker": {"replicas": 2, "template": {"spec": worker}},
                },
            },
        }

    def _pod(self, role, command):
        main = {"name": "main", "image": self.image, "command": command}
        # A token for each pod would only slow the API server down.
        pod = {
            "containers": [main],
            "securityContext": {"runAsUser": 1000},
            "automountServiceAccountToken": False,
        }
        if (self.role, self.fault) == (role, "oom"):
            main["resources"] = {"limits": {"memory": "256Mi"}}
            _mount(pod, "memory", MEMORY_PATH, {"emptyDir": {"medium": "Memory"}})
        return pod

    def _place(self, name, launcher, worker):
        """Put one pod on the node that loses power, in a way that lets its replacement run on the other."""
        on_safe_node = {"kubernetes.io/hostname": SAFE_NODE}
        if self.role == "launcher":
            launcher["nodeSelector"], worker["nodeSelector"] = {LAUNCHER_NODE_LABEL: "true"}, on_safe_node
            return
        launcher["nodeSelector"] = on_safe_node
        workers = {"training.kubeflow.org/job-name": name, "training.kubeflow.org/job-role": "worker"}
        one_on_each_live_node = {
            "topologyKey": "kubernetes.io/hostname",
            "labelSelector": {"matchLabels": workers},
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "nodeTaintsPolicy": "Honor",
        }
        worker["topologySpreadConstraints"] = [one_on_each_live_node]


def _mount(pod, name, path, source):
    pod["volumes"] = [{"name": name, **source}]
    pod["containers"][0]["volumeMounts"] = [{"name": name, "mountPath": path}]


def _all():
    faults = (*DISRUPTIONS, *_OWN_FAILURES)
    of_worker = [("worker", fault) for fault in faults]
    of_launcher = [("launcher", fault) for fault in faults if fault != "scaledown"]
    for mpi, command, loss in itertools.product(IMAGES, _RIGID_COMMANDS, of_worker + of_launcher):
        yield Cell(mpi, command, *loss)
    for command, loss in itertools.product(_ELASTIC_COMMANDS, of_worker):
        yield Cell("elastic", command, *loss)


CELLS = {str(cell): cell for cell in _all()}
