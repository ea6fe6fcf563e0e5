"""The last step of an uninstall."""

from typing import TYPE_CHECKING

import click

from mpiflow.cli import common

if TYPE_CHECKING:
    from mpiflow.client.aio import AsyncClient


@click.command()
@common.all_namespaces_option
@common.with_client
async def release_launchers(client: "AsyncClient", all_namespaces: bool) -> None:
    """Take mpiflow's finalizer off launchers, once it is uninstalled.

    Nothing is stopped or deleted. Under a running operator this could lose a launcher's outcome.
    """
    from mpiflow.job import names
    from mpiflow.kube.errors import ignoring
    from mpiflow.kube.resources import BATCH_JOBS, PODS

    for resource in (PODS, BATCH_JOBS):
        # With no selector, since a launcher that has lost its labels would be stuck too.
        async for page in client.kube.pages(resource, None if all_namespaces else client.namespace):
            for metadata in (item["metadata"] for item in page["items"]):
                if names.FINALIZER in metadata.get("finalizers", ()):
                    path = resource.path(metadata["namespace"], metadata["name"])
                    with ignoring(404):
                        await client.kube.patch(path, {"metadata": names.FINALIZER_REMOVAL}, strategic=True)
                        click.echo(f"released {resource.kind} {metadata['namespace']}/{metadata['name']}")
