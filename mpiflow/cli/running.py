"""Commands that start jobs and stay with them."""

import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING

import click

from mpiflow.cli import arguments, common, printing, sources

if TYPE_CHECKING:
    from mpiflow import AsyncClient, Job, LogLine

_WAITABLE = ("Running", "Suspended", "Succeeded", "Failed")
timeout_option = click.option(
    "--timeout", type=common.duration, help="Stop waiting after, say, 90s or 2h. The work goes on."
)


@click.command()
@sources.option
@click.option("--wait", is_flag=True, help="Wait for the end, and exit 1 unless the job succeeds.")
@click.option("--follow", is_flag=True, help="As --wait, and print the launcher's log.")
@timeout_option
@click.option("--replace", is_flag=True, help="First delete the job of this name, keeping its checkpoints.")
@common.output_option
@common.with_client
async def submit(
    client: "AsyncClient",
    sources: list[sources.Source],
    wait: bool,
    follow: bool,
    timeout: float | None,
    replace: bool,
    output: str | None,
) -> None:
    """Create the jobs in a file."""
    from mpiflow.client.errors import AlreadyExistsError

    if timeout is not None and not (wait or follow):
        raise click.UsageError("--timeout needs --wait or --follow")
    if follow and output:
        raise click.UsageError("--follow and --output would both write to standard output")
    manifests = [manifest for source in sources for manifest in source.documents]
    if not manifests:
        raise common.CommandError(f"there is no MPIJob in {', '.join(source.name for source in sources)}")

    jobs = []
    try:
        if len(manifests) > 1:  # A fault in the last must not leave the first running.
            dry_runs = (client.submit(each, replace=replace, dry_run=True) for each in manifests)
            _check_names([outcome.result() for outcome in await common.side_by_side(dry_runs)])
        for manifest in manifests:  # One by one, since queues go by the order of arrival.
            try:
                job, done = await client.submit(manifest), "created"
            except AlreadyExistsError:
                if not replace:
                    raise
                job, done = await client.submit(manifest, replace=True), "replaced"
            jobs.append(job)
            if not output:
                click.echo(f"mpijob/{job.name} {done}", err=follow)
    except AlreadyExistsError as error:
        raise common.CommandError(f"{error}; choose another name, or add --replace") from error
    if wait or follow:
        await _see_through(client, jobs, timeout=timeout, follow=follow, output=output)
    elif output:
        printing.objects([job.manifest for job in jobs], output, as_list=len(jobs) > 1)


def _check_names(jobs: Sequence["Job"]) -> None:
    [(commonest, count)] = Counter(job.workflow_id for job in jobs).most_common(1)
    if count > 1:
        raise common.CommandError(f"MPIJob {commonest} is given twice")


@click.command()
@arguments.jobs
@click.option(
    "--for", "state", type=click.Choice(_WAITABLE, case_sensitive=False), help="Instead of success."
)
@timeout_option
@common.output_option
@common.with_client
async def wait(
    client: "AsyncClient", names: Sequence[str], state: str | None, timeout: float | None, output: str | None
) -> None:
    """Wait for jobs to end. Exits 1 unless all succeed."""
    jobs = [outcome.result() for outcome in await common.side_by_side(map(client.get, names))]
    await _see_through(client, jobs, state=state or "Succeeded", timeout=timeout, output=output)


async def _see_through(
    client: "AsyncClient",
    jobs: Sequence["Job"],
    *,
    state: str = "Succeeded",
    timeout: float | None,
    follow: bool = False,
    output: str | None,
) -> None:
    """Progress goes to standard error, which leaves standard output to the log or the data."""
    import asyncio

    from mpiflow.client.errors import ClientError
    from mpiflow.kube.errors import KubeError

    async def print_log(job: "Job") -> None:
        try:
            lines = client.logs(job, follow=True, attempt=1)
            await _print_lines(lines, prefix=f"[{job.name}] " if len(jobs) > 1 else "")
        except (ClientError, KubeError) as error:  # The verdict does not depend on it.
            click.echo(printing.plain(f"{job.name}: {error}"), err=True)

    async def see(job: "Job") -> "Job":
        waiting = client.wait(job, state=state, timeout=timeout, on_change=progress_printer(state))
        ended, *_ = await (asyncio.gather(waiting, print_log(job)) if follow else asyncio.gather(waiting))
        click.echo(_headline(ended), err=True)
        return ended

    ended = await asyncio.gather(*map(see, jobs))
    if output:
        printing.objects([job.manifest for job in ended], output, as_list=len(ended) > 1)
    if any(job.state != state for job in ended):
        raise click.exceptions.Exit(common.FAILED)


def progress_printer(goal: str) -> Callable[["Job"], None]:
    shown = set[object]()
    last = ""

    def show(job: "Job") -> None:
        nonlocal last
        if job.finished or job.state in (None, goal):
            return
        if (attempt := job.status.last_ended_attempt) and attempt.number not in shown:
            shown.add(attempt.number)
            outcome = str(attempt.outcome).lower()
            click.echo(
                printing.plain(f"{job.name}: attempt {attempt.number} {outcome}: {attempt.message}"), err=True
            )
        if last != (last := _headline(job)):
            click.echo(last, err=True)

    return show


def _headline(job: "Job") -> str:
    return f"{job.name}: {printing.state(str(job.state))}: {printing.plain(job.message)}".removesuffix(": ")


@click.command()
@arguments.job
@click.option("-f", "--follow", is_flag=True, help="Go on through later attempts, until the job ends.")
@click.option("--attempt", type=click.IntRange(min=1), metavar="N", help="Instead of the latest attempt.")
@click.option("--worker", type=click.IntRange(min=0), metavar="INDEX", help="Instead of the launcher.")
@click.option("-c", "--container", metavar="NAME", help="Instead of the main container.")
@click.option("--tail", type=click.IntRange(min=0), metavar="LINES", help="Start this far from the end.")
@common.with_client
async def logs(
    client: "AsyncClient",
    name: str,
    follow: bool,
    attempt: int | None,
    worker: int | None,
    container: str | None,
    tail: int | None,
) -> None:
    """Print a job's log."""
    lines = client.logs(name, follow=follow, attempt=attempt, worker=worker, container=container, tail=tail)
    await _print_lines(lines)


async def _print_lines(lines: AsyncIterator["LogLine"], prefix: str = "") -> None:
    pod = None
    async for line in lines:
        if pod not in (None, line.pod):
            click.echo(f"{prefix}--- attempt {line.attempt} ---", err=True)
        pod = line.pod
        sys.stdout.buffer.write(f"{prefix}{line.text}\n".encode())  # click.echo would drop the job's colours.
        sys.stdout.buffer.flush()
