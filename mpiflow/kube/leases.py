"""The Leases that operators hold, and who holds one."""

from datetime import UTC, datetime, timedelta

from mpiflow.kube.resources import Object

UPSTREAM = "mpi-operator"
OURS = "mpiflow_"  # How the names of our holders start.
PROBLEM_ANNOTATION = "mpiflow.io/problem"  # What keeps the holder from its work, for `mpiflow doctor`.


def name_for(watched_namespace: str | None) -> str:
    return f"mpiflow-{watched_namespace}" if watched_namespace else "mpiflow"


def holder(stored: Object | None) -> str:
    """Nobody, once it has expired."""
    spec = (stored or {}).get("spec", {})
    duration = timedelta(seconds=spec.get("leaseDurationSeconds", 0))
    if not spec.get("renewTime") or datetime.now(UTC) > datetime.fromisoformat(spec["renewTime"]) + duration:
        return ""
    return str(spec.get("holderIdentity") or "")


def problem(stored: Object) -> str:
    return str(stored["metadata"].get("annotations", {}).get(PROBLEM_ANNOTATION, ""))
