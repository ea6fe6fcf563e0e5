"""Launchers that mpi-operator started, as batch Jobs, before we took over."""

from dataclasses import dataclass
from typing import Self

from mpiflow.job import names, parts
from mpiflow.job.model import LONG_AGO, Manifest, clip, parse_time
from mpiflow.job.status import Cause

LABEL = "app"  # The only label that mpi-operator gives them.


@dataclass(frozen=True, slots=True)
class BatchLauncher:
    name: str
    uid: str
    job: str
    owner: str | None
    deleting: bool
    suspended: bool
    has_finalizer: bool
    # The batch controller retries by itself, so its verdict is the job's.
    verdict: Cause | None

    @classmethod
    def read(cls, manifest: Manifest) -> Self | None:
        metadata, status = manifest["metadata"], manifest.get("status") or {}
        owners = [owner for owner in metadata.get("ownerReferences", ()) if owner["kind"] == names.KIND]
        if not owners or metadata["name"] != names.launcher_host(owners[0]["name"]):
            return None
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            job=owners[0]["name"],
            owner=parts.controller_uid(metadata),
            deleting="deletionTimestamp" in metadata,
            suspended=bool(manifest["spec"].get("suspend")),
            has_finalizer=names.FINALIZER in metadata.get("finalizers", ()),
            verdict=_verdict(status),
        )


def _verdict(status: Manifest) -> Cause | None:
    for condition in status.get("conditions", ()):
        if condition["status"] == "True" and condition["type"] in ("Complete", "Failed"):
            succeeded = condition["type"] == "Complete"
            return Cause(
                reason="Completed" if succeeded else condition.get("reason") or "MPIJobFailed",
                message=clip(condition.get("message", "")),
                time=parse_time(condition.get("lastTransitionTime")) or LONG_AGO,
                exit_code=0 if succeeded else None,
                own=True,
            )
    return None
