"""Stands in for the scheduler and the kubelets of a light cluster. Nothing runs: only statuses change."""

import asyncio
import contextlib
import ipaddress
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from mpiflow.job import names
from mpiflow.job.model import format_time
from mpiflow.kube.cache import Cache, Key
from mpiflow.kube.client import Kube
from mpiflow.kube.config import Target
from mpiflow.kube.errors import KubeError, ignoring
from mpiflow.kube.resources import CONFIG_MAPS, PODS, Object
from mpiflow.local import kubelet
from mpiflow.local.credentials import Credentials

NODE = "simulated"
# Annotations on a pod, and so on a template, that say how it behaves.
MANUAL = "simulated.mpiflow.io/manual"  # The simulator leaves it wholly alone.
EXIT_CODE = "simulated.mpiflow.io/exit-code"  # Its main container exits with this once it has run.
RUN_SECONDS = "simulated.mpiflow.io/run-seconds"  # For how long it runs before that.
STOP_CODE = "simulated.mpiflow.io/stop-code"  # Its exit code when told to stop, or "never".

_SIGTERM = 143
_ADDRESSES = ipaddress.ip_network("198.18.0.0/15")  # Set aside for benchmarks, and never routed.


def running_status(pod: Object) -> Object:
    return _status(pod, "Running", lambda _: {"running": {"startedAt": _now()}})


def exited_status(pod: Object, code: int, reason: str = "", *, sidecars_too: bool = True) -> Object:
    """The status of a pod whose main container has exited."""
    earlier = {each["name"]: each["state"] for each in pod["status"].get("containerStatuses", ())}
    main = _main_container(pod)["name"]

    def state(name: str) -> Object:
        running = earlier.get(name, {}).get("running", {"startedAt": _now()})
        if "terminated" in earlier.get(name, {}):
            return dict(earlier[name])
        if name != main and not sidecars_too:
            return {"running": running}
        its_code = code if name == main else 0
        its_reason = (reason if name == main else "") or ("Error" if its_code else "Completed")
        return {"terminated": {**running, "finishedAt": _now(), "exitCode": its_code, "reason": its_reason}}

    ended = sidecars_too or len(pod["spec"]["containers"]) == 1
    return _status(pod, ("Failed" if code else "Succeeded") if ended else "Running", state)


def waiting_status(pod: Object, reason: str, message: str) -> Object:
    return _status(pod, "Pending", lambda _: {"waiting": {"reason": reason, "message": message}})


def _status(pod: Object, phase: str, state_of: Callable[[str], Object]) -> Object:
    containers = [
        {"name": each["name"], "image": each["image"], "imageID": "", "restartCount": 0, "state": state}
        | {"ready": "running" in state}
        for each in pod["spec"]["containers"]
        for state in [state_of(each["name"])]
    ]
    ready = str(all(container["ready"] for container in containers))
    conditions = [
        *(each for each in pod["status"].get("conditions", ()) if each["type"] == "DisruptionTarget"),
        *(
            {"type": kind, "status": ready, "lastTransitionTime": _now()}
            for kind in ("Ready", "ContainersReady")
        ),
    ]
    host = int(pod["metadata"]["uid"][:8], 16) % (_ADDRESSES.num_addresses - 2) + 1
    address = str(_ADDRESSES[host])
    network = {"podIP": address, "podIPs": [{"ip": address}]}
    return {"phase": phase, "conditions": conditions, "containerStatuses": containers, **network}


def _main_container(pod: Object) -> Object:
    containers: list[Object] = pod["spec"]["containers"]
    marked = (c for c in containers if any(v["name"] == names.ROLE_VARIABLE for v in c.get("env", ())))
    return next(marked, containers[0])


def _now() -> str:
    return format_time(datetime.now(UTC))


class PodSimulator:
    """Use as `async with PodSimulator(kubeconfig)`. Every job's pod is bound and runs until it is stopped.

    With `bind=False`, it waits for a real scheduler to place each pod. Otherwise `logs` holds what
    the pods have logged. `kubeconfig` is the cluster's own, beside its credentials.
    """

    def __init__(self, kubeconfig: Path, namespace: str | None = None, *, bind: bool = True) -> None:
        self._kube = Kube(Target(str(kubeconfig)))
        self._credentials = Credentials.inside(kubeconfig.parent)
        self._namespace, self._bind = namespace, bind
        self._stack = contextlib.AsyncExitStack()
        # Real pods start on their own nodes, so a huge job's must not queue ahead of a small one's.
        self._lanes: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(16))
        self._tasks: dict[Key, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        await self._stack.enter_async_context(self._kube)
        if self._bind:  # The EndpointSlice controller skips a pod whose node it cannot find.
            serving = kubelet.serving_logs(self._kube, self._credentials, NODE)
            self.logs = await self._stack.enter_async_context(serving)
        self._pods: Cache[Object] = Cache(
            self._kube,
            PODS,
            namespace=self._namespace,
            labels=names.OPERATOR_LABEL,
            read=lambda pod, _: pod,
            group=lambda pod: pod["metadata"]["name"],
            on_change=self._notice,
        )
        self._tasks["", ""] = asyncio.create_task(self._pods.run())
        await self._pods.filled()
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await self._stack.aclose()

    def _notice(self, key: Key) -> None:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._tend(key))

    async def _tend(self, key: Key) -> None:
        handled = None
        while (pod := self._pods.get(key)) and pod is not handled:
            try:
                with ignoring(404, 409):
                    if MANUAL not in pod["metadata"].get("annotations", {}):
                        async with self._lanes[pod["metadata"]["labels"].get(names.JOB_LABEL, "")]:
                            await self._step(pod)
                handled = pod
            except (KubeError, _NotYetError):
                await asyncio.sleep(0.1)
        del self._tasks[key]

    async def _step(self, pod: Object) -> None:
        metadata, spec, phase = pod["metadata"], pod["spec"], pod["status"]["phase"]
        script = metadata.get("annotations", {})
        path = PODS.path(metadata["namespace"], metadata["name"])
        deleting = "deletionTimestamp" in metadata
        if not spec.get("nodeName"):
            if self._bind and not deleting and not spec.get("schedulingGates"):
                binding = {
                    "metadata": {"name": metadata["name"], "uid": metadata["uid"]},
                    "target": {"name": NODE},
                }
                await self._kube.request("POST", f"{path}/binding", binding)
        elif phase in ("Succeeded", "Failed"):
            # A deletion is two writes, and a kubelet finishes one that was cut off between them.
            if metadata.get("deletionGracePeriodSeconds") or (deleting and not metadata.get("finalizers")):
                await self._kube.delete(path, metadata["uid"], gracePeriodSeconds=0)
        elif deleting or spec.get("activeDeadlineSeconds") == 1:
            await self._stop(pod, script.get(STOP_CODE), deleting)
        elif phase == "Pending":
            await self._start(pod)
        elif EXIT_CODE in script and (running := _main_state(pod).get("running")):
            ran = datetime.now(UTC) - datetime.fromisoformat(running["startedAt"])
            if ran.total_seconds() < float(script.get(RUN_SECONDS, 0)):
                raise _NotYetError
            await self._write(pod, exited_status(pod, int(script[EXIT_CODE]), sidecars_too=False))

    async def _stop(self, pod: Object, code: str | None, deleting: bool) -> None:
        if code == "never":
            return
        is_worker = pod["metadata"]["labels"].get(names.ROLE_LABEL) == names.WORKER
        if pod["status"]["phase"] == "Pending":
            status: Object = {"phase": "Failed"}
        else:
            status = exited_status(pod, int(code or (0 if is_worker else _SIGTERM)))  # sshd exits 0.
        await self._write(
            pod, status if deleting else status | {"phase": "Failed", "reason": "DeadlineExceeded"}
        )

    async def _start(self, pod: Object) -> None:
        for variable in _main_container(pod).get("env", ()):
            if variable["name"] == names.GATE_VARIABLE:
                gate = variable["valueFrom"]["configMapKeyRef"]
                config_map = await self._kube.get(CONFIG_MAPS, pod["metadata"]["namespace"], gate["name"])
                if gate["key"] not in (config_map or {}).get("data", {}):
                    if not _main_state(pod):
                        message = f"couldn't find key {gate['key']} in ConfigMap"
                        await self._write(pod, waiting_status(pod, "CreateContainerConfigError", message))
                    return
        await self._write(pod, running_status(pod))

    async def _write(self, pod: Object, status: Object) -> None:
        metadata = pod["metadata"]
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        await self._kube.patch(PODS.path(metadata["namespace"], metadata["name"], "status"), patch)


class _NotYetError(Exception):
    pass


def _main_state(pod: Object) -> Object:
    name = _main_container(pod)["name"]
    return next(
        (each["state"] for each in pod["status"].get("containerStatuses", ()) if each["name"] == name), {}
    )
