"""What a pod's status means, in the few fields that the caches keep."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from mpiflow.job import elasticity, names, parts
from mpiflow.job.model import LONG_AGO, Manifest, clip, parse_time
from mpiflow.job.status import Cause

# The kubelet's words for a pod that passed its own storage limit.
_OVER_OWN_LIMIT = re.compile(r"exceeds the (total )?limit|exceeded its local")
KUBELET_EVICTIONS = NODE_PRESSURE, _OVER_LIMIT = "Evicted", "StorageLimitExceeded"
NODE_LOST = "NodeLost"
_FAILED_PROBE = re.compile(r"failed (liveness|startup) probe")
_DIED_WITH_NODE = ("Unknown", "ContainerStatusUnknown")
_NO_COMMAND = elasticity.Command()
_NEVER_RAN = ("StartError", "ContainerCannotRun")
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
# How long a kubelet takes to confirm a deletion once the containers have stopped.
_CONFIRMATION_LAG = timedelta(seconds=3)
# Events last an hour by default, and some clusters keep them for less.
_EVENTS_LAST = timedelta(minutes=30)
_LONGEST_GRACE_SECONDS = 2**31 - 1  # The API server takes more than a datetime can hold.


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    uid: str
    version: int = field(compare=False)
    job: str
    job_uid: str | None
    owner: str | None
    role: str
    number: int | None  # A worker's index, or a launcher's attempt.
    stamps: dict[str, str]  # Our annotations.
    created: datetime
    node: str | None
    address: str | None
    phase: str
    main: str
    command: elasticity.Command  # Of a launcher.
    has_finalizer: bool
    has_gate: bool
    at_gate: bool
    has_storage_limit: bool
    halted: bool  # Its active deadline is as short as it can be.
    has_running_sidecar: bool
    started: datetime | None
    ready_since: datetime | None
    grace: timedelta
    deletion_deadline: datetime | None
    deletion_confirmed: bool  # No grace period is left.
    # The main container's end, or the pod's if it never got that far.
    exit: Cause | None
    exit_noticed: datetime | None
    exited_unprompted: bool  # We saw the exit before any request to stop.
    is_ending: bool  # A worker whose exit is withheld until its kubelet has said why.
    needs_inquest: bool  # A worker whose exit is withheld until its Events have been read.
    # Whatever told the pod to stop before it exited.
    stop: Cause | None
    last_crash: Cause | None  # Of a container that the kubelet restarted in place.
    node_lost: Cause | None
    trouble: Cause | None  # Why it cannot start.
    awaited_scheduler: str | None  # Until it answers. Even one with no room leaves a condition.

    @property
    def deleting(self) -> bool:
        return self.deletion_deadline is not None

    @property
    def live(self) -> bool:
        """Whether its main container runs or may yet run."""
        return self.exit is None and not (self.deleting and self.node is None)

    @property
    def is_slow(self) -> bool:
        """Scheduled and not started, with nothing in its status to say why."""
        return self.node is not None and self.phase == "Pending" and not (self.trouble or self.at_gate)

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def node_death(self) -> Cause | None:
        """Its node fell silent, or came back without it."""
        return self.exit if self.exit and self.exit.reason in _DIED_WITH_NODE else self.node_lost

    @property
    def exit_is_doubtful(self) -> bool:
        """Whether only the kubelet's Events can tell if the pod was stopped."""
        if self.stop:  # A kubelet dates an eviction by its end, if at all.
            return self.stop.reason in KUBELET_EVICTIONS
        return self.has_storage_limit or self.deleted_unseen or not self.ended

    @property
    def deleted_unseen(self) -> bool:
        return self.deleting and not self.exited_unprompted

    @classmethod
    def read(cls, manifest: Manifest, earlier: Self | None, now: datetime) -> Self:
        """`earlier` is what we last saw of this name. It orders events that share a second."""
        reader = _Reader(manifest, now)
        metadata, spec, status = reader.metadata, reader.spec, reader.status
        labels = metadata.get("labels") or {}
        if earlier and earlier.uid != metadata["uid"]:
            earlier = None

        exit, request = reader.exit(), reader.stop_request()
        witnessed = earlier.stop if earlier else None
        if request and witnessed and witnessed.time < request.time:
            request = request.but(time=witnessed.time)  # Confirming a deletion moves its timestamp.
        # A kubelet says that it evicted a pod only once the whole pod has stopped.
        unexplained = labels.get(names.ROLE_LABEL) == names.WORKER and exit is not None and request is None
        needs_inquest = unexplained and reader.only_events_can_tell()
        if is_ending := needs_inquest or (unexplained and reader.is_about_to_end()):
            exit = None
        unprompted = exit is not None and (request is None or bool(earlier and earlier.exited_unprompted))
        stopped = request and (exit is None or reader.stopped_by_kubelet or not unprompted)
        if stopped and request and exit:
            stopped = not reader.exited_before(exit, request, witnessed=witnessed is not None)
            request = request.but(exit_code=exit.exit_code)

        ready = reader.condition("Ready")
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            version=int(metadata["resourceVersion"]),
            job=labels.get(names.JOB_LABEL, ""),
            job_uid=labels.get(names.JOB_UID_LABEL),
            owner=parts.controller_uid(metadata),
            role=labels.get(names.ROLE_LABEL, ""),
            number=reader.number(labels),
            stamps={
                k: v for k, v in (metadata.get("annotations") or {}).items() if k.startswith(names.OUR_PREFIX)
            },
            created=parse_time(metadata.get("creationTimestamp")) or now,
            node=spec.get("nodeName"),
            address=status.get("podIP"),
            phase=status.get("phase", "Pending"),
            main=reader.main["name"],
            command=earlier.command if earlier else reader.command(labels),
            has_finalizer=names.FINALIZER in metadata.get("finalizers", ()),
            has_gate=_has_variable(reader.main, names.GATE_VARIABLE),
            at_gate=reader.at_gate(),
            has_storage_limit=reader.has_storage_limit(),
            halted=spec.get("activeDeadlineSeconds") == 1,
            has_running_sidecar=reader.has_running_sidecar(),
            started=reader.started(),
            ready_since=_changed(ready) if ready.get("status") == "True" else None,
            grace=reader.grace,
            deletion_deadline=parse_time(metadata.get("deletionTimestamp")),
            deletion_confirmed=metadata.get("deletionGracePeriodSeconds") == 0,
            exit=exit,
            exit_noticed=((earlier and earlier.exit_noticed) or now) if exit else None,
            exited_unprompted=unprompted,
            is_ending=is_ending,
            needs_inquest=needs_inquest,
            stop=request.but(grace_seconds=reader.grace_seconds()) if request and stopped else None,
            last_crash=reader.last_crash(),
            node_lost=reader.node_lost(),
            trouble=reader.trouble(),
            awaited_scheduler=reader.awaited_scheduler(),
        )


def eviction_in_events(events: list[Manifest]) -> str:
    evictions = (event for event in events if event.get("reason") == "Evicted")
    return next((clip(event.get("message") or "no reason was given") for event in evictions), "")


def stop_before_exit(pod: Pod, events: list[Manifest] | None, now: datetime) -> Cause | None:
    """Why a pod that has exited 0 was told to stop first, unless the evidence shows that it was not.
    `events` is None if they cannot be read."""
    exited = pod.exit.time if pod.exit and pod.exit.time > LONG_AGO else now
    earlier = [event for event in events or () if _event_time(event) <= exited]
    if stop := stop_in_events(pod, earlier):
        return stop
    if pod.stop:
        return None if eviction_in_events(events or []) else pod.stop
    # Any Event from before the exit shows that a later one would not have expired.
    would_show = events is not None and (bool(earlier) or now - exited < _EVENTS_LAST)
    deleted = pod.deletion_deadline if pod.deleted_unseen and pod.deletion_confirmed else None
    if deleted and not would_show and deleted - exited <= pod.grace + _CONFIRMATION_LAG:
        message = f"{pod.name} was deleted as it exited, and no Event is left to show which came first"
        return Cause(reason="Deleted", message=message, pod=pod.name)
    return None


def _event_time(event: Manifest) -> datetime:
    time = parse_time(event.get("firstTimestamp") or event.get("eventTime")) or LONG_AGO
    return time.replace(microsecond=0)


def stop_in_events(pod: Pod, events: list[Manifest]) -> Cause | None:
    """Why the kubelet stopped a pod's main container, if it did."""
    if message := eviction_in_events(events):
        return _eviction(pod.name, message)
    main = f"spec.containers{{{pod.main}}}"
    for event in events:
        if (event.get("reason"), event["involvedObject"].get("fieldPath")) == ("Killing", main):
            own = bool(_FAILED_PROBE.search(event.get("message", "")))
            message = clip(f"{pod.name} was stopped by its kubelet: {event.get('message', '')}")
            return Cause(reason="ProbeFailed" if own else "Deleted", message=message, pod=pod.name, own=own)
    return None


def coming_kill(pod: Pod, events: list[Manifest], now: datetime) -> Cause | None:
    """If the kubelet has sent SIGTERM, its SIGKILL comes by this time."""
    stop = stop_in_events(pod, events)
    return stop and stop.but(time=now + pod.grace)


def _eviction(pod: str, message: str) -> Cause:
    own = bool(_OVER_OWN_LIMIT.search(message))
    reason = _OVER_LIMIT if own else NODE_PRESSURE
    return Cause(reason=reason, message=clip(f"{pod} was evicted: {message}".rstrip(": ")), pod=pod, own=own)


def _has_variable(container: Manifest, name: str) -> bool:
    return any(variable["name"] == name for variable in container.get("env", ()))


def _changed(condition: Manifest) -> datetime:
    return parse_time(condition.get("lastTransitionTime")) or LONG_AGO


def _grace(seconds: int | None) -> timedelta:
    return timedelta(seconds=min(max(seconds or 0, 0), _LONGEST_GRACE_SECONDS))


class _Reader:
    def __init__(self, manifest: Manifest, now: datetime) -> None:
        self.metadata: Manifest = manifest["metadata"]
        self.spec: Manifest = manifest["spec"]
        self.status: Manifest = manifest.get("status") or {}
        self.grace = _grace(self.spec.get("terminationGracePeriodSeconds", 30))
        self._now = now
        # Webhooks add containers, also in front of the one that we marked.
        containers: list[Manifest] = self.spec["containers"]
        self.main = next((c for c in containers if _has_variable(c, names.ROLE_VARIABLE)), containers[0])
        self._containers: list[Manifest] = self.status.get("containerStatuses", [])
        self._init_containers: list[Manifest] = self.status.get("initContainerStatuses", [])
        # A native sidecar is listed with them, but may exit and be restarted at any time.
        declared = self.spec.get("initContainers", ())
        sidecars = {c["name"] for c in declared if c.get("restartPolicy") == "Always"}
        self._true_init_containers = [c for c in self._init_containers if c["name"] not in sidecars]
        self._main_status: Manifest = next(
            (c for c in self._containers if c["name"] == self.main["name"]), {}
        )
        self._state: Manifest = self._main_status.get("state") or {}
        self._eviction: str | None = (self.metadata.get("annotations") or {}).get(names.EVICTION_ANNOTATION)
        self._ended = self.status.get("phase") in ("Succeeded", "Failed")

    def condition(self, kind: str) -> Manifest:
        return next((c for c in self.status.get("conditions", ()) if c["type"] == kind), {})

    def _cause(self, reason: str, what: str, time: datetime | None, **details: object) -> Cause:
        name = self.metadata["name"]
        cause = Cause(reason=reason, message=clip(f"{name} {what}".rstrip(": ")), pod=name)
        return cause.but(time=time or LONG_AGO, pod_uid=self.metadata["uid"], **details)

    def number(self, labels: dict[str, str]) -> int | None:
        if labels.get(names.ROLE_LABEL) == names.LAUNCHER:
            text = labels.get(names.ATTEMPT_LABEL, "")
        else:
            text = self.metadata["name"].rpartition("-worker-")[2]
        return int(text) if text.isdecimal() else None

    def command(self, labels: dict[str, str]) -> elasticity.Command:
        if labels.get(names.ROLE_LABEL) != names.LAUNCHER:
            return _NO_COMMAND
        return elasticity.read([*self.main.get("command", ()), *self.main.get("args", ())])

    def started(self) -> datetime | None:
        run = self._state.get("running", self._state.get("terminated"))
        if run is None and (self._containers or self.status.get("phase") not in ("Running", "Succeeded")):
            return None
        created = parse_time(self.metadata.get("creationTimestamp")) or self._now
        return max(parse_time((run or {}).get("startedAt")) or created, created)

    def exit(self) -> Cause | None:
        restarts = self.spec.get("restartPolicy")
        if terminated := self._state.get("terminated"):
            comes_back = restarts == "Always" or (restarts == "OnFailure" and terminated["exitCode"] != 0)
            if self._ended or not comes_back or "deletionTimestamp" in self.metadata:
                return self._termination(terminated)
        # Pod garbage collection fails a pod whose Node is gone, with no kubelet to say that it has stopped.
        if not self._ended or ("running" in self._state and not self.stopped_by_kubelet):
            return None
        for container in self._true_init_containers:
            terminated = container.get("state", {}).get("terminated")
            if terminated and terminated["exitCode"] != 0:
                return self._termination(terminated, f"has an init container, {container['name']}, that ")
        if self.status["phase"] == "Succeeded":
            return self._cause("Completed", "exited with code 0", None, exit_code=0, own=True)
        return self._cause("Error", f"failed: {self.status.get('message', '')}", None, own=True)

    def _termination(self, terminated: Manifest, subject: str = "") -> Cause:
        code, reason = terminated["exitCode"], terminated.get("reason") or "Error"
        what = f"{subject}exited with code {code}"
        if reason not in ("Error", "Completed"):
            what += f" ({reason})"
        # Any other message is the program's own output, which stays out of status and history.
        if reason in _NEVER_RAN:
            what += f": {terminated.get('message', '')}"
        time = parse_time(terminated.get("finishedAt"))
        return self._cause(reason, what, time, exit_code=code, own=reason not in _DIED_WITH_NODE)

    def last_crash(self) -> Cause | None:
        earlier_run = self._main_status.get("lastState", {}).get("terminated")
        terminated = earlier_run and self._state.get("terminated", earlier_run)
        if terminated and terminated["exitCode"] != 0:
            return self._termination(terminated)
        for container in self._true_init_containers:
            if container.get("state", {}).get("waiting", {}).get("reason") == "CrashLoopBackOff" and (
                terminated := container.get("lastState", {}).get("terminated")
            ):
                return self._termination(terminated, f"has an init container, {container['name']}, that ")
        return None

    @property
    def stopped_by_kubelet(self) -> bool:
        return bool(self.status.get("reason") or self._eviction)

    def is_about_to_end(self) -> bool:
        return not self._ended and not self.has_running_sidecar()

    def only_events_can_tell(self) -> bool:
        """A pod that exits 0 on being evicted for its storage limit is shown as plainly Succeeded."""
        silent_eviction = self.status.get("phase") == "Succeeded" and self.has_storage_limit()
        return self._eviction is None and (silent_eviction or self.has_running_sidecar())

    def stop_request(self) -> Cause | None:
        target = self.condition("DisruptionTarget")
        reason, message = self.status.get("reason"), self.status.get("message", "")
        disrupted = target.get("status") == "True"
        time = _changed(target) if disrupted else None
        if reason == "Evicted" or self._eviction:
            cause = _eviction(self.metadata["name"], self._eviction or message)
            return cause.but(time=time or LONG_AGO, pod_uid=self.metadata["uid"])
        if disrupted:
            reason = target.get("reason") or "Disrupted"
            return self._cause(reason, f"was disrupted ({reason}): {target.get('message', '')}", time)
        if reason == "DeadlineExceeded":
            return self._cause("PodDeadlineExceeded", "passed its own activeDeadlineSeconds", None, own=True)
        if reason and self._ended:
            return self._cause(reason, f"was stopped or refused ({reason}): {message}", None)
        if deadline := parse_time(self.metadata.get("deletionTimestamp")):
            grace = _grace(self.metadata.get("deletionGracePeriodSeconds"))
            return self._cause("Deleted", "was deleted", deadline - grace)
        return None

    def exited_before(self, exit: Cause, request: Cause, *, witnessed: bool) -> bool:
        """A tie goes to the request, since a program can answer SIGTERM within the second."""
        if self.stopped_by_kubelet:  # It dates its request by when it had finished killing, if at all.
            killed = request.time if request.time > LONG_AGO else self._last_exit()
            return LONG_AGO < exit.time < killed - self.grace - _CONFIRMATION_LAG
        if LONG_AGO in (exit.time, request.time):
            return False
        if witnessed or request.reason != "Deleted" or self.metadata.get("deletionGracePeriodSeconds"):
            return exit.time < request.time
        # No grace period is left: the pod had ended when it was deleted, or the kubelet has since
        # confirmed the deletion. An exit 0 is then doubtful, and Events settle it.
        if exit.exit_code == 0:
            return exit.time <= request.time
        return exit.time < request.time - _CONFIRMATION_LAG

    def _last_exit(self) -> datetime:
        ends = (each.get("state", {}).get("terminated", {}).get("finishedAt") for each in self._containers)
        return max(filter(None, map(parse_time, ends)), default=LONG_AGO)

    def node_lost(self) -> Cause | None:
        """Only the node controller marks a pod unready while its containers are said to be ready."""
        ready = self.condition("Ready")
        if self._ended or ready.get("status", "True") == "True" or self.spec.get("readinessGates"):
            return None
        if (
            self.condition("ContainersReady").get("status") != "True"
            and ready.get("reason") != "NodeNotReady"
        ):
            return None
        what = f"is on node {self.spec.get('nodeName')}, which stopped responding"
        return self._cause(NODE_LOST, what, _changed(ready))

    def trouble(self) -> Cause | None:
        if self.status.get("phase", "Pending") != "Pending":
            return None
        scheduled = self.condition("PodScheduled")
        if scheduled.get("status") == "False":
            reason = "SchedulingGated" if scheduled.get("reason") == "SchedulingGated" else "Unschedulable"
            return self._cause(reason, f"is not scheduled: {scheduled.get('message', '')}", None)
        for container in (*self._init_containers, *self._containers):
            waiting = container.get("state", {}).get("waiting", {})
            reason, message = waiting.get("reason"), waiting.get("message", "")
            if reason and reason not in _ORDINARY_WAITS and names.GATE_KEY_PREFIX not in message:
                # One name for both halves of the kubelet's pull-and-back-off cycle.
                steady = "ImagePullBackOff" if reason == "ErrImagePull" else reason
                return self._cause(steady, f"cannot start ({reason}): {message}", None)
        return None

    def awaited_scheduler(self) -> str | None:
        answered = self.spec.get("nodeName") or self.condition("PodScheduled")
        pending = self.status.get("phase", "Pending") == "Pending"
        return self.spec.get("schedulerName", "default-scheduler") if pending and not answered else None

    def grace_seconds(self) -> int:
        return int(max(_grace(self.metadata.get("deletionGracePeriodSeconds")), self.grace).total_seconds())

    def at_gate(self) -> bool:
        return names.GATE_KEY_PREFIX in self._state.get("waiting", {}).get("message", "")

    def has_storage_limit(self) -> bool:
        limits = (c.get("resources", {}).get("limits", {}) for c in self.spec["containers"])
        scratch = (volume.get("emptyDir") or {} for volume in self.spec.get("volumes", ()))
        return any("ephemeral-storage" in limit for limit in limits) or any("sizeLimit" in s for s in scratch)

    def has_running_sidecar(self) -> bool:
        others = (container for container in self._containers if container is not self._main_status)
        return not self._ended and any("terminated" not in other.get("state", {}) for other in others)
