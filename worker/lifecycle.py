"""The operator's states, the moves between them, and whether it is ready."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any

import structlog

from mpiflow.job.model import clip
from mpiflow.kube.cache import Cache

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
        self.caches: Collection[Cache[Any]] = ()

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
        return self.phase is Phase.RUNNING and not self.watch_problem

    @property
    def watch_problem(self) -> str:
        """Which kinds it has been unable to watch for a while, and why."""
        outages = {cache.resource.key: error for cache in self.caches if (error := cache.health.outage)}
        return clip(f"cannot watch {', '.join(outages)}: {next(iter(outages.values()))}") if outages else ""
