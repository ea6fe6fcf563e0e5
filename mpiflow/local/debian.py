"""Unpacks packages of a Debian or Ubuntu machine's own release, for what conda-forge lacks."""

import platform
import shutil
import sys
from pathlib import Path

from mpiflow.local import process
from mpiflow.local.cache import cached


def unpacked(*packages: str) -> Path:
    """Return a cached folder of their files. It uses package lists of its own, and installs nothing."""

    def build(folder: Path) -> None:
        print(f"Fetching {' and '.join(packages)} from your distribution (first use only)", file=sys.stderr)
        downloads = folder / "downloads"
        (downloads / "lists" / "partial").mkdir(parents=True)
        apt = ("apt-get", f"-oDir::State::Lists={downloads / 'lists'}", f"-oDir::Cache={downloads}")
        process.run(*apt, "update")
        process.run(*apt, "download", *packages, cwd=downloads)
        for package in downloads.glob("*.deb"):
            process.run("dpkg", "--extract", package, folder)
        shutil.rmtree(downloads)

    return cached("-".join(packages), platform.freedesktop_os_release(), build)
