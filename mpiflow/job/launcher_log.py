"""Finds in a launcher's log whether mpirun aborted, and whether work went on. None of its text is kept."""

import re
from datetime import datetime, timedelta

from mpiflow.job.model import LONG_AGO, Model

# One burst of lines may be an error. A second, this much later, is taken for work.
PROOF_GAP = timedelta(seconds=10)

# Open MPI 5 may exit 0 after this, so not even a script that checks for errors can know of it.
_SILENT_ABORT = re.compile(rb"PRTE has lost communication with a remote daemon")
# mpirun lost a host, never reached one, or had a rank die of a signal. A rank's own exit code is not
# among these, since a script may ignore that on purpose.
_ABORT = re.compile(
    b"|".join(
        [
            # Open MPI
            rb"RTE (has lost communication with a remote daemon|does not know how to route a message)",
            rb"RTE (daemon has unexpectedly failed|was unable to reliably start one or more daemons)",
            rb"A daemon failed to report back after being spawned",
            rb" noticed that process rank \d+ with PID ",
            # MPICH and Intel MPI. An error stack that reaches `main` is fatal.
            rb"\[mpiexec@[-.\w]{1,300}\] (main \(|control_cb .{0,200}!closed|Error: |Sending Ctrl-C)",
            rb"^=   (EXIT CODE: (9|15)\b|KILLED BY SIGNAL: )",
            rb"^YOUR APPLICATION TERMINATED WITH THE EXIT STRING: .{0,100}\(signal \d",
        ]
    )
)
# Horovod repeats this, and a few lines after it, for as long as it hangs.
_STALL_WARNING = re.compile(rb"One or more tensors were submitted to be reduced")
_STALL_WARNING_TIME = timedelta(seconds=2)


class LogSummary(Model):
    first_line: datetime | None = None
    proving_line: datetime | None = None  # The first that came PROOF_GAP or more after that.
    last_abort: datetime | None = None
    silent_abort: bool = False


class Scanner:
    """Takes a log line by line. Lines before `work_from` can show an abort, but no work."""

    def __init__(self, work_from: datetime = LONG_AGO) -> None:
        self.summary = LogSummary()
        self._work_from = work_from

    def read(self, time: datetime, text: bytes) -> None:
        summary = self.summary
        if _ABORT.search(text):
            silent = summary.silent_abort or _SILENT_ABORT.search(text) is not None
            self.summary = summary.but(last_abort=time, silent_abort=silent)
        elif summary.proving_line:
            return
        elif _STALL_WARNING.search(text):
            self._work_from = max(self._work_from, time + _STALL_WARNING_TIME)
        elif time >= self._work_from:
            if summary.first_line is None:
                self.summary = summary.but(first_line=time)
            elif time - summary.first_line >= PROOF_GAP:
                self.summary = summary.but(proving_line=time)
