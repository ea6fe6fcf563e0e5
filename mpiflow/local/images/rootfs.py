"""Assembles a small root file system from conda-forge packages. Nothing comes from this machine."""

import json
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from mpiflow.local import conda, process

USER_ID = 1000
HOME = "/home/mpiuser"

_TOOLCHAIN = ("gcc_impl_linux-64==14.3.0", "sysroot_linux-64==2.34")
_TARGET = "x86_64-conda-linux-gnu"
_SHELL = ("bash==5.2.37", "coreutils==9.5", "grep==3.12", "sed==4.9")
_NOT_NEEDED_TO_RUN = re.compile(r"include/|share/(doc|info|locale|man)/|.*\.(a|la|mod)$")

_FILES = {
    "etc/passwd": (
        "root:*:0:0::/root:/bin/sh\n"
        "sshd:*:100:65534::/var/empty:/bin/false\n"
        f"mpiuser:*:{USER_ID}:{USER_ID}::{HOME}:/bin/sh\n"
    ),
    "etc/group": f"root:x:0:\nmpiuser:x:{USER_ID}:\nnogroup:x:65534:\n",
    "etc/nsswitch.conf": "hosts: files dns\n",
}
_FOLDERS = ("etc", "root", HOME[1:], "run", "tmp", "usr/lib64", "usr/sbin", "var/empty")
_LINKS = {"bin": "usr/bin", "lib64": "usr/lib64", "usr/bin/sh": "bash", "var/run": "../run"}


def assemble(root: Path, name: str, specs: Sequence[str]) -> Path:
    """Fill `root` with glibc, a shell, a user and, under /usr, the packages that `specs` name.

    Of their dependencies only the shared libraries that they link to are copied. Returns the whole
    environment, which has the headers to compile against.
    """
    prefix = packages(name, specs)
    files = {file for spec in (*_SHELL, *specs) for file in _files_of(prefix, re.split(r"[ =<>]", spec)[0])}
    for file in files | _linked_libraries(prefix, files):
        (root / "usr" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(prefix / file, root / "usr" / file, follow_symlinks=False)
    for folder in _FOLDERS:
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "tmp").chmod(0o1777)
    for library in (_toolchain() / _TARGET / "sysroot" / "lib64").glob("*.so.[0-9]"):
        shutil.copy(library, root / "usr" / "lib64")
    for link, target in _LINKS.items():
        (root / link).symlink_to(target)
    for path, text in _FILES.items():
        (root / path).write_text(text)
    hostname = root / "usr" / "bin" / "hostname"
    hostname.write_text("#!/bin/sh\nexec uname -n\n")
    hostname.chmod(0o755)
    return prefix


def packages(name: str, specs: Sequence[str]) -> Path:
    """Return the environment that `assemble` copies from."""
    return conda.environment(f"{name}-packages", [*_SHELL, *specs], relocate_to="/usr")


def compile_c(source: Path, program: Path, *flags: str) -> None:
    process.run(_toolchain() / "bin" / f"{_TARGET}-gcc", "-O2", "-s", source, "-o", program, *flags)


def _toolchain() -> Path:
    return conda.environment("c-toolchain", _TOOLCHAIN)


def _files_of(prefix: Path, package: str) -> list[Path]:
    records = (json.loads(path.read_text()) for path in prefix.glob(f"conda-meta/{package}-*.json"))
    record = next(record for record in records if record["name"] == package)
    files = (Path(file) for file in record["files"] if not _NOT_NEEDED_TO_RUN.match(file))
    return [file for file in files if (prefix / file).exists()]


def _linked_libraries(prefix: Path, files: Iterable[Path]) -> set[Path]:
    """Return the libraries in `prefix` that `files` load, directly or not, and the links to them."""
    found: set[Path] = set()
    while binaries := [prefix / file for file in files if _is_elf(prefix / file)]:
        sections = process.run(_toolchain() / "bin" / f"{_TARGET}-readelf", "--dynamic", *binaries)
        needed = {prefix / "lib" / name for name in re.findall(r"\(NEEDED\).*\[(.+)\]", sections)}
        present = {path for library in needed if library.exists() for path in _link_chain(library)}
        files = {path.relative_to(prefix) for path in present} - found
        found |= files
    return found


def _link_chain(path: Path) -> list[Path]:
    return [path, *_link_chain(path.parent / path.readlink())] if path.is_symlink() else [path]


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
