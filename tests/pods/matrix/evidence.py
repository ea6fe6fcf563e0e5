"""What was seen of one try, and the verdict on it."""

import dataclasses
import re

from tests.pods.matrix.cells import DISRUPTIONS, Cell

MARKER = "The work is finished"
GOOD_VERDICTS = ("requeued", "retried", "ran on", "signal ignored")


@dataclasses.dataclass
class Evidence:
    """Times are in seconds since the fault, by when the API showed each change."""

    cell: Cell
    number: int
    error: str = ""  # Why the fault could not be dealt.
    log: str = ""  # Of the first launcher.
    last_log: str = ""  # Of the last one.
    launcher: list = dataclasses.field(default_factory=list)  # The states of the first launcher.
    victim: list = dataclasses.field(default_factory=list)  # The states of the pod that was hit.
    status: dict = dataclasses.field(default_factory=dict)
    seconds: float = 0  # Until the job ended, or was given up.
    unharmed: bool = False  # The pod ignored the signal, and the ranks went on.

    @property
    def name(self):
        return f"{self.cell}-{self.number}"

    @property
    def exit(self):
        """The first launcher's first state with an exit code."""
        return next((state for state in self.launcher if "exitCode" in state), None)

    @property
    def stopped(self):
        """Whether the launcher outlasted a lost worker until mpiflow stopped it."""
        return self.cell.role == "worker" and bool(self.exit and self.exit.keys() & {"deadline", "deleting"})

    @property
    def mpirun_exit_code(self):
        if self.cell.command == "wrapper":
            said = re.search(r"done: (\d+)$", self.log, re.MULTILINE)
            return int(said[1]) if said else None
        return self.exit and self.exit["exitCode"]

    @property
    def verdict(self):
        if self.error:
            return "NOT RUN"
        if self.unharmed:
            return "signal ignored"
        if not self.status.get("completionTime"):
            return "STUCK"
        if self.status["state"] != "Succeeded":
            return "FAILED"
        if MARKER not in self.last_log:
            return "FALSE SUCCESS"
        failures = self.status.get("failures", 0)
        if self.cell.fault in DISRUPTIONS and failures:
            return "RETRY SPENT"
        if self.cell.elastic:
            return "ran on" if self.status["attempt"] == 1 else "RESTARTED"
        if self.cell.fault in DISRUPTIONS:
            return "requeued"
        return "retried" if failures == 1 else f"{failures} RETRIES"

    @property
    def good(self):
        return self.verdict in GOOD_VERDICTS


def pod_state(pod, gone):
    """The parts of a pod that tell how it ends."""
    status = pod["status"]
    conditions = {each["type"]: each for each in status.get("conditions", ()) if each["status"] == "True"}
    [main] = status.get("containerStatuses") or [{"state": {}}]
    ended = main["state"].get("terminated", {})
    state = {
        "phase": status["phase"],
        "ready": "Ready" in conditions,
        "disruption": conditions.get("DisruptionTarget", {}).get("reason"),
        "deleting": "deletionTimestamp" in pod["metadata"],
        "deadline": "activeDeadlineSeconds" in pod["spec"],
        "podReason": status.get("reason"),
        "exitCode": ended.get("exitCode"),
        "reason": ended.get("reason"),
        "gone": gone,
    }
    return {name: value for name, value in state.items() if value is not None and value is not False}
