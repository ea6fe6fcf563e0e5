"""Manifests for tests."""

from mpiflow.local import simulator


def template(annotations=None, **container):
    main = {"name": "main", "image": "example.invalid/mpi", **container}
    return {"metadata": {"annotations": dict(annotations or {})}, "spec": {"containers": [main]}}


# Launchers. The default one is plain mpirun.
ELASTIC = {
    "template": template(command=["horovodrun", "--host-discovery-script", "/etc/mpi/discover_hosts.sh"])
}
SCRIPT = {"template": template(command=["./train.sh"])}


def mpijob(name="pi", *, workers=2, exit_code=None, launcher=None, worker=None, run_policy=None, **spec):
    """With `exit_code`, the simulator ends every launcher. `launcher` and `worker` extend the roles."""
    script = {} if exit_code is None else {simulator.EXIT_CODE: str(exit_code)}
    roles = {
        "Launcher": {"replicas": 1, "template": template(script, command=["mpirun"]), **(launcher or {})}
    }
    if workers is not None:
        roles["Worker"] = {"replicas": workers, "template": template(), **(worker or {})}
    return {
        "apiVersion": "kubeflow.org/v2beta1",
        "kind": "MPIJob",
        "metadata": {"name": name},
        "spec": {"mpiReplicaSpecs": roles, "runPolicy": run_policy or {}, **spec},
    }


def mpisweep(name="tune", **spec):
    """A grid of four points unless told otherwise. Fields that are None are left out."""
    defaults = {
        "trial": {"image": "example.invalid/mpi", "command": "train"},
        "searchSpace": {"x": {"type": "int", "min": 0, "max": 3}},
        "objective": {"metric": "loss", "direction": "minimize"},
        "algorithm": "grid",
    }
    spec = {field: value for field, value in (defaults | spec).items() if value is not None}
    return {"apiVersion": "mpiflow.io/v1alpha1", "kind": "MPISweep", "metadata": {"name": name}, "spec": spec}
