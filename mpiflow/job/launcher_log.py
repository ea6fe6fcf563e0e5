"""Finds in a launcher's log when it wrote, and whether mpirun aborted. None of the log's text is kept."""

import re
from datetime import datetime
from typing import Self

from mpiflow.job.model import LONG_AGO, Model

# Open MPI 5 may exit 0 after these, so not even a script that checks for errors can know of them.
_SILENT_ABORT = re.compile(rb"PRTE has lost communication with a remote daemon")
# mpirun lost a host, never reached one, or had a rank killed. A script may ignore other errors on purpose.
_ABORT = re.compile(
    b"|".join(
        [
            # Open MPI
            rb"ORTE (has lost communication with a remote daemon|does not know how to route a message)",
            rb"RTE daemon has unexpectedly failed after launch",
            rb"RTE was unable to reliably start one or more daemons",
            rb"A daemon failed to report back after being spawned",
            rb" noticed that process rank \d+ .{0,400}? signal 9\b",
            # MPICH and Intel MPI. An error stack that reaches `main` is fatal.
            rb"\[mpiexec@[-.\w]{1,300}\] (main \(|control_cb .{0,200}!closed|Error: |Sending Ctrl-C)",
            rb"^=   (EXIT CODE|KILLED BY SIGNAL): (9|15)\b",
        ]
    )
)


class LogSummary(Model):
    first_line: datetime | None = None
    last_abort: datetime | None = None
    silent_abort: bool = False  # mpirun aborted, and may have exited 0.

    def with_line(self, time: datetime, text: bytes, first_from: datetime = LONG_AGO) -> Self:
        summary = self.but(first_line=time) if self.first_line is None and time >= first_from else self
        if _SILENT_ABORT.search(text):
            return summary.but(last_abort=time, silent_abort=True)
        return summary.but(last_abort=time) if _ABORT.search(text) else summary
