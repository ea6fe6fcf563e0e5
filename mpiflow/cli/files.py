"""Commands that need no cluster."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from mpiflow.cli import common
from mpiflow.cli import sources as manifest_files
from mpiflow.cli.sources import Source

if TYPE_CHECKING:
    from mpiflow.job.written import Remark, WrittenJob


@click.command()
def crd() -> None:
    """Print the CustomResourceDefinitions."""
    from mpiflow.job import documents
    from mpiflow.job.crd import definitions

    click.echo(documents.write(definitions()), nl=False)


def _dns_name(_: click.Context, __: click.Parameter, text: str) -> str:
    from mpiflow.job import rules

    if text and not re.fullmatch(rules.DOMAIN_PATTERN, text):
        raise click.BadParameter("expected lower-case letters, digits, '-' and '.'")
    return text


@click.command()
@manifest_files.option
@click.option(
    "-n",
    "--namespace",
    default=lambda: common.cluster_flags(click.get_current_context()).get("namespace", ""),
    callback=_dns_name,
    help="For jobs that name none.",
)
@click.option("--cluster-domain", default="", callback=_dns_name, help="As the operator's flag.")
@click.option("--gang-scheduling", default="", help="As the operator's flag.")
@click.option("--gpu-launcher-runs-ranks", is_flag=True, help="As the operator's flag.")
@click.option("--network-policy", is_flag=True, help="As the operator's flag.")
def render(
    sources: list[Source],
    namespace: str,
    cluster_domain: str,
    gang_scheduling: str,
    gpu_launcher_runs_ranks: bool,
    network_policy: bool,
) -> None:
    """Print the objects that MPIJobs would create, with no real key."""
    from mpiflow.job import documents
    from mpiflow.job.lint import errors
    from mpiflow.job.options import Options
    from mpiflow.job.render import objects

    options = Options(
        cluster_domain=cluster_domain,
        gang_scheduling=gang_scheduling,
        gpu_launcher_runs_ranks=gpu_launcher_runs_ranks,
        network_policy=network_policy,
    )
    if not (jobs := list(_jobs(sources))):
        raise _nothing_in(sources, "MPIJob")
    if [remark for source, job in jobs for remark in _say(source, job.title, errors(job))]:
        raise click.exceptions.Exit(common.FAILED)
    made = [each for _, job in jobs for each in objects(job.read(options, namespace or "default"))]
    click.echo(documents.write(made).encode(), nl=False)


@click.command()
@manifest_files.option
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def lint(sources: list[Source], strict: bool) -> None:
    """Check MPIJobs and MPISweeps by the operator's rules, with no cluster."""
    from mpiflow.cli import pod_fields
    from mpiflow.job import names, written
    from mpiflow.job.lint import check_sweep

    verdicts = [
        (source, job.title, [*_check(source, job), *pod_fields.unknown(job)])
        for source, job in _jobs(sources)
    ]
    verdicts += [
        (source, written.title(document), check_sweep(document))
        for source in sources
        for document in source.documents
        if document.get("kind") == names.SWEEP_KIND
    ]
    if not verdicts:
        raise _nothing_in(sources, "MPIJob or MPISweep")
    remarks = [remark for verdict in verdicts for remark in _say(*verdict, err=False)]
    errors = sum(remark.error for remark in remarks)
    counts = {"object": len(verdicts), "error": errors, "warning": len(remarks) - errors}
    click.echo(", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items()))
    if errors or (strict and remarks):
        raise click.exceptions.Exit(common.FAILED)


@click.command()
@manifest_files.option
def convert(sources: list[Source]) -> None:
    """Print the files with their v1 and v1alpha2 MPIJobs as v2beta1.

    What cannot be carried over is said on standard error. Other objects pass through.
    """
    from mpiflow.job import documents, written
    from mpiflow.job.convert import jobs_in_text, upgrade

    everything = [document for source in sources for document in source.documents]
    if not everything:
        raise _nothing_in(sources, "object")
    remarks = []
    for source in sources:
        for document in source.documents:
            remarks += _say(source, written.title(document), jobs_in_text(document))
    for source, job in list(_jobs(sources)):
        remarks += _say(source, job.title, [*upgrade(job), *_check(source, job)])
    click.echo(documents.write(everything).encode(), nl=False)
    if any(remark.error for remark in remarks):
        raise click.exceptions.Exit(common.FAILED)


def _jobs(sources: list[Source]) -> Iterator[tuple[Source, "WrittenJob"]]:
    from mpiflow.job import written

    return ((source, job) for source in sources for each in source.documents for job in written.jobs(each))


def _check(source: Source, job: "WrittenJob") -> list["Remark"]:
    """Beside only the documents that may name its hosts, or a long file would take quadratic time."""
    from mpiflow.job.lint import check

    return check(job, source.documents_by_word.get(f"{job.name}-worker", []))


def _nothing_in(sources: list[Source], wanted: str) -> common.CommandError:
    return common.CommandError(f"no {wanted} in {', '.join(source.name for source in sources)}")


def _say(source: Source, subject: str, remarks: Iterable["Remark"], *, err: bool = True) -> list["Remark"]:
    said = list(remarks)
    for remark in said:
        click.echo(f"{source.name}: {subject}: {remark}", err=err)
    return said
