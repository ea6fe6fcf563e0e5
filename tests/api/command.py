"""Runs `mpiflow` as a user would."""

import asyncio
import json
import os
import sys
from pathlib import Path

import yaml
from click.testing import CliRunner

from mpiflow.cli.main import main

PROGRAM = Path(sys.executable).with_name("mpiflow")


class Command:
    """Calling it runs the command in this process, one at a time, which spares a second of imports."""

    def __init__(self, env, namespace):
        self.env, self.namespace = dict(env), namespace

    async def __call__(self, *words, stdin=None, code=0, **env):
        flags = ["-n", self.namespace] if self.namespace else []
        result = await asyncio.to_thread(
            CliRunner().invoke,
            main,
            [*flags, *map(str, words)],
            input=stdin,
            env=self.env | env,
            catch_exceptions=False,
        )
        assert result.exit_code == code, result.output
        return result

    async def json(self, *words, **how):
        return json.loads((await self(*words, "-o", "json", **how)).stdout)

    async def submit(self, *manifests, flags=(), **how):
        return await self("submit", "-f", "-", *flags, stdin=yaml.safe_dump_all(manifests), **how)

    async def error(self, *words, **how):
        """The one line with which it refuses."""
        (line,) = (await self(*words, code=2, **how)).stderr.splitlines()
        return line

    async def start(self, *words, stdout=asyncio.subprocess.PIPE, **env):
        """As a process of its own."""
        return await asyncio.create_subprocess_exec(
            *(PROGRAM, *words, "-n", self.namespace),
            env=os.environ | self.env | env,
            stdout=stdout,
            stderr=asyncio.subprocess.PIPE,
        )


def kubeconfig_for(cluster, namespace, rules, path):
    """Write the kubeconfig of a user who has these rules in one namespace, and nothing else."""
    metadata, rbac = {"name": path.stem, "namespace": namespace}, "rbac.authorization.k8s.io/v1"
    cluster.kubectl.apply(
        {"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules},
        {
            "apiVersion": rbac,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": path.stem},
            "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
        },
    )
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {
        "token": cluster.kubectl("create", "token", "default", "-n", namespace).strip()
    }
    config["contexts"][0]["context"]["namespace"] = namespace
    path.write_text(yaml.safe_dump(config))
    return str(path)


def documented_user_rules():
    page = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
    return yaml.safe_load(page.partition("## Permissions")[2].split("```")[1].removeprefix("yaml"))["rules"]
