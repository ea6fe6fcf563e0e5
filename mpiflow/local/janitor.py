"""Cleans up from a process of its own, so that it happens even after SIGKILL."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

_PATIENCE_SECONDS = 30


@contextlib.contextmanager
def afterwards(
    *, folders: Sequence[Path] = (), cgroups: Sequence[Path] = (), writes: Sequence[tuple[Path, str]] = ()
) -> Iterator[None]:
    """When the block or this process ends, remove `cgroups` and `folders`, then make the `writes`."""
    chores = json.dumps({"folders": folders, "cgroups": cgroups, "writes": writes}, default=str)
    command = [sys.executable, "-P", "-c", f"import {__name__} as janitor; janitor.main()", chores]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="mpiflow-"))
    with afterwards(folders=[folder]):
        yield folder


def main() -> None:
    chores = json.loads(sys.argv[1])
    sys.stdin.read()  # Returns when the parent closes the pipe, or dies.
    for cgroup in chores["cgroups"]:
        _remove(Path(cgroup), _remove_cgroup)
    for folder in chores["folders"]:
        _remove(Path(folder), shutil.rmtree)
    for path, text in chores["writes"]:
        with contextlib.suppress(OSError):  # Someone else has come to depend on the setting.
            Path(path).write_text(text)


def _remove(path: Path, remove: Callable[[Path], None]) -> None:
    """Keep trying, since the processes that use `path` may still be dying."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while path.exists():
        try:
            remove(path)
        except OSError as error:
            if time.monotonic() > deadline:
                print(f"Could not remove {path}: {error}", file=sys.stderr)
                return
            time.sleep(0.05)


def _remove_cgroup(cgroup: Path) -> None:
    for state in cgroup.rglob("freezer.state"):  # On cgroup v1 a frozen process outlives SIGKILL.
        state.write_text("THAWED")
    for folder in sorted((path for path in cgroup.rglob("*") if path.is_dir()), reverse=True):
        folder.rmdir()
    cgroup.rmdir()
