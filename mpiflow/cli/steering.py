"""Commands that change jobs."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

import click

from mpiflow.cli import arguments, common, printing

if TYPE_CHECKING:
    from mpiflow import AsyncClient, Job


@click.command()
@arguments.jobs
@common.with_client
async def suspend(client: "AsyncClient", names: Sequence[str]) -> None:
    """Stop jobs' pods until they are resumed."""
    await _order(client, names, client.suspend, "suspend", "suspended")


@click.command()
@arguments.jobs
@common.with_client
async def resume(client: "AsyncClient", names: Sequence[str]) -> None:
    """Start suspended jobs again."""
    await _order(client, names, client.resume, "resume", "resumed")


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
    await _order(client, [name], lambda job: client.scale(job, counts[0]), "scale", f"scaled to {counts[0]}")


@click.command()
@arguments.jobs
@common.with_client
async def restart(client: "AsyncClient", names: Sequence[str]) -> None:
    """Replace all of a job's pods, at no cost in retries."""
    await _order(client, names, client.restart, "restart", "restarted")


@click.command()
@arguments.jobs
@common.with_client
async def cancel(client: "AsyncClient", names: Sequence[str]) -> None:
    """Stop jobs for good, and keep their record."""
    await _order(client, names, client.cancel, "cancel", "cancelled")


@click.command()
@arguments.jobs
@common.with_client
async def delete(client: "AsyncClient", names: Sequence[str]) -> None:
    """Delete jobs, with their pods and logs."""

    async def act(name: str) -> tuple[str, str]:
        await client.delete(name)
        return "deleted", ""

    await _each(names, act)


async def _order(
    client: "AsyncClient", names: Sequence[str], give: Callable[[str], Awaitable["Job"]], verb: str, done: str
) -> None:
    """Say that it is done only once the operator has taken it up."""
    from mpiflow.client import pending
    from mpiflow.client.errors import RefusedError

    async def act(name: str) -> tuple[str, str]:
        job, why_not = await pending.wait(client.kube, await give(name))
        if verb == "cancel" and (verdict := job.status.verdict) and verdict.reason != "Cancelled":
            raise RefusedError(f"cannot cancel {name}: the job ended first ({job.state})")
        return f"{verb} requested, but not carried out yet" if why_not else done, why_not

    await _each(names, act)


async def _each(names: Sequence[str], act: Callable[[str], Awaitable[tuple[str, str]]]) -> None:
    """As in kubectl, one job's error does not spare the others."""
    from mpiflow.client.errors import ClientError
    from mpiflow.kube.errors import KubeError

    names, troubled = list(dict.fromkeys(names)), False
    warnings: dict[str, None] = {}
    for name, outcome in zip(names, await common.side_by_side(map(act, names)), strict=True):
        try:
            done, warning = outcome.result()
            click.echo(f"mpijob/{name} {done}")
            warnings[warning] = None
        except (ClientError, KubeError) as error:
            common.CommandError(error).show()
            troubled = True
    for warning in filter(None, warnings):
        click.echo(f"Warning: {printing.plain(warning)}", err=True)
    if troubled:
        raise click.exceptions.Exit(common.TROUBLE)
