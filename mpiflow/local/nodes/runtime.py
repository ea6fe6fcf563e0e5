"""Finds what a node needs from this machine, and says so when it cannot have it."""

import functools
import os
import platform
import shutil
import sys
from pathlib import Path

from mpiflow.local import conda, debian, process
from mpiflow.local.cache import cache_dir
from mpiflow.local.errors import LocalClusterError
from mpiflow.local.nodes import cgroups

# Each node mounts folders of its own over these.
HIDDEN_FROM_NODES = ("/run", "/var/lib", "/var/log")

_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr", "runc")
_SYSTEM_PACKAGE_OF = {"ip": "iproute2", "mount": "mount", "nsenter": "util-linux", "unshare": "util-linux"}


def obstacle() -> str | None:
    """Return why real nodes cannot run here, or None if they can."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return f"they need Linux on x86-64, and this is {platform.system()} on {platform.machine()}"
    if os.geteuid() != 0:
        return "they need root"
    for program, package in _SYSTEM_PACKAGE_OF.items():
        if not shutil.which(program):
            return f"the `{program}` command is missing (install {package})"
    if not _installed() and not shutil.which("apt-get"):
        return "containerd and runc are missing (install your distribution's packages)"
    if hidden(cache_dir()):
        return f"they cannot see the cache in {cache_dir()} (set MPIFLOW_CACHE_DIR to another folder)"
    try:
        process.run("unshare", "--net", "--mount", "--pid", "--cgroup", "--fork", "true")
    except LocalClusterError:
        return "this process may not create namespaces, as in an unprivileged container"
    if not os.access(cgroups.ROOT if cgroups.is_v2() else cgroups.ROOT / "memory", os.W_OK):
        return f"the cgroups under {cgroups.ROOT} are not writable"
    return None


def hidden(path: Path) -> bool:
    return any(path.resolve().is_relative_to(folder) for folder in HIDDEN_FROM_NODES)


@functools.cache
def search_path() -> str:
    """Return a PATH that has containerd and runc: the machine's own, else its distribution's."""
    if _installed():
        return os.environ["PATH"]
    unpacked = debian.unpacked("containerd", "runc")
    return os.pathsep.join([str(unpacked / "usr/bin"), str(unpacked / "usr/sbin"), os.environ["PATH"]])


def cni_plugins() -> Path:
    return conda.environment("cni-plugins", ["cni-plugins==1.3.0"]) / "lib" / "cni"


def _installed() -> bool:
    return all(shutil.which(program) for program in _PROGRAMS)
