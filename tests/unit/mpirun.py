"""How mpirun ends when it loses a worker, as seen on real pods. docs/lost-pods.md has the method."""

from typing import NamedTuple


class Abort(NamedTuple):
    code: int
    last_lines: str

    @property
    def hidden(self):
        """The same behind `mpirun ...; echo done`."""
        return Abort(0, f"{self.last_lines}\ndone")

    @property
    def unlogged(self):
        """The same behind `mpirun ... >file 2>&1; echo done`."""
        return Abort(0, "done")


_HYDRA = "[mpiexec@pi-launcher]"
_BAD_END = "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES"

OPEN_MPI_5 = Abort(0, "PRTE has lost communication with a remote daemon.\nstep")
OPEN_MPI_4 = Abort(205, "ORTE has lost communication with a remote daemon.")
ABORTS = {
    "Open MPI 4": OPEN_MPI_4,
    "Open MPI 4, ssh first": Abort(255, "ORTE was unable to reliably start one or more daemons."),
    "Open MPI 4, rank first": Abort(
        137, "mpirun noticed that process rank 1 with PID 14 on node pi-worker-1 exited on signal 9 (Killed)."
    ),
    "Open MPI 5": OPEN_MPI_5,
    "Open MPI 5, ssh first": Abort(255, "A daemon failed to report back after being spawned. This could"),
    "Open MPI 5, rank first": Abort(
        137,
        "prterun noticed that process rank 1 with PID 9 on node pi-worker-1 exited on\nsignal 9",
    ),
    "MPICH": Abort(255, f"{_HYDRA} control_cb (mpiexec/pmiserv_cb.c:280): assert (!closed) failed"),
    "MPICH, rank first": Abort(9, f"{_BAD_END}\n=   EXIT CODE: 9"),
    "MPICH, ssh first": Abort(
        255, f"{_HYDRA} main (mpiexec/mpiexec.c:260): process manager error waiting for completion"
    ),
    "Intel MPI": Abort(255, f"{_HYDRA} Error: Downstream from host pi-worker-1 exited abnormally"),
    "Intel MPI, rank first": Abort(255, f"{_BAD_END}\n=   KILLED BY SIGNAL: 9 (Killed)"),
}
