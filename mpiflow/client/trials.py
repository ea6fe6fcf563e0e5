"""A trial on its way to the cluster."""

import contextlib
import secrets
from collections.abc import Iterator, Mapping, Sequence

from mpiflow.client.errors import InvalidJobError
from mpiflow.job.model import Manifest
from mpiflow.job.tuning import trials
from mpiflow.kube.client import Kube
from mpiflow.kube.errors import ApiError

_ID_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own, which spells no words.


def job_for(trial: Manifest, parameters: Mapping[str, object] | None, trial_id: str | None) -> Manifest:
    trial_id = trial_id or "".join(secrets.choice(_ID_ALPHABET) for _ in range(5))
    with _as_client_error():
        return trials.from_file(trial, trial_id, parameters or {})


def with_metrics(trial: Manifest, metrics: Sequence[str]) -> Manifest:
    with _as_client_error():
        return trials.with_metrics(trial, metrics) if metrics else trial


@contextlib.contextmanager
def _as_client_error() -> Iterator[None]:
    try:
        yield
    except trials.InvalidError as error:
        raise InvalidJobError(f"the trial is invalid: {error}") from None


async def vet_pods(kube: Kube, namespace: str, job: Manifest) -> None:
    """Only the API server knows every field of a pod. It is asked in a dry run, which makes nothing."""
    for role, replica in job["spec"]["mpiReplicaSpecs"].items():
        metadata = {"generateName": "mpiflow-", "namespace": namespace}
        template = replica.get("template") or {}
        pod = template | {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": (template.get("metadata") or {}) | metadata,
        }
        try:
            await kube.create(pod, dryRun="All", fieldValidation="Strict")
        except ApiError as error:
            if error.status == 400 and "cannot be handled as a Pod" in str(error):
                raise InvalidJobError(f"the {role} template is invalid: {error}") from error
            if not error.is_refusal:  # Any other refusal is for the finished pod to face.
                raise
