"""Creates, repairs and deletes a job's Service, ConfigMap, Secret, PodGroup and NetworkPolicy."""

import base64
from datetime import UTC, datetime

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from activities import launching
from activities.task import Task
from mpiflow.job import names, ssh
from mpiflow.job.model import Manifest
from mpiflow.job.parts import Part, Stored
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import CONFIG_MAPS, Resource


async def ensure(part: Part, task: Task) -> None:
    wanted = task.snapshot.wanted_parts[part]
    stored = task.snapshot.stored(part)
    if stored and part is Part.CONFIG_MAP:  # It changes whenever a worker does, so it goes without a read.
        changed = {name: wanted["data"][name] for name in stored.drift_from(wanted)}
        await task.patch(CONFIG_MAPS, stored.name, stored.uid, {"data": changed})
    elif stored or not await task.create(_without_nulls(_with_keys(wanted))):
        await _repair(part, task, wanted)
    launcher = task.snapshot.launcher
    if part is Part.CONFIG_MAP and launcher and launcher.started and launcher.live:
        await launching.refresh_mounts(task, launcher)


async def _repair(part: Part, task: Task, wanted: Manifest) -> None:
    """Change only the fields that we set, on the live object, which keeps a scheduler's status."""
    live = await task.fetch_own(wanted)
    if live is None:
        await task.create(_without_nulls(_with_keys(wanted)))
        return
    if Stored.read(live).drift_from(wanted):
        if part is Part.SCRIPTS:
            live["data"] = {}
        content = "spec" if "spec" in wanted else "data"
        live[content] = (live.get(content) or {}) | _with_keys(wanted)[content]
    for field in ("labels", "annotations"):
        live["metadata"][field] = live["metadata"].get(field, {}) | wanted["metadata"].get(field, {})
    reply = await task.kube.replace(_without_nulls(live))
    task.wrote(Resource.of(wanted["apiVersion"], wanted["kind"]), reply.version)


def _without_nulls(manifest: Manifest) -> Manifest:
    if "spec" not in manifest:
        return manifest
    return manifest | {"spec": {name: value for name, value in manifest["spec"].items() if value is not None}}


def _with_keys(manifest: Manifest) -> Manifest:
    if manifest["kind"] != Part.SECRET:
        return manifest
    key = ec.generate_private_key(ec.SECP521R1())
    private = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    pair = {ssh.PRIVATE_KEY: private, ssh.PUBLIC_KEY: public + b"\n"}
    return manifest | {"data": {name: base64.b64encode(value).decode() for name, value in pair.items()}}


async def touch_group(task: Task) -> None:
    if group := await task.fetch_own(task.snapshot.wanted_parts[Part.POD_GROUP]):
        annotations = group["metadata"].setdefault("annotations", {})
        annotations[names.REFRESHED_ANNOTATION] = datetime.now(UTC).isoformat()
        with ignoring(404, 409):  # Someone else's write serves as well.
            await task.kube.replace(group)


async def delete_group(task: Task) -> None:
    await _delete(task, [part for part in task.snapshot.parts if part.part is Part.POD_GROUP])


async def delete_all(task: Task) -> None:
    await _delete(task, [part for part in task.snapshot.parts if part.part is not Part.CLAIM])


async def _delete(task: Task, parts: list[Stored]) -> None:
    await task.for_each(
        parts, lambda part: task.delete(Resource.of(part.api, part.part.kind), part.name, part.uid)
    )
