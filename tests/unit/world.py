"""One job in memory, on fake time. The policy is the real one; the cluster around it is a sketch."""

import asyncio
import copy
import itertools
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from activities import logs
from mpiflow.job import (
    building,
    endings,
    events,
    names,
    observe,
    pods,
    policy,
    quotas,
    ssh,
    templates,
)
from mpiflow.job.model import format_time
from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.parts import Part, Stored
from mpiflow.job.pods import Pod
from mpiflow.job.snapshot import Snapshot
from mpiflow.job.status import Cause
from mpiflow.job.steps import Action, Note, StepResult
from mpiflow.kube.errors import ApiError
from tests.builders import mpijob

START = datetime(2030, 1, 1, tzinfo=UTC)
GRACE_SECONDS = 30
EVENT_LIFE = timedelta(hours=1)
OVER_LIMIT = 'Usage of EmptyDir volume "scratch" exceeds the limit "1Mi".'
NODE_PRESSURE = "The node was low on resource: memory."
PARTS = {action: part for part, action in building.PART_ACTIONS.items()}


class Cluster:
    """Pods as an API server and kubelets show them. Each pod has a node of its own."""

    def __init__(self):
        self.now = START
        self.version = 0
        self.pods = {}
        self.views = {}  # What the operator's cache makes of them.
        self.watched = True
        self.pod_events = {}
        self.logs = {}  # By UID: times and lines.
        self.silent_nodes = set()
        self.schedules = True
        self.stuck = set()  # These pods do not start.
        self.stop_codes = {names.LAUNCHER: 143, names.WORKER: 0}  # None ignores SIGTERM.
        self.launched = []
        self._kill_times = {}
        self._uids = itertools.count()

    def new_uid(self):
        return f"uid-{next(self._uids)}"

    def changed(self, name):
        self.version += 1
        pod = self.pods[name]
        metadata = pod["metadata"]
        metadata["resourceVersion"] = str(self.version)
        if metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers"):
            del self.pods[name]
            self.views.pop(name, None)
        elif self.watched:
            self.views[name] = Pod.read(pod, self.views.get(name), self.now)

    def add(self, manifest):
        pod, uid = copy.deepcopy(manifest), self.new_uid()
        name = pod["metadata"]["name"]
        assert name not in self.pods
        pod["metadata"] |= {"uid": uid, "creationTimestamp": format_time(self.now)}
        pod["spec"]["nodeName"] = f"node-{uid}" if self.schedules else None
        self.pods[name] = pod | {"status": {"phase": "Pending"}}
        self.changed(name)

    def uid(self, name):
        return self.pods[name]["metadata"]["uid"]

    def role(self, name):
        return self.pods[name]["metadata"]["labels"][names.ROLE_LABEL]

    def is_running(self, name):
        containers = self.pods[name]["status"].get("containerStatuses", ())
        return any("running" in each["state"] for each in containers[:1])

    def is_deleting(self, name):
        return "deletionTimestamp" in self.pods[name]["metadata"]

    def has_ended(self, name):
        return self.pods[name]["status"]["phase"] in ("Succeeded", "Failed")

    def is_reachable(self, name):
        return self.pods[name]["spec"]["nodeName"] not in self.silent_nodes

    def set_status(self, name, **fields):
        self.pods[name]["status"] |= fields
        self.changed(name)

    def _condition(self, name, kind, status, **more):
        others = [each for each in self.pods[name]["status"].get("conditions", ()) if each["type"] != kind]
        new = {"type": kind, "status": status, "lastTransitionTime": format_time(self.now), **more}
        self.pods[name]["status"]["conditions"] = [*others, new]

    def _set_ready(self, name, ready):
        for kind in ("Ready", "ContainersReady"):
            self._condition(name, kind, str(ready))

    def _record(self, name, reason, message):
        event = {
            "reason": reason,
            "message": message,
            "firstTimestamp": format_time(self.now),
            "involvedObject": {"fieldPath": "spec.containers{main}"},
        }
        self.pod_events.setdefault(self.uid(name), []).append(event)

    def events_of(self, uid):
        oldest = format_time(self.now - EVENT_LIFE)
        return [event for event in self.pod_events.get(uid, ()) if event["firstTimestamp"] > oldest]

    def log(self, name, text="step"):
        self.logs.setdefault(self.uid(name), []).extend((self.now, line) for line in text.splitlines())

    def has_log(self, name):
        """A kubelet removes the containers of a deleted pod, though a finalizer keeps the pod."""
        return self.is_reachable(name) and not (self.is_deleting(name) and self.has_ended(name))

    def abort(self, name, abort):
        """mpirun ends in one of the ways of `tests.unit.mpirun`."""
        self.log(name, abort.last_lines)
        self.exit(name, abort.code)

    def _termination(self, code, reason=""):
        reason = reason or ("Error" if code else "Completed")
        return {"exitCode": code, "reason": reason, "finishedAt": format_time(self.now)}

    def start(self, name):
        containers = [
            {"name": each["name"], "state": {"running": {"startedAt": format_time(self.now)}}}
            for each in self.pods[name]["spec"]["containers"]
        ]
        if self.role(name) == names.LAUNCHER:
            self.launched.append(name)
        self._set_ready(name, True)
        self.set_status(name, phase="Running", containerStatuses=containers, podIP=self.uid(name))

    def exit(self, name, code, reason=""):
        """The main container's state changes now, and the pod's phase at the kubelet's next turn."""
        main = self.pods[name]["status"]["containerStatuses"][0]
        main["state"] = {"terminated": main["state"]["running"] | self._termination(code, reason)}
        self._set_ready(name, False)
        self.changed(name)

    def end(self, name, **fields):
        containers = self.pods[name]["status"].get("containerStatuses", ())
        for container in containers:
            if "running" in container["state"]:
                container["state"] = {"terminated": self._termination(0)}
        succeeded = containers and containers[0]["state"]["terminated"]["exitCode"] == 0
        self.set_status(name, **{"phase": "Succeeded" if succeeded else "Failed", **fields})

    def restart_in_place(self, name, code, reason=""):
        main = self.pods[name]["status"]["containerStatuses"][0]
        main["lastState"] = {"terminated": self._termination(code, reason)}
        self.changed(name)

    def delete(self, name, *, force=False):
        if force or not self.is_deleting(name):
            grace = (
                0
                if force or self.has_ended(name) or not self.pods[name]["spec"]["nodeName"]
                else GRACE_SECONDS
            )
            deadline = format_time(self.now + timedelta(seconds=grace))
            self.pods[name]["metadata"] |= {
                "deletionTimestamp": deadline,
                "deletionGracePeriodSeconds": grace,
            }
            self.changed(name)

    def evict(self, name, reason="EvictionByEvictionAPI"):
        self._condition(name, "DisruptionTarget", "True", reason=reason)
        self.changed(name)
        self.delete(name)

    def preempt(self, name):
        self.evict(name, "PreemptionByScheduler")

    def vanish(self, name):
        self.pods[name]["metadata"].pop("finalizers", None)
        self.delete(name, force=True)

    def begin_kubelet_eviction(self, name, message, code):
        """Until the pod has ended, only an Event tells this from an exit of its own."""
        self._record(name, "Evicted", message)
        self.exit(name, code)

    def finish_kubelet_eviction(self, name, message):
        if message == NODE_PRESSURE:
            self._condition(name, "DisruptionTarget", "True", reason="TerminationByKubelet")
        self.end(name, phase="Failed", reason="Evicted", message=message)

    def evict_sidecars(self, name, message):
        """A kubelet's eviction of a pod whose main container has exited."""
        self._record(name, "Evicted", message)
        self.finish_kubelet_eviction(name, message)

    def refuse(self, name):
        self.set_status(name, phase="Failed", reason="OutOfcpu", message="Node didn't have enough resource")

    def silence_node(self, name):
        self.silent_nodes.add(self.pods[name]["spec"]["nodeName"])

    def notice_silent_node(self, name):
        self._condition(name, "Ready", "False")
        self.changed(name)

    def revive_node(self, name):
        self.silent_nodes.remove(self.pods[name]["spec"]["nodeName"])
        self._set_ready(name, True)
        self.changed(name)

    def collect_garbage(self, name):
        """What Kubernetes does to a pod whose Node is deleted. Its containers are still shown running."""
        self._condition(name, "DisruptionTarget", "True", reason="DeletionByPodGC")
        self.set_status(name, phase="Failed")
        self.delete(name, force=True)

    def kubelet_turn(self, name, gates):
        pod = self.pods[name]
        halted = pod["spec"].get("activeDeadlineSeconds") == 1
        told_to_stop = halted or self.is_deleting(name)
        if self.has_ended(name):
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                self.delete(name, force=True)
        elif self.is_running(name):
            if told_to_stop:
                self._stop(name)
        elif pod["status"]["phase"] == "Running":
            if told_to_stop or len(pod["spec"]["containers"]) == 1:
                self._end_after_exit(name, halted)
        elif told_to_stop:
            self.end(name)
        elif name not in self.stuck and pod["spec"]["nodeName"]:
            variables = pod["spec"]["containers"][0]["env"]
            keys = {each["valueFrom"]["configMapKeyRef"]["key"] for each in variables if "valueFrom" in each}
            if keys <= gates:
                self.start(name)

    def _stop(self, name):
        code = self.stop_codes[self.role(name)]
        if (uid := self.uid(name)) not in self._kill_times:
            self._kill_times[uid] = self.now + timedelta(seconds=GRACE_SECONDS)
            self._record(name, "Killing", "Stopping container main")
        if code is not None or self._kill_times[uid] <= self.now:
            self.exit(name, 137 if code is None else code)

    def _end_after_exit(self, name, halted):
        eviction = pods.eviction_in_events(self.pod_events.get(self.uid(name), []))
        main = self.pods[name]["status"]["containerStatuses"][0]["state"]["terminated"]
        if eviction == NODE_PRESSURE or (eviction and main["exitCode"]):
            self.finish_kubelet_eviction(name, eviction)
        elif halted:
            self.end(name, phase="Failed", reason="DeadlineExceeded")
        else:
            self.end(name)


class World(Cluster):
    """Takes the arguments of `mpijob`. The operator looks only when something changes or its alarm rings."""

    def __init__(self, labels=None, **spec):
        super().__init__()
        self.manifest = mpijob(**spec)
        self.manifest["metadata"] |= {
            "uid": "the-job",
            "generation": 1,
            "resourceVersion": "0",
            "labels": labels,
        }
        self.job = MPIJob.read(self.manifest, Options())
        self.parts = {}
        self.gates = set()
        self.notes = {}
        self.events = []
        self.refusals = {}  # By action.
        self.rivals = {}  # Other jobs that a quota holds up, and since when.
        self.last_output = None
        self.plan = None
        self._version_seen = None

    @property
    def status(self):
        return self.job.status

    @property
    def outcomes(self):
        return [(attempt.outcome, attempt.reason) for attempt in self.status.attempts if attempt.end_time]

    @property
    def launcher(self):
        return names.launcher("pi", self.status.attempt)

    @property
    def waiting(self):
        return (condition := self.status.condition("Waiting")) and condition.reason

    def edit(self, **run_policy):
        self.manifest["spec"]["runPolicy"] |= run_policy
        self.manifest["metadata"]["generation"] += 1
        self._job_changed()

    def scale(self, workers):
        self.manifest["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] = workers
        self.edit()

    def request_restart(self):
        self.manifest["metadata"]["annotations"] = {names.RESTART_ANNOTATION: self.new_uid()}
        self._job_changed()

    def write_status_as_upstream(self):
        """As a client built on mpi-operator's types does."""
        known = ("conditions", "replicaStatuses", "startTime", "completionTime")
        self.manifest["status"] = {k: v for k, v in self.manifest.get("status", {}).items() if k in known}
        self._job_changed()

    def stop_operator(self):
        self.watched, self.views, self.notes = False, {}, {}

    def start_operator(self):
        self.watched, self._version_seen = True, None
        self.views = {name: Pod.read(pod, None, self.now) for name, pod in self.pods.items()}

    def run(self, seconds):
        end = self.now + timedelta(seconds=seconds)
        self.catch_up()
        while self.now < end:
            self.tick()
            self.catch_up()
        return self

    def run_until(self, state, attempt=None):
        for _ in range(3600):
            if self.status.state == state and attempt in (None, self.status.attempt):
                return self
            self.run(1)
        raise AssertionError(f"never {state}: {self.status.to_manifest()}")

    def tick(self):
        self.now += timedelta(seconds=1)
        for name in filter(self.is_reachable, list(self.pods)):
            self.kubelet_turn(name, self.gates)

    def catch_up(self):
        rings = self.plan and self.plan.alarm and self.plan.alarm.time <= self.now
        if self.watched and (rings or self._version_seen != self.version):
            assert any(not self.take_round() for _ in range(50)), f"the policy never rests: {self.plan}"
            self._version_seen = self.version

    def take_round(self):
        """Poll, decide and act once. Return whether there was anything to do."""
        snapshot = self.snapshot()
        facts = observe.observe(snapshot)
        self.plan = plan = policy.decide(facts, self.notes, self.now)
        self._version_seen = None
        for step in plan.steps:
            refusal = self.refusals.get(step.action)
            result = StepResult(refusal=refusal) if refusal else self._perform(step, snapshot)
            self.notes[step.key] = Note.of(result, facts, self.now, self.notes.get(step.key))
        if not plan.steps and plan.status != facts.status:
            self.events += events.announce(self.job, plan.status)
            self.manifest["status"] = plan.status.to_manifest()
            self._job_changed()
        return bool(plan.steps) or plan.status != facts.status

    def _job_changed(self):
        self.version += 1
        self.job = MPIJob.read(self.manifest, Options())

    def snapshot(self):
        gates = dict.fromkeys(self.gates, "open")
        parts = [
            Stored.read(each | {"data": each["data"] | gates} if part is Part.CONFIG_MAP else each)
            for part, each in self.parts.items()
        ]
        published = {
            (pod["spec"]["hostname"], self.uid(name))
            for name, pod in self.pods.items()
            if pod["status"]["phase"] == "Running" or self.job.launcher_needs_its_name
        }
        published |= {(host, None) for host, _ in published if self.job.launcher_needs_its_name}
        return Snapshot(
            self.job,
            self.now,
            list(self.views.values()),
            parts,
            published=published,
            quota_waits=self.quota_waits(),
        )

    def quota_waits(self):
        own = quotas.waiting_since(self.status)
        return self.rivals | ({"pi": own} if own else {})

    def _perform(self, step, snapshot):
        for pod in snapshot.select(step.pods) if step.pods else ():
            if pod.name in self.pods:
                self._act_on_pod(step.action, pod.name)
        if part := PARTS.get(step.action):
            self._ensure(part, snapshot.wanted_parts[part])
        match step.action:
            case Action.CREATE_WORKERS:
                for pod in templates.workers(self.job, snapshot.missing_indexes, snapshot.ssh_key, {}):
                    self.add(pod)
            case Action.CREATE_LAUNCHER | Action.CREATE_HELD_LAUNCHER:
                held, present = step.action is Action.CREATE_HELD_LAUNCHER, len(snapshot.intact_crew)
                self._ensure(Part.CONFIG_MAP, snapshot.wanted_parts[Part.CONFIG_MAP])
                hasty = endings.may_meet_stale_address(self.status, self.now)
                self.add(
                    templates.launcher(
                        self.job, self.status.attempt, {}, held=held, workers_present=present, hasty=hasty
                    )
                )
            case Action.OPEN_GATE:
                self.gates = {names.gate_key(self.status.attempt)}
            case Action.DELETE_POD_GROUP:
                del self.parts[Part.POD_GROUP]
            case Action.DELETE_PARTS:
                self.parts.clear()
            case Action.READ_STOP_EVENTS:
                found = self.events_of(snapshot.launcher.uid)
                return StepResult(finding=pods.stop_before_exit(snapshot.launcher, found, self.now))
            case Action.READ_LOG_TAIL:
                return self.read_log(logs.read_tail, snapshot)
            case Action.READ_LOG_SINCE_LOSS:
                return self.read_log(logs.read_since_loss, snapshot)
            case Action.READ_NODE_LEASES if any(
                pod.node in self.silent_nodes for pod in snapshot.intact_crew
            ):
                return StepResult(finding=Cause(reason="NodeLost"))
            case Action.READ_HALT_EVENTS:
                halted = snapshot.past_launchers[-1]
                return StepResult(
                    finding=pods.coming_kill(halted, self.pod_events.get(halted.uid, []), self.now)
                )
            case Action.READ_LAST_OUTPUT if self.last_output:
                return StepResult(finding=Cause(reason="Output", time=self.last_output))
        return StepResult()

    def read_log(self, activity, snapshot):
        """Run the real activity against a kubelet's log."""

        async def stream(path, query, **_):
            if not self.has_log(self.launcher):
                raise ApiError(500, "", "the kubelet does not answer")
            lines = self.logs.get(self.uid(self.launcher), [])[-query.get("tailLines", 0) :]
            for time, text in lines:
                if format_time(time) >= query.get("sinceTime", ""):
                    yield f"{format_time(time)} {text}\n".encode()

        task = SimpleNamespace(snapshot=snapshot, job=self.job, kube=SimpleNamespace(stream=stream))
        return asyncio.run(activity(task))

    def _ensure(self, part, wanted):
        if part is Part.SECRET:
            wanted = wanted | {"data": dict.fromkeys((ssh.PRIVATE_KEY, ssh.PUBLIC_KEY), self.new_uid())}
        self.parts[part] = wanted | {"metadata": wanted["metadata"] | {"uid": part}}

    def _act_on_pod(self, action, name):
        pod = self.pods[name]
        match action:
            case Action.DELETE_PODS | Action.DELETE_OLDEST_LAUNCHER:
                return self.delete(name)
            case Action.FORCE_DELETE_PODS:
                return self.vanish(name)
            case Action.HALT_PODS:
                pod["spec"]["activeDeadlineSeconds"] = 1
            case Action.RELEASE_PODS:
                del pod["metadata"]["finalizers"]
            case Action.COPY_EVICTIONS:
                found = pods.eviction_in_events(self.pod_events.get(self.uid(name), []))
                pod["metadata"]["annotations"][names.EVICTION_ANNOTATION] = found
        return self.changed(name)


def running(**spec):
    """A job that has been running for a minute."""
    return World(**spec).run_until("Running").run(60)
