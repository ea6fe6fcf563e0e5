"""The client's verbs for sweeps."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from functools import cached_property

from mpiflow.client import manifests, trials, watching
from mpiflow.client.errors import (
    ClientError,
    InvalidJobError,
    NotFoundError,
    RefusedError,
    WaitTimeoutError,
)
from mpiflow.client.stored import StoredObject
from mpiflow.job import names, rules
from mpiflow.job.crd import INSTALL_CRDS
from mpiflow.job.model import Manifest
from mpiflow.job.tuning import sweep as sweeps
from mpiflow.job.tuning.status import SweepState, SweepStatus, TrialRecord
from mpiflow.job.tuning.trials import InvalidError
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError, ignoring
from mpiflow.kube.resources import MPISWEEPS

_NO_CRD = f"the MPISweep CRD is not installed; run: {INSTALL_CRDS}"


class Sweep(StoredObject):
    """An MPISweep at one moment."""

    def __repr__(self) -> str:
        return f"<Sweep {self.namespace}/{self.name} {self.state}>"

    @cached_property
    def status(self) -> SweepStatus:
        return rules.read_status(SweepStatus, self.manifest.get("status"))[0]

    @property
    def state(self) -> str:
        """Pending until an operator has seen it."""
        return self.status.state or "Pending"

    @property
    def is_current(self) -> bool:
        """Whether the status answers to the latest edit."""
        return bool(self.status.observed_generation == self.manifest["metadata"]["generation"])

    @property
    def finished(self) -> bool:
        """False after an edit, until the operator has seen whether the sweep goes on."""
        return self.status.finished and self.is_current

    @property
    def best(self) -> TrialRecord | None:
        return self.status.best

    @property
    def trials(self) -> tuple[TrialRecord, ...]:
        return self.status.trials


class SweepVerbs(ABC):
    """A method that takes a sweep takes its name, or a `Sweep`, which stands for that very one."""

    kube: Kube

    @property
    @abstractmethod
    def namespace(self) -> str: ...

    @abstractmethod
    def namespace_for(self, manifest: Manifest) -> str: ...

    async def submit_sweep(self, manifest: Manifest, *, dry_run: bool = False) -> Sweep:
        """Create a sweep. A mistake in it is refused by name, and nothing is created."""
        if (manifest.get("apiVersion"), manifest.get("kind")) != (names.SWEEP_API_VERSION, names.SWEEP_KIND):
            raise InvalidJobError(
                f"expected apiVersion {names.SWEEP_API_VERSION} and kind {names.SWEEP_KIND}"
            )
        name = manifests.name_to_check(manifest)
        try:
            spec = sweeps.check(name, manifest.get("spec"))
        except InvalidError as error:
            raise InvalidJobError(f"MPISweep {name} is invalid: {error}") from None
        namespace = self.namespace_for(manifest)
        if spec.trial.template:
            await trials.vet_pods(self.kube, namespace, spec.trial.template)

        try:
            return Sweep(await manifests.create(self.kube, MPISWEEPS, namespace, manifest, dry_run))
        except ApiError as error:
            if error.status == 404:
                await self._check_crd()
            raise

    async def get_sweep(self, sweep: str | Sweep) -> Sweep:
        """The sweep as it is now."""
        namespace, name = (self.namespace, sweep) if isinstance(sweep, str) else (sweep.namespace, sweep.name)
        manifest = await self.kube.get(MPISWEEPS, namespace, name) if name else None
        if manifest is None or (isinstance(sweep, Sweep) and sweep.uid != manifest["metadata"]["uid"]):
            await self._check_crd()
            raise NotFoundError(f"there is no MPISweep {name!r} in namespace {namespace}")
        return Sweep(manifest)

    async def list_sweeps(self, *, all_namespaces: bool = False) -> list[Sweep]:
        with ignoring(404):
            return list(
                map(Sweep, await self.kube.items(MPISWEEPS, None if all_namespaces else self.namespace))
            )
        raise ClientError(_NO_CRD)

    async def watch_sweep(self, sweep: str | Sweep) -> AsyncGenerator[Sweep]:
        """Yield the sweep at each change, until it has ended."""
        first = await self.get_sweep(sweep)
        async with contextlib.aclosing(watching.follow(self.kube, MPISWEEPS, first.manifest)) as versions:
            async for manifest in versions:
                yield (latest := Sweep(manifest))
                if latest.finished:
                    return
        raise NotFoundError(f"MPISweep {first.namespace}/{first.name} was deleted")

    async def wait_sweep(
        self,
        sweep: str | Sweep,
        *,
        timeout: float | None = None,
        on_change: Callable[[Sweep], object] = lambda sweep: None,
    ) -> Sweep:
        """Return the sweep once it has ended in any way. Raises if it turns Invalid."""
        latest = await self.get_sweep(sweep)
        try:
            async with asyncio.timeout(timeout), contextlib.aclosing(self.watch_sweep(latest)) as versions:
                async for latest in versions:
                    on_change(latest)
                    if latest.is_current and latest.state is SweepState.INVALID:
                        raise InvalidJobError(f"MPISweep {latest.name} is invalid: {latest.status.message}")
        except TimeoutError:
            raise WaitTimeoutError(
                f"gave up waiting for {latest.name} after {timeout:g} s; it is {latest.state}"
            ) from None
        return latest

    async def stop_sweep(self, sweep: str | Sweep) -> Sweep:
        """Cancel its running trials and start no more. Results and checkpoints stay."""
        live = await self.get_sweep(sweep)
        if live.finished:
            raise RefusedError(f"cannot stop {live.name}: it has already ended ({live.state})")
        await self.kube.patch(MPISWEEPS.path(live.namespace, live.name), sweeps.stop_patch(live.uid))
        return await self.get_sweep(live)

    async def delete_sweep(self, sweep: str | Sweep) -> None:
        """Delete the sweep with its trials, their checkpoints and its TensorBoard."""
        live = await self.get_sweep(sweep)
        await self.kube.delete(
            MPISWEEPS.path(live.namespace, live.name), live.uid, propagationPolicy="Background"
        )

    async def _check_crd(self) -> None:
        with ignoring(404):
            await self.kube.request("GET", MPISWEEPS.api_path)
            return
        raise ClientError(_NO_CRD)
