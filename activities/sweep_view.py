"""The cache of sweeps, read together with that of their jobs."""

from collections.abc import Callable

from activities.view import ClusterView
from mpiflow.job.tuning.ledger import Ledger
from mpiflow.job.tuning.sweep import MPISweep
from mpiflow.kube.cache import Cache, Key
from mpiflow.kube.resources import MPISWEEPS


class SweepView:
    """Make it before the cluster's view runs. Without the CRD it stays empty, until that is installed."""

    def __init__(self, cluster: ClusterView, namespace: str | None) -> None:
        self.cluster = cluster
        # Told the key of a sweep when it or one of its trials changes.
        self.listeners: list[Callable[[Key], None]] = []
        self.sweeps: Cache[MPISweep] = Cache(
            cluster.kube,
            MPISWEEPS,
            namespace=namespace,
            read=lambda manifest, _: MPISweep.read(manifest),
            group=lambda sweep: sweep.name,
            on_change=self._notify,
            optional=True,
        )
        cluster.caches[MPISWEEPS.key] = self.sweeps
        cluster.listeners.append(self._notice_job)

    def ledger(self, key: Key) -> Ledger | None:
        sweep = self.sweeps.get(key)
        if sweep is None or sweep.deleting:
            return None
        return Ledger(sweep, lambda name: self.cluster.jobs.get((sweep.namespace, name)))

    def _notice_job(self, job: Key) -> None:
        key = job[0], job[1].rpartition("-")[0]
        if sweep := self.sweeps.get(key):
            trial = self.cluster.jobs.get(job)
            if not sweep.status.finished or (trial and not trial.sweep_uid):  # It may have been restored.
                self._notify(key)

    def _notify(self, key: Key) -> None:
        for listener in self.listeners:
            listener(key)
