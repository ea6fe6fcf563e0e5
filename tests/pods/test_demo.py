"""The demo and dev commands, run as a user runs them."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mpiflow.local import FullCluster, janitor
from mpiflow.local.images import catalog

MPIFLOW = Path(sys.executable).with_name("mpiflow")

pytestmark = pytest.mark.usefixtures("real_nodes")


def demo(*flags, **env):
    result = subprocess.run([MPIFLOW, "demo", *flags], env=os.environ | env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert sorted(re.findall(r"on host (\S+)", result.stdout)) == ["pi-worker-0", "pi-worker-1"]
    assert "pi is approximately 3.14159265" in result.stdout


def processes_that_mention(text):
    listing = subprocess.run(["ps", "-eww", "-o", "args="], capture_output=True, text=True, check=True)
    return [line for line in listing.stdout.splitlines() if text in line]


def cgroups_of_nodes_under(parent):
    """A node's boot script is given them as arguments."""
    children = subprocess.check_output(["ps", "-ww", "-o", "args=", "--ppid", str(parent)], text=True)
    boots = [line for line in children.splitlines() if "boot.sh" in line]
    return [Path(word) for line in boots for word in line.split() if word.startswith("/sys/fs/cgroup/")]


def test_the_demo_computes_pi_and_cleans_up():
    with janitor.temporary_folder() as folder:
        demo(TMPDIR=str(folder))

        assert list(folder.iterdir()) == []
        assert processes_that_mention(f"{folder}/") == []


def test_the_demo_borrows_a_named_cluster_and_cleans_up():
    with janitor.temporary_folder() as folder, FullCluster(folder, images=[catalog.OPEN_MPI_4]) as cluster:
        demo("--context=mpiflow-local", KUBECONFIG=str(cluster.kubeconfig))

        assert cluster.kubectl.get("crds")["items"] == []
        assert cluster.kubectl.get("pods", "--all-namespaces")["items"] == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_dev_leaves_nothing_behind(ending):
    with subprocess.Popen([MPIFLOW, "dev"], stdout=subprocess.PIPE, text=True, process_group=0) as dev:
        try:
            kubeconfig = next(line for line in dev.stdout if "KUBECONFIG=" in line).partition("=")[2].strip()
            state_dir = Path(kubeconfig).parent
            kubectl = [FullCluster.tool("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={state_dir}"]
            subprocess.run([*kubectl, "run", "idle", f"--image={catalog.PAUSE}"], check=True)
            subprocess.run(
                [*kubectl, "wait", "--for=condition=Ready", "--timeout=2m", "pod/idle"], check=True
            )
            made = [state_dir, *cgroups_of_nodes_under(dev.pid)]
            assert len(made) > 1 and all(path.exists() for path in made)
        finally:
            os.killpg(dev.pid, ending)

    deadline = time.monotonic() + 60
    while left := [*processes_that_mention(str(state_dir)), *filter(Path.exists, made)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.2)
