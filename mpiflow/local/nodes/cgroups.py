"""A cgroup subtree for the nodes, on cgroup v1 or v2."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from mpiflow.local import janitor
from mpiflow.local.errors import LocalClusterError

ROOT = Path("/sys/fs/cgroup")

_V2_CONTROLLERS = {"cpu", "cpuset", "hugetlb", "io", "memory", "pids"}


def is_v2() -> bool:
    return (ROOT / "cgroup.controllers").exists()


@contextlib.contextmanager
def subtree() -> Iterator[list[Path]]:
    """Make one empty cgroup in each hierarchy, and remove them with all they hold afterwards."""
    name = f"mpiflow-{secrets.token_hex(4)}"
    with contextlib.ExitStack() as stack:
        try:
            cgroups = _create_v2(name, stack) if is_v2() else _create_v1(name, stack)
        except OSError as error:
            raise LocalClusterError(f"Could not make a cgroup for the nodes: {error}") from error
        yield cgroups


def _create_v2(name: str, stack: contextlib.ExitStack) -> list[Path]:
    # Under the root, because a cgroup that holds processes, as ours does, cannot hand controllers down.
    cgroup = ROOT / name
    handed_down = ROOT / "cgroup.subtree_control"
    wanted = _V2_CONTROLLERS & set((ROOT / "cgroup.controllers").read_text().split())
    missing = wanted - set(handed_down.read_text().split())
    undo = [(handed_down, f"-{controller}") for controller in missing]
    stack.enter_context(janitor.afterwards(cgroups=[cgroup], writes=undo))
    for controller in missing:
        handed_down.write_text(f"+{controller}")
    cgroup.mkdir()
    (cgroup / "cgroup.subtree_control").write_text(" ".join(f"+{controller}" for controller in wanted))
    return [cgroup]


def _create_v1(name: str, stack: contextlib.ExitStack) -> list[Path]:
    cgroups = [own / name for own in _own_v1_cgroups()]
    stack.enter_context(janitor.afterwards(cgroups=cgroups))
    for cgroup in cgroups:
        cgroup.mkdir()
        if (cgroup / "cpuset.cpus").exists():  # A new cpuset is empty and admits no process.
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (cgroup / setting).write_text((cgroup.parent / setting).read_text())
            (cgroup / "cgroup.clone_children").write_text("1")
    return cgroups


def _own_v1_cgroups() -> Iterator[Path]:
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        hierarchy = ROOT / controllers.removeprefix("name=")
        if controllers and hierarchy.exists():
            own = hierarchy / path.lstrip("/")
            # Inside a container the mount may already start at our own cgroup.
            yield own if own.exists() else hierarchy
