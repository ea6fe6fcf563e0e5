"""The operator's settings that shape jobs."""

from dataclasses import dataclass

from mpiflow.job.spec import CleanPodPolicy


@dataclass(frozen=True)
class Options:
    # Host names end in this domain if it is set, and in ".svc" otherwise.
    cluster_domain: str = ""
    # The domain for the pods' DNS search path where cluster_domain is not set.
    detected_domain: str = "cluster.local"
    gang_scheduling: str = ""
    clean_pod_policy: CleanPodPolicy | None = None
    gpu_launcher_runs_ranks: bool = False
    delete_after_ttl: bool = False
    network_policy: bool = False
    tensorboard_image: str = "tensorflow/tensorflow:2.19.0"
