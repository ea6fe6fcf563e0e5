"""The images that the local cluster knows how to build."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from mpiflow.local import process
from mpiflow.local.cache import cached
from mpiflow.local.errors import LocalClusterError
from mpiflow.local.images import oci, rootfs

PAUSE = "mpiflow.local/pause:1"
OPEN_MPI_4 = "mpiflow.local/pi:openmpi4"
OPEN_MPI_5 = "mpiflow.local/pi:openmpi5"
MPICH = "mpiflow.local/pi:mpich"
INTEL_MPI = "mpiflow.local/pi:intel"
MPI_IMAGES = (OPEN_MPI_4, OPEN_MPI_5, MPICH)  # The default. Intel MPI is large, and not open source.

_HERE = Path(__file__).parent
_OPENSSH = "openssh==9.9p1"
_PACKAGES = {
    OPEN_MPI_4: ("openmpi ==4.1.6 hc5af2df_101",),
    OPEN_MPI_5: ("openmpi ==5.0.11 hee33aa4_0", "libpmix ==5.0.8"),
    MPICH: ("mpich ==4.3.2 h23078de_105",),
    INTEL_MPI: ("impi_rt ==2021.17.0",),
}
_PROGRAMS = ("pi", "steps")
# Intel's mpirun hands its own variables on to the ranks.
_VARIABLES = {INTEL_MPI: ("FI_PROVIDER=tcp", "FI_PROVIDER_PATH=/usr/lib")}
# The nodes have no registry. Ours stand in for Kubeflow's example images, so that one manifest runs anywhere.
_STANDS_IN_FOR = {
    OPEN_MPI_4: ("docker.io/mpioperator/mpi-pi:openmpi",),
    MPICH: ("docker.io/mpioperator/mpi-pi:mpich",),
}

# Only root may listen on port 22. The servers' checks of file modes are left as they come.
_SSH_CLIENT_CONFIG = """\
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel ERROR
Match localuser mpiuser
    Port 2222
"""
_USER_SSHD_CONFIG = f"""\
Port 2222
HostKey {rootfs.HOME}/.ssh/id_rsa
PidFile none
"""


def archive(image: str) -> Path:
    """Return the OCI archive of one of the images named above, building it on first use."""
    if image == PAUSE:
        return _cached_archive(image, _build_pause)
    if image not in _PACKAGES:
        raise LocalClusterError(f"There is no recipe for {image}. Choose from {', '.join(_PACKAGES)}.")
    return _cached_archive(image, lambda root, tar: _build_mpi(image, root, tar))


def _cached_archive(image: str, build: Callable[[Path, Path], None]) -> Path:
    def build_in(folder: Path) -> None:
        print(f"Building {image} (first use only)", file=sys.stderr)
        umask = os.umask(0o022)  # The image's user must be able to read it.
        try:
            (folder / "root").mkdir()
            build(folder / "root", folder / "image.tar")
        finally:
            os.umask(umask)
        shutil.rmtree(folder / "root")

    sources = [path.read_bytes() for path in sorted(_HERE.iterdir()) if path.is_file()]
    return cached(f"image-{_short_name(image)}", sources, build_in) / "image.tar"


def _build_pause(root: Path, tar: Path) -> None:
    rootfs.compile_c(_HERE / "pause.c", root / "pause", "-static")
    oci.write_image(root, tar, [PAUSE], config={"Entrypoint": ["/pause"]})


def _build_mpi(image: str, root: Path, tar: Path) -> None:
    prefix = rootfs.assemble(root, _short_name(image), _specs(image))
    home = root / rootfs.HOME[1:]
    # Intel's runtime comes without headers, and runs programs that were built against MPICH.
    mpi = rootfs.packages(_short_name(MPICH), _specs(MPICH)) if image == INTEL_MPI else prefix
    against_mpi = (f"-I{mpi}/include", f"-L{mpi}/lib", f"-Wl,-rpath-link,{mpi}/lib", "-lmpi")
    for program in _PROGRAMS:
        rootfs.compile_c(_HERE / f"{program}.c", home / program, "-Wl,-rpath,/usr/lib", *against_mpi)
    # Open MPI 4 would warn in every log that this plug-in lacks its InfiniBand libraries.
    (root / "usr/lib/openmpi/mca_btl_openib.so").unlink(missing_ok=True)
    (root / "usr/sbin/sshd").symlink_to("../bin/sshd")
    (root / "usr/etc/ssh_config").write_text(_SSH_CLIENT_CONFIG)
    (home / ".sshd_config").write_text(_USER_SSHD_CONFIG)
    host_key = root / "usr/etc/ssh_host_ed25519_key"
    process.run(prefix / "bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", host_key)
    names = [image, *_STANDS_IN_FOR.get(image, ())]
    config = {"Env": [oci.PATH, *_VARIABLES.get(image, ())]}
    oci.write_image(root, tar, names, config=config, owners={rootfs.HOME: rootfs.USER_ID})


def _specs(image: str) -> list[str]:
    return [_OPENSSH, *_PACKAGES[image]]


def _short_name(image: str) -> str:
    return image.rpartition("/")[2].replace(":", "-")
