"""Gives an operator the chart's service account and roles, and no other rights."""

import uuid

import yaml

from deploy.generate import render
from mpiflow.job.model import digest
from worker import settings

NAMESPACE = "default"
_KINDS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")


def install(cluster, *flags, **values):
    """Install the roles that go with an operator's flags, and return the name of their account."""
    chosen = settings.parse(flags)
    values |= {
        "watchNamespace": chosen.namespace or "",
        "lockNamespace": chosen.lock_namespace or "",
        "networkPolicy": chosen.options.network_policy,
    }
    account = f"mpiflow-{digest(values)[:8]}"
    manifests = render(values, "--no-hooks", release=account, namespace=NAMESPACE)
    cluster.kubectl.apply(*(manifest for manifest in manifests if manifest["kind"] in _KINDS))
    return account


def grant(cluster, *flags, **values):
    """Return the environment in which an operator with these flags has those roles."""
    account = install(cluster, *flags, **values)
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    token = cluster.kubectl("create", "token", account, f"--namespace={NAMESPACE}", "--duration=24h")
    config["users"][0]["user"] = {"token": token.strip()}
    kubeconfig = cluster.state_dir / f"kubeconfig-{uuid.uuid4().hex[:8]}"
    kubeconfig.write_text(yaml.safe_dump(config))
    return {**cluster.env, "KUBECONFIG": str(kubeconfig)}
