import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mpiflow.local import LocalClusterError
from mpiflow.local.process import Server

PARENT = """
import pathlib, time
from mpiflow.local import janitor, process
with janitor.temporary_folder() as folder:
    child = process.Server("child", ["sleep", "600"], log=folder / "log")
    child.start()
    print(child.pid, folder, flush=True)
    time.sleep(600)
"""


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_children_and_folders_go_when_the_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE, text=True) as parent:
        pid, folder = parent.stdout.readline().split()
        assert is_alive(pid) and Path(folder).exists()
        parent.kill()

    deadline = time.monotonic() + 60
    while is_alive(pid) or Path(folder).exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_server_that_exits_is_reported_with_its_log(tmp_path):
    command = ["sh", "-c", "echo port taken; exit 3"]
    server = Server("broken", command, log=tmp_path / "log", is_ready=lambda: False)

    with pytest.raises(LocalClusterError, match=r"(?s)broken exited with status 3.*port taken"):
        server.start()


def test_a_server_that_ignores_sigterm_is_killed_after_its_grace(tmp_path):
    log = tmp_path / "log"
    command = ["sh", "-c", "trap '' TERM; echo up; exec sleep 600"]
    with Server(
        "deaf", command, log=log, is_ready=lambda: "up" in log.read_text(), grace_seconds=0.1
    ) as server:
        assert server.running

    assert server.returncode == -signal.SIGKILL
