"""Commands that show jobs."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from mpiflow.cli import arguments, common, printing

if TYPE_CHECKING:
    from mpiflow import AsyncClient, Description, Job, PastJob

_SHOWN_PODS = 12


@click.command("list")
@common.all_namespaces_option
@click.option("-l", "--selector", metavar="LABELS", help="A label selector, as in team=vision.")
@common.output_option
@common.with_client
async def list_jobs(
    client: "AsyncClient", all_namespaces: bool, selector: str | None, output: str | None
) -> None:
    """List jobs, with what each waits for or why it failed."""
    jobs = await client.list(all_namespaces=all_namespaces, selector=selector)
    if output:
        printing.objects([job.manifest for job in jobs], output, as_list=True)
    else:
        heading = ("NAME", "STATE", "READY", "ATTEMPTS", "AGE", "MESSAGE")
        _jobs_table(
            heading,
            [(job.namespace, *_row(job)) for job in jobs],
            None if all_namespaces else client.namespace,
        )


def _row(job: "Job") -> Sequence[object]:
    ready = "-" if job.finished else job.status.ready_workers or "-"
    return job.name, job.state or "Pending", ready, job.status.attempt, printing.age(job.created), job.message


def _jobs_table(heading: Sequence[str], rows: Sequence[Sequence[object]], namespace: str | None) -> None:
    """Each row starts with its namespace, which is shown only if they may differ."""
    if not rows:
        click.echo(f"No jobs in {f'namespace {namespace}' if namespace else 'any namespace'}.", err=True)
    elif namespace:
        printing.table(heading, (row[1:] for row in rows))
    else:
        printing.table(("NAMESPACE", *heading), rows)


@click.command()
@arguments.job
@common.output_option
@common.with_client
async def describe(client: "AsyncClient", name: str, output: str | None) -> None:
    """Tell a job's story, and why it waits or failed."""
    found = await client.describe(name)
    if output:
        printing.data(vars(found) | {"job": found.job.manifest}, output)
        return
    for title, value in _facts(found):
        text = printing.plain(value)
        click.echo(f"{title + ':':<11}{printing.state(text) if title == 'State' else text}")

    click.echo("\nTimeline:")
    for moment in found.timeline:
        click.echo(f"  {printing.local_time(moment.time)}  {printing.plain(moment.text)}")
    _print_pods(found)
    _print_output(found)
    if advice := _advice(found):
        click.echo(f"\n{printing.coloured(printing.plain(advice), 'yellow')}")
    if found.logs_command:
        click.echo(f"\nThe whole log: {found.logs_command}")


def _facts(found: "Description") -> Iterator[tuple[str, object]]:
    job, status, resolved = found.job, found.job.status, found.job.resolved
    yield "Name", job.name
    yield "Namespace", job.namespace
    yield "State", job.state or "Pending"
    if found.pending:
        yield "Requested", f"{', '.join(found.pending)} (not carried out yet)"
    if job.message:
        yield "Reason", f"{found.reason}: {job.message}" if found.reason else job.message
    for warning in found.warnings:
        yield "Warning", warning
    if status.ready_workers and not job.finished:
        yield "Workers", f"{status.ready_workers} ready"
    if status.attempt:
        retries = f"{min(status.failures, resolved.backoff_limit)} of {resolved.backoff_limit} retries spent"
        yield "Attempts", f"{status.attempt} ({retries})"
    if result := status.trial:
        values = (f"{name}={value:g}" for name, value in result.metrics.items())
        yield "Metrics", "; ".join(filter(None, (" ".join(values), result.message)))
    if queue := resolved.kueue_queue or resolved.queue:
        yield "Queue", queue
    if status.completion_time:
        yield "Duration", printing.duration(status.completion_time - job.created)
    yield "Workflow", job.workflow_id


def _print_pods(found: "Description") -> None:
    if not found.pods:
        return
    # Of a large job, show the pods that say the most.
    ranked = sorted(found.pods, key=lambda pod: (pod.state == "Running", not pod.message))
    shown = set(ranked[:_SHOWN_PODS])
    click.echo("\nPods:")
    rows = [(pod.name, pod.state, pod.node, pod.message) for pod in found.pods if pod in shown]
    printing.table(("NAME", "STATE", "NODE", "MESSAGE"), rows, indent="  ")
    if others := len(found.pods) - len(shown):
        click.echo(f"  and {others} more")


def _print_output(found: "Description") -> None:
    for title, lines in (("First", found.first_output), ("Last", found.last_output)):
        if lines:
            source = f"attempt {lines[0].attempt}" if lines[0].attempt else lines[0].pod
            click.echo(f"\n{title} output of {source}:")
        for line in lines:
            click.echo(f"  {printing.plain(click.unstyle(line.text))}")


def _advice(found: "Description") -> str:
    job = found.job
    if not job.resolved.is_ours:
        return f"This job is managed by {job.resolved.spec.run_policy.managed_by}."
    if found.why_pending:
        return found.why_pending
    if job.state is None:
        return "No operator has seen this job yet. If that lasts, run `mpiflow doctor`."
    if found.held_workers:
        amounts = ", ".join(f"{name} {amount}" for name, amount in found.held_resources.items())
        order = """'{"spec": {"runPolicy": {"cleanPodPolicy": "Running"}}}'"""
        return (
            f"The job has ended but still holds {found.held_workers} of its workers"
            f"{f' ({amounts})' if amounts else ''}. To free them and keep the launcher's log: "
            f"kubectl patch mpijob -n {job.namespace} {job.name} --type merge -p {order}"
        )
    return ""


@click.command()
@arguments.optional_job
@common.all_namespaces_option
@click.option(
    "--limit", type=click.IntRange(min=1), default=50, show_default=True, help="The most recent only."
)
@common.output_option
@common.with_client
async def history(
    client: "AsyncClient", name: str | None, all_namespaces: bool, limit: int, output: str | None
) -> None:
    """List past jobs from Temporal, deleted ones included."""
    jobs = await client.history(name, all_namespaces=all_namespaces, limit=limit)
    if output:
        printing.data(jobs, output)
    else:
        heading = ("NAME", "STATE", "ATTEMPTS", "STARTED", "DURATION", "MESSAGE")
        _jobs_table(heading, [*map(_past_row, jobs)], None if all_namespaces else client.namespace)


def _past_row(job: "PastJob") -> Sequence[object]:
    lasted = printing.duration(job.end_time - job.start_time) if job.end_time else "-"
    attempts = "-" if job.attempts is None else job.attempts
    return (
        job.namespace,
        job.name,
        job.state,
        attempts,
        printing.local_time(job.start_time),
        lasted,
        job.message,
    )
