"""`mpiflow trial`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from mpiflow.cli import arguments, common, printing, running, sources
from mpiflow.cli.sources import only

if TYPE_CHECKING:
    from mpiflow import AsyncClient, Job


@click.group()
@common.cluster_options
def trial() -> None:
    """Run one tuning trial, and read its metrics."""


def _parameters(_: click.Context, __: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
        if name in parameters:
            raise click.BadParameter(f"{name} is given twice")
        parameters[name] = value
    return parameters


@trial.command()
@sources.option
@click.option(
    "-p",
    "--param",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parameters,
    help="May be repeated.",
)
@click.option(
    "-m",
    "--metric",
    "metrics",
    metavar="NAME",
    multiple=True,
    help="A metric to keep, in place of the file's. May be repeated.",
)
@click.option(
    "--id", "trial_id", help="Instead of a random one. With the same id, a second run joins the first."
)
@running.timeout_option
@click.option("--dry-run", is_flag=True, help="Print the trial's MPIJob, and create nothing.")
@common.output_option
@common.with_client
async def run(
    client: "AsyncClient",
    sources: list[sources.Source],
    parameters: dict[str, str],
    metrics: Sequence[str],
    trial_id: str | None,
    timeout: float | None,
    dry_run: bool,
    output: str | None,
) -> None:
    """Run a trial and print its metrics. Exits 1 if it fails."""
    file = only(sources, "trial")
    job = await client.submit_trial(file, parameters, metrics=metrics, id=trial_id, dry_run=dry_run)
    if dry_run:
        printing.data(job.manifest, output or "yaml")
        return
    click.echo(f"mpijob/{job.name} submitted", err=True)
    if (spec := job.resolved.spec.trial) and not spec.metric_names:
        click.echo("It names no metrics, so its log will not be read for any; see --metric.", err=True)
    _show(await client.wait(job, timeout=timeout, on_change=running.progress_printer("Succeeded")), output)


@trial.command()
@arguments.job
@common.output_option
@common.with_client
async def show(client: "AsyncClient", name: str, output: str | None) -> None:
    """Print a trial's metrics. Exits 1 if it has failed."""
    _show(await client.get(name), output)


def _show(job: "Job", output: str | None) -> None:
    from mpiflow.job import names
    from mpiflow.job.tuning import parameters

    if (spec := job.resolved.spec.trial) is None:
        raise common.CommandError(f"MPIJob {job.name} is not a trial")
    state, message = job.state or "Pending", job.status.trial.message if job.status.trial else job.message
    click.echo(f"{job.name}: {printing.state(state)}: {printing.plain(message)}".removesuffix(": "), err=True)
    if note := job.resolved.annotations.get(names.FALLBACK_ANNOTATION):
        click.echo(f"{job.name}: {printing.plain(note)}", err=True)
    if output:
        ids = {"name": job.name, "namespace": job.namespace, "experiment": spec.experiment, "id": spec.id}
        outcome = {"state": state, "message": message, "parameters": parameters.typed(spec.parameters)}
        printing.data(ids | outcome | {"metrics": job.metrics}, output)
    else:
        for metric, value in job.metrics.items():
            click.echo(f"{metric}={value}")
    if job.finished and not job.succeeded:
        raise click.exceptions.Exit(common.FAILED)
