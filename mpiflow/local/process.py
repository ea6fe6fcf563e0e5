"""Child processes that cannot outlive their parent."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from mpiflow.local.errors import LocalClusterError

# The shell becomes the command, and leaves a watchdog that kills their process group when the pipe from
# the parent closes. Unlike PR_SET_PDEATHSIG this is portable, and is not tied to the thread that spawned.
_TETHER = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -s KILL 0) & exec "$@" 3<&-'


class Server:
    """A long-running command that can be stopped and started again. Its output is appended to `log`."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        log: Path,
        is_ready: Callable[[], bool] = lambda: True,
        env: Mapping[str, str] | None = None,
        grace_seconds: float = 0,
    ) -> None:
        self.name = name
        self.log = log
        self._command = command
        self._is_ready = is_ready
        self._env = env or {}
        self._grace_seconds = grace_seconds
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        if self._process is None:
            raise LocalClusterError(f"{self.name} has not been started.")
        return self._process.pid

    @property
    def returncode(self) -> int | None:
        return self._process.poll() if self._process else None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, *, wait: bool = True) -> None:
        """Start the command unless it is running, and by default wait until it is ready."""
        if not self.running:
            self.kill()  # Lets go of the watchdog of a run that ended by itself.
            self.log.parent.mkdir(parents=True, exist_ok=True)
            with self.log.open("ab") as log:
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", _TETHER, self.name, *self._command],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env={**_inherited_environment(), **self._env},
                    start_new_session=True,  # Ctrl-C reaches only the parent, which stops things in order.
                )
        if wait:
            try:
                self.wait_until(self._is_ready, "become ready")
            except BaseException:
                self.kill()
                raise

    def wait_until(self, condition: Callable[[], bool], what: str, timeout: float = 120) -> None:
        """Wait for something that this server should do, failing at once if it exits."""
        deadline = time.monotonic() + timeout
        while not condition():
            if not self.running:
                raise self.failure(f"exited with status {self.returncode}")
            if time.monotonic() > deadline:
                raise self.failure(f"did not {what} within {timeout:.0f} s")
            time.sleep(0.1)

    def failure(self, what_happened: str) -> LocalClusterError:
        last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
        return LocalClusterError(f"{self.name} {what_happened}. The end of its log:\n{last_lines}")

    def stop(self) -> None:
        """Send SIGTERM, and SIGKILL once the grace period is over."""
        try:
            if self._process and self._grace_seconds:
                self._process.terminate()
                self._process.wait(self._grace_seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        """Send SIGKILL and wait for the exit."""
        if self._process is None:
            return
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()


def _inherited_environment() -> dict[str, str]:
    """Leave out the user's Temporal settings, which describe some other server."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    return {**kept, "TEMPORAL_CONFIG_FILE": os.devnull}


def run(*command: str | Path, stdin: str | None = None, cwd: Path | None = None) -> str:
    """Run a command to its end and return its output. A failure carries what the command said."""
    result = subprocess.run(command, input=stdin or "", cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        said = (result.stderr or result.stdout).strip()
        raise LocalClusterError(f"{Path(command[0]).name} failed with status {result.returncode}: {said}")
    return result.stdout
