"""`mpiflow sweep`."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import click

from mpiflow.cli import common, printing, running, sources
from mpiflow.cli.sources import only

if TYPE_CHECKING:
    from mpiflow import AsyncClient, Sweep
    from mpiflow.job.tuning.status import TrialRecord

_LINES_BESIDE_ROWS = 5
_name = click.argument("name", type=lambda text: text.removeprefix("mpisweep/"))
_watch_option = click.option(
    "-w",
    "--watch",
    "--wait",
    "watch",
    is_flag=True,
    help="Show a live table until the end, and exit 1 unless the sweep succeeds.",
)


@click.group()
@common.cluster_options
def sweep() -> None:
    """Search for the best parameters."""


@sweep.command()
@sources.option
@_watch_option
@running.timeout_option
@click.option("--dry-run", is_flag=True, help="Check the sweep, and create nothing.")
@common.output_option
@common.with_client
async def submit(
    client: "AsyncClient",
    sources: list[sources.Source],
    watch: bool,
    timeout: float | None,
    dry_run: bool,
    output: str | None,
) -> None:
    """Create the sweep in a file."""
    _check_timeout(watch, timeout)
    made = await client.submit_sweep(only(sources, "MPISweep"), dry_run=dry_run)
    click.echo(f"mpisweep/{made.name} {'is valid' if dry_run else 'created'}", err=bool(output))
    if watch and not dry_run:
        await _watch(client, made, timeout, output)
    elif output:
        printing.data(made.manifest, output)


@sweep.command()
@_name
@_watch_option
@running.timeout_option
@common.output_option
@common.with_client
async def show(
    client: "AsyncClient", name: str, watch: bool, timeout: float | None, output: str | None
) -> None:
    """Show a sweep's trials, and the best so far."""
    _check_timeout(watch, timeout)
    found = await client.get_sweep(name)
    if watch:
        await _watch(client, found, timeout, output)
    else:
        _print(found, output)


@sweep.command()
@_name
@running.timeout_option
@common.output_option
@common.with_client
async def wait(client: "AsyncClient", name: str, timeout: float | None, output: str | None) -> None:
    """Wait for a sweep to end. Exits 1 unless it succeeds."""
    await _watch(client, await client.get_sweep(name), timeout, output)


@sweep.command("list")
@common.all_namespaces_option
@common.output_option
@common.with_client
async def list_sweeps(client: "AsyncClient", all_namespaces: bool, output: str | None) -> None:
    """List sweeps."""
    found = await client.list_sweeps(all_namespaces=all_namespaces)
    if output:
        printing.objects([each.manifest for each in found], output, as_list=True)
    elif not found:
        click.echo(
            f"No sweeps in {'any namespace' if all_namespaces else f'namespace {client.namespace}'}.",
            err=True,
        )
    else:
        columns = slice(0 if all_namespaces else 1, None)
        heading = ("NAMESPACE", "NAME", "STATE", "TRIALS", "BEST", "AGE", "MESSAGE")
        printing.table(heading[columns], (_summary(each)[columns] for each in found))


@sweep.command()
@_name
@common.with_client
async def stop(client: "AsyncClient", name: str) -> None:
    """Cancel a sweep's running trials. Results and checkpoints stay."""
    from mpiflow.client import pending

    _, why_not = await pending.wait(client.kube, await client.stop_sweep(name))
    click.echo(f"mpisweep/{name} {'stop requested, but not carried out yet' if why_not else 'is stopping'}")
    if why_not:
        click.echo(f"Warning: {printing.plain(why_not)}", err=True)


@sweep.command()
@_name
@common.with_client
async def delete(client: "AsyncClient", name: str) -> None:
    """Delete a sweep with its results, checkpoints and TensorBoard."""
    await client.delete_sweep(name)
    click.echo(f"mpisweep/{name} deleted")


def _check_timeout(watch: bool, timeout: float | None) -> None:
    if timeout is not None and not watch:
        raise click.UsageError("--timeout needs --watch")


async def _watch(client: "AsyncClient", found: "Sweep", timeout: float | None, output: str | None) -> None:
    with _live_table() if sys.stderr.isatty() else _running_commentary() as on_change:
        ended = await client.wait_sweep(found, timeout=timeout, on_change=on_change)
    _print(ended, output)
    if ended.state != "Succeeded":
        raise click.exceptions.Exit(common.FAILED)


@contextlib.contextmanager
def _live_table() -> Iterator[Callable[["Sweep"], None]]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    def draw(found: "Sweep") -> None:
        # What fits: the best, those that run, and then the latest.
        room = max(live.console.height - _LINES_BESIDE_ROWS, 1)
        latest_first = found.trials[::-1]
        by_interest = sorted(latest_first, key=lambda each: (each != found.best, each.ended))
        names = {each.name for each in by_interest[:room]}
        table = printing.table_text(*_table(found, [each for each in found.trials if each.name in names]))
        lines = (Text.from_ansi(line, no_wrap=True, overflow="ellipsis") for line in table.splitlines())
        live.update(Group(Text.from_ansi(_headline(found)), *lines), refresh=True)

    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as live:
        yield draw


@contextlib.contextmanager
def _running_commentary() -> Iterator[Callable[["Sweep"], None]]:
    """For a log, where a table cannot be redrawn."""
    said: dict[str, str] = {}

    def say(found: "Sweep") -> None:
        news = {t.name: (t.state, _number(t.value) or t.message) for t in found.trials}
        for name, (state, detail) in ({found.name: (found.state, found.status.message)} | news).items():
            line = printing.plain(f"{name}: {state}: {detail}".removesuffix(": "))
            if said.get(name) != line:
                said[name] = line
                click.echo(line, err=True)

    yield say


def _print(found: "Sweep", output: str | None) -> None:
    if output:
        printing.data(found.manifest, output)
        return
    if found.trials:
        printing.table(*_table(found, found.trials))
    click.echo(_headline(found))
    if board := found.status.tensorboard:
        click.echo(f"TensorBoard: kubectl port-forward -n {found.namespace} deployment/{board} 6006")


def _headline(found: "Sweep") -> str:
    progress = f", {found.status.progress} trials ended" if found.status.progress else ""
    message = printing.plain(found.status.message)
    return f"{found.name}: {printing.state(found.state)}{progress}: {message}".removesuffix(": ")


def _table(found: "Sweep", trials: Sequence["TrialRecord"]) -> tuple[list[str], list[list[object]]]:
    spec = found.manifest["spec"]
    names = [printing.plain(name) for name in spec["searchSpace"]]

    def row(trial: "TrialRecord") -> list[object]:
        values = [_number(trial.parameters.get(name)) for name in names]
        return [
            trial.name,
            trial.state,
            *values,
            _number(trial.value),
            "best" if trial == found.best else trial.message,
        ]

    return ["TRIAL", "STATE", *names, spec["objective"]["metric"], "NOTE"], list(map(row, trials))


def _summary(found: "Sweep") -> Sequence[object]:
    best, status = _number(found.best.value) if found.best else "-", found.status
    return (
        found.namespace,
        found.name,
        found.state,
        status.progress,
        best,
        printing.age(found.created),
        status.message,
    )


def _number(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else printing.plain(value)
