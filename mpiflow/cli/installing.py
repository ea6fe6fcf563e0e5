"""Commands that help to set up."""

from typing import TYPE_CHECKING

import click

from mpiflow.cli import common, printing

if TYPE_CHECKING:
    from mpiflow import AsyncClient

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@click.option("--gang-scheduling", metavar="NAME", help="Check this gang scheduler too.")
@common.output_option
@common.with_client
async def doctor(client: "AsyncClient", gang_scheduling: str | None, output: str | None) -> None:
    """Check the installation, and say what to fix."""
    from mpiflow.client.doctor import Doctor

    findings = []
    async for finding in Doctor(client, gang_scheduling).examine():
        findings.append(finding)
        if not output:
            result = printing.coloured(f"{finding.result:<7}", _COLOURS[finding.result])
            click.echo(f"{result}  {finding.check}: {printing.plain(finding.message)}")
    if output:
        printing.data(findings, output)
    if any(finding.result == "problem" for finding in findings):
        raise click.exceptions.Exit(common.FAILED)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and job names.

    For bash, add to ~/.bashrc: source <(mpiflow completion bash)
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "mpiflow", "_MPIFLOW_COMPLETE", f"{shell}_source")
