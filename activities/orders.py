"""Writes the orders that signals carry to the MPIJob."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from temporalio import activity

from activities import lookups
from activities.task import record, retried
from activities.view import ClusterView
from mpiflow.job import events, orders
from mpiflow.job.model import clip
from mpiflow.job.orders import SignalRequest
from mpiflow.job.status import Cause
from mpiflow.job.steps import StepResult
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import MPIJOBS


@dataclass(frozen=True)
class OrderActivities:
    view: ClusterView

    def all(self) -> list[Callable[..., Any]]:
        return [self.obey]

    @activity.defn(name=orders.OBEY)
    async def obey(self, request: SignalRequest) -> StepResult:
        """Write a signal's order to the MPIJob, or record why it changes nothing."""
        with retried(request.job):
            if (job := await lookups.live_job(self.view, request.job)) is None:
                return StepResult(refusal=Cause(reason="SignalIgnored", message="the job is gone"))
            complaint = request.complaint
            if order := request.order:
                try:
                    patch = orders.patch_for(job, order)
                    patch.setdefault("metadata", {})["resourceVersion"] = job.version
                    reply = await self.view.kube.patch(MPIJOBS.path(job.namespace, job.name), patch)
                    return StepResult(versions={MPIJOBS.key: reply.version})
                except (orders.OrderRefusedError, ApiError) as error:
                    if isinstance(error, ApiError) and not error.is_refusal:
                        raise
                    complaint = f"{order.verb} changed nothing: {error}"
            cause = Cause(reason="SignalIgnored", message=clip(complaint or ""))
            await record(self.view.kube, job, events.Event(cause.reason, cause.message, warning=True))
            return StepResult(refusal=cause)
