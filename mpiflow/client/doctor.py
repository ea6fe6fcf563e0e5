"""Examines an installation, and says what to fix."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from mpiflow.client import installation, temporal
from mpiflow.client.aio import AsyncClient
from mpiflow.client.errors import TemporalError
from mpiflow.job import crd, gangs, names
from mpiflow.job.model import parse_time
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.parts import Part
from mpiflow.kube import leases, resources
from mpiflow.kube.errors import KubeError, ignoring
from mpiflow.kube.resources import EVENTS, LEASES, MPIJOBS, PODS, Object, Resource

Right = tuple[str, Resource, str]  # A verb, a resource and its subresource.

_USER_RIGHTS: list[Right] = [
    *((verb, MPIJOBS, "") for verb in ("create", "get", "list", "watch", "patch", "delete")),
    *((verb, PODS, "") for verb in ("get", "list")),
    ("get", PODS, "log"),
    ("list", EVENTS, ""),
]
_OPERATOR_RIGHTS: list[Right] = [
    *(
        (verb, resource, "")
        for resource in (PODS, resources.SERVICES, resources.CONFIG_MAPS, resources.SECRETS)
        for verb in ("create", "list", "watch", "delete")
    ),
    ("patch", PODS, ""),
    ("deletecollection", PODS, ""),
    ("patch", MPIJOBS, ""),
    ("patch", MPIJOBS, "status"),
    ("watch", resources.ENDPOINT_SLICES, ""),
    ("create", EVENTS, ""),
    *((verb, resources.DISRUPTION_BUDGETS, "") for verb in ("watch", "create")),
]
_REVIEWS = "authorization.k8s.io/v1"
_LONG_ENOUGH = timedelta(seconds=30)  # For an operator to notice a job, or a scheduler a pod.


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["ok", "warning", "problem"]
    message: str


@dataclass
class Doctor:
    client: AsyncClient
    gang_scheduler: str | None = None  # To examine besides those that are in use.
    _operator_pod: Object | None = field(default=None, init=False)
    _jobs: list[MPIJob] = field(default_factory=list, init=False)

    async def examine(self) -> AsyncIterator[Finding]:
        kube = self.client.kube
        try:
            version = (await kube.request("GET", "/version")).body["gitVersion"]
            crd_problem = await installation.crd_problem(kube)
        except KubeError as error:
            yield Finding("Kubernetes", "problem", f"{error}; check KUBECONFIG and --context")
            return
        yield Finding("Kubernetes", "ok", f"{version} at {kube.server}")
        yield Finding("CRDs", "problem", crd_problem) if crd_problem else await self._crds()
        yield await self._user_rights()
        for check in (self._operator, self._temporal, self._gang_schedulers):
            async for finding in check():
                yield finding

    async def _crds(self) -> Finding:
        specs = [definition["spec"] for definition in crd.definitions()]
        kinds = [Resource.of(f"{s['group']}/{s['versions'][0]['name']}", s["names"]["kind"]) for s in specs]
        if missing := [kind.key for kind in kinds if not await self._is_served(kind)]:
            return Finding("CRDs", "warning", f"{', '.join(missing)} missing; run: {crd.INSTALL_CRDS}")
        return Finding("CRDs", "ok", ", ".join(kind.key for kind in kinds))

    async def _is_served(self, kind: Resource) -> bool:
        return kind.plural in await installation.served(self.client.kube, kind)

    async def _user_rights(self) -> Finding:
        where = f"in namespace {self.client.namespace}"
        if denied := await self._denied(_USER_RIGHTS, "SelfSubjectAccessReview"):
            message = f"{where} you may not {denied}; ask for a Role that allows it"
            return Finding("Your permissions", "problem", message)
        return Finding("Your permissions", "ok", f"you can run and follow jobs {where}")

    async def _denied(self, rights: Iterable[Right], review: str, **subject: object) -> str:
        async def check(verb: str, resource: Resource, subresource: str) -> str:
            attributes = {
                "namespace": self.client.namespace,
                "verb": verb,
                "group": resource.key.partition(".")[2],
                "resource": resource.plural,
                "subresource": subresource,
            }
            question = {"spec": {"resourceAttributes": attributes, **subject}}
            reply = await self.client.kube.request("POST", Resource.of(_REVIEWS, review).path(), question)
            return "" if reply.body["status"]["allowed"] else f"{verb} {resource.plural}/{subresource}"

        answers = await asyncio.gather(*(check(*right) for right in rights))
        return ", ".join(answer.rstrip("/") for answer in answers if answer)

    async def _operator(self) -> AsyncIterator[Finding]:
        ignored = []
        with ignoring(403, 404):
            jobs = [job for job in await self.client.list() if not job.finished and job.resolved.is_ours]
            self._jobs = [job.resolved for job in jobs]
            ignored = [job.name for job in jobs if not job.state and _is_old(job.manifest)]
        lease = await self._lease()
        if lease and lease["metadata"]["name"] == leases.UPSTREAM:
            message = "mpi-operator is running, and mpiflow waits for it; scale its Deployment to 0"
            yield Finding("Operator", "problem", message)
        elif lease == {}:
            message = (
                f"none runs for namespace {self.client.namespace}; start `mpiflow-worker`, or read its log"
            )
            yield Finding("Operator", "problem", message)
        elif lease and (problem := leases.problem(lease)):
            yield Finding("Operator", "problem", f"{leases.holder(lease)} is leading, but {problem}")
            async for finding in self._operator_rights(lease):
                yield finding
        elif ignored:
            yield Finding("Operator", "problem", f"it has not noticed job {ignored[0]}; read its log")
        elif lease is None:
            yield Finding("Operator", "warning", "not checked, since you may not list Leases")
        else:
            yield Finding("Operator", "ok", f"{leases.holder(lease)} is leading")
            async for finding in self._operator_rights(lease):
                yield finding

    async def _lease(self) -> Object | None:
        """The held Lease that decides who runs this namespace's jobs: empty if none, None if unknown."""
        kube = self.client.kube
        with ignoring(403):
            for name in (leases.name_for(self.client.namespace), leases.name_for(None), leases.UPSTREAM):
                for lease in await kube.items(LEASES, None, fieldSelector=f"metadata.name={name}"):
                    holder = leases.holder(lease)
                    if holder and holder.startswith(leases.OURS) == (name != leases.UPSTREAM):
                        return lease
            return {}
        return None

    async def _operator_rights(self, lease: Object) -> AsyncIterator[Finding]:
        """Where it runs in a pod, and we may ask what others may do."""
        host = leases.holder(lease).removeprefix(leases.OURS).rpartition("_")[0]
        with ignoring(403):
            for pod in await self.client.kube.items(PODS, None, fieldSelector=f"metadata.name={host}"):
                self._operator_pod = pod
                namespace, account = pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"]
                user = f"system:serviceaccount:{namespace}:{account}"
                groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
                if denied := await self._denied(
                    _OPERATOR_RIGHTS, "SubjectAccessReview", user=user, groups=groups
                ):
                    message = f"{user} may not {denied}; apply the operator's RBAC again"
                    yield Finding("Operator's permissions", "problem", message)
                else:
                    yield Finding("Operator's permissions", "ok", f"{user} can run jobs")

    async def _temporal(self) -> AsyncIterator[Finding]:
        try:
            async with temporal.connect() as client:
                yield await self._temporal_service(client)
                if await temporal.why_attributes_fail(client):
                    flags = " ".join(f"--name {name} --type Keyword" for name in temporal.ATTRIBUTES)
                    command = f"temporal operator search-attribute create -n {client.namespace} {flags}"
                    message = f"the UI cannot filter jobs; run: {command}"
                    yield Finding("Search attributes", "warning", message)
                else:
                    yield Finding("Search attributes", "ok", ", ".join(temporal.ATTRIBUTES))
        except TemporalError as error:
            # Users need no way to Temporal, unless they have asked for one.
            yield Finding(
                "Temporal", "problem" if "TEMPORAL_ADDRESS" in os.environ else "warning", str(error)
            )

    async def _temporal_service(self, client: Client) -> Finding:
        where = f"namespace {client.namespace} at {client.service_client.config.target_host}"
        advice = "set TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE as the operator has them"
        try:
            cluster = await temporal.claimant(client)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
            return Finding("Temporal", "problem", f"no operator has used {where}; start one, or {advice}")
        if not installation.is_same_cluster(await installation.identity(self.client.kube), cluster):
            return Finding("Temporal", "problem", f"{where} seems to serve another cluster; {advice}")
        for watched in (None, self.client.namespace):
            if await temporal.is_polled(client, queue := temporal.task_queue(cluster, watched)):
                return Finding("Temporal", "ok", f"{where}; the operator polls {queue}")
        return Finding("Temporal", "problem", f"no operator polls {where}; start one, or read its log")

    async def _gang_schedulers(self) -> AsyncIterator[Finding]:
        unanswered: dict[str, str] = {}  # Even a scheduler with no room leaves a condition on the pod.
        wanted = {self.gang_scheduler, self._operator_default(), *(job.gang_scheduler for job in self._jobs)}
        with ignoring(403):
            selectors = {"labelSelector": names.OPERATOR_LABEL, "fieldSelector": "spec.nodeName="}
            for pod in await self.client.kube.items(PODS, self.client.namespace, **selectors):
                if _is_old(pod) and not pod["status"].get("conditions"):
                    unanswered[pod["spec"]["schedulerName"]] = pod["metadata"]["name"]
        schedulers = sorted(name for name in wanted | unanswered.keys() if name and name != "none")
        for name in schedulers:
            yield await self._gang_scheduler(name, unanswered.get(name))
        if not schedulers:
            yield Finding("Gang scheduler", "ok", "none seen in use; name one with --gang-scheduling")

    def _operator_default(self) -> str | None:
        containers = self._operator_pod["spec"]["containers"] if self._operator_pod else []
        words = " ".join(
            word for each in containers for key in ("command", "args") for word in each.get(key, ())
        )
        found = re.search(r"-gang-scheduling[= ](\w\S*)", words)
        return found[1] if found else None

    async def _gang_scheduler(self, name: str, unanswered_pod: str | None) -> Finding:
        sample = MPIJob.read({"metadata": {"name": "sample"}}, Options(gang_scheduling=name))
        backend = gangs.backend_for(sample) if name != "default-scheduler" else None
        api = backend.group_api if backend else None
        if api and not await self._is_served(Resource.of(api, Part.POD_GROUP)):
            message = f"{name} needs the PodGroup CRD of {api}; install the scheduler, or choose another"
            return Finding("Gang scheduler", "problem", message)
        if unanswered_pod:
            message = (
                f"{name} has not looked at pod {unanswered_pod}; check that it runs, and the job's queue"
            )
            return Finding("Gang scheduler", "problem", message)
        installed = f"{api} is installed, and " if api else ""
        return Finding("Gang scheduler", "ok", f"{name}: {installed}no pod is left unanswered")


def _is_old(manifest: Object) -> bool:
    created = parse_time(manifest["metadata"]["creationTimestamp"])
    return created is not None and datetime.now(UTC) - created > _LONG_ENOUGH
