"""A default storage class for the local cluster: a pool of folders that every node can see."""

from mpiflow.local.light import LightCluster

_CLASS = "shared"


def install(cluster: LightCluster, volumes: int = 100) -> None:
    """Each volume serves one claim, once."""
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": _CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "kubernetes.io/no-provisioner",
    }
    cluster.kubectl.apply(
        storage_class, *(_volume(cluster, f"{_CLASS}-{number}") for number in range(volumes))
    )


def _volume(cluster: LightCluster, name: str) -> dict[str, object]:
    folder = cluster.state_dir / "volumes" / name
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)  # For pods of any user. The state folder keeps this machine's users out.
    spec = {
        "storageClassName": _CLASS,
        "capacity": {"storage": "1Ti"},
        "accessModes": ["ReadWriteMany", "ReadWriteOnce"],
        "hostPath": {"path": str(folder)},
    }
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
