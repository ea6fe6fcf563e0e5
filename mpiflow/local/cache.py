"""The folder that keeps downloads and images between runs."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path


def cache_dir() -> Path:
    if chosen := os.environ.get("MPIFLOW_CACHE_DIR"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mpiflow"


def cached(name: str, recipe: object, build: Callable[[Path], None]) -> Path:
    """Return a folder that `build` has filled, building it once for each distinct `recipe`.

    Safe across processes. A build that was interrupted is thrown away and done again.
    """
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    folder = cache_dir() / f"{name}-{digest}"
    complete = folder / ".complete"
    if complete.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(folder)
            folder.mkdir()
            build(folder)
            complete.touch()
    return folder
