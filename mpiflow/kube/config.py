"""Finds the cluster and our credentials."""

import os
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import yaml
from kubernetes.aio import client, config

from mpiflow.kube.errors import ConfigError

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Target:
    """Unset fields follow kubectl: `KUBECONFIG`, `~/.kube/config`, then the pod's service account."""

    kubeconfig: str | None = None
    context: str | None = None
    server: str | None = None


async def load(target: Target) -> tuple[client.Configuration, str]:
    """Return the client's configuration and the default namespace."""
    settings = client.Configuration()
    path = target.kubeconfig or os.environ.get("KUBECONFIG")
    home_config = Path.home() / ".kube" / "config"
    try:
        if not path and not home_config.exists() and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(settings)
            namespace = _OWN_NAMESPACE.read_text().strip()  # noqa: ASYNC240 - a few bytes on tmpfs
        else:
            path = path or str(home_config)
            loader = await config.load_kube_config(path, target.context, settings, persist_config=False)
            namespace = loader.current_context["context"].get("namespace") or "default"
    except (config.ConfigException, OSError, yaml.YAMLError, TypeError) as error:
        cause = " ".join(str(error).split())
        raise ConfigError(
            f"no Kubernetes cluster is configured in {path or 'this pod'} ({cause}); "
            "set KUBECONFIG, or run `mpiflow dev` for a local one"
        ) from error
    settings.host = (target.server or settings.host).rstrip("/")
    settings.connection_pool_maxsize = 0  # The limiter bounds requests; watches must never queue.
    # With trust_env, aiohttp looks for proxies in a thread on every request.
    settings.client_session_kwargs = {"trust_env": "https" in urllib.request.getproxies()}
    return settings, namespace
