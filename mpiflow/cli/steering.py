"""Commands that change jobs."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

import click

from mpiflow.cli import arguments, common

if TYPE_CHECKING:
    from mpiflow import AsyncClient


@click.command()
@arguments.jobs
@common.with_client
async def suspend(client: "AsyncClient", names: Sequence[str]) -> None:
    """Stop jobs' pods until they are resumed."""
    await _each(names, client.suspend, "suspended")


@click.command()
@arguments.jobs
@common.with_client
async def resume(client: "AsyncClient", names: Sequence[str]) -> None:
    """Start suspended jobs again."""
    await _each(names, client.resume, "resumed")


@click.command()
@arguments.job
@click.argument("workers", type=int, required=False)
@click.option("--replicas", type=int, metavar="WORKERS", help="kubectl's spelling of WORKERS.")
@common.with_client
async def scale(client: "AsyncClient", name: str, workers: int | None, replicas: int | None) -> None:
    """Change a job's number of workers."""
    counts = [count for count in (workers, replicas) if count is not None]
    if len(counts) != 1:
        raise click.UsageError("give the number of workers once, as in: mpiflow scale NAME 4")
    await _each([name], lambda job: client.scale(job, counts[0]), f"scaled to {counts[0]}")


@click.command()
@arguments.jobs
@common.with_client
async def restart(client: "AsyncClient", names: Sequence[str]) -> None:
    """Replace all of a job's pods, at no cost in retries."""
    await _each(names, client.restart, "restarted")


@click.command()
@arguments.jobs
@common.with_client
async def cancel(client: "AsyncClient", names: Sequence[str]) -> None:
    """Stop jobs for good, and keep their record."""
    await _each(names, client.cancel, "cancelled")


@click.command()
@arguments.jobs
@common.with_client
async def delete(client: "AsyncClient", names: Sequence[str]) -> None:
    """Delete jobs, with their pods and logs."""
    await _each(names, client.delete, "deleted")


async def _each(names: Sequence[str], act: Callable[[str], Awaitable[object]], done: str) -> None:
    """As in kubectl, one job's error does not spare the others."""
    from mpiflow.client.errors import ClientError
    from mpiflow.kube.errors import KubeError

    names, troubled = list(dict.fromkeys(names)), False
    for name, outcome in zip(names, await common.side_by_side(map(act, names)), strict=True):
        try:
            outcome.result()
            click.echo(f"mpijob/{name} {done}")
        except (ClientError, KubeError) as error:
            common.CommandError(error).show()
            troubled = True
    if troubled:
        raise click.exceptions.Exit(common.TROUBLE)
