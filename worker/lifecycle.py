"""The operator's states, and the moves between them."""

from enum import StrEnum

import structlog

_log = structlog.get_logger()


class Phase(StrEnum):
    NEW = "New"
    REGISTERING = "Registering"  # Reaching Kubernetes and Temporal, and waiting out mpi-operator.
    REGISTERED = "Registered"
    RECOVERING = "Recovering"  # Filling the caches, and adopting every unfinished job.
    RUNNING = "Running"
    DRAINING = "Draining"
    STOPPED = "Stopped"


_ORDER = list(Phase)


class Lifecycle:
    """Each phase leads to the next. A stop leads to Draining, and a failed step to Stopped."""

    def __init__(self) -> None:
        self.phase = Phase.NEW

    def enter(self, phase: Phase) -> None:
        steps_ahead = _ORDER.index(phase) - _ORDER.index(self.phase)
        if steps_ahead < 1 or (steps_ahead > 1 and phase not in (Phase.DRAINING, Phase.STOPPED)):
            raise ValueError(f"the operator cannot go from {self.phase} to {phase}")
        self.phase = phase
        # A start that fails should print its one line of advice and nothing else.
        (_log.debug if phase in (Phase.REGISTERING, Phase.STOPPED) else _log.info)("lifecycle", phase=phase)

    @property
    def healthy(self) -> bool:
        return self.phase is not Phase.STOPPED

    @property
    def ready(self) -> bool:
        return self.phase is Phase.RUNNING
