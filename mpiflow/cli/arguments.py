"""Arguments that name jobs, and their completion."""

import click

from mpiflow.cli import common

_COMPLETION_SECONDS = 3


def _complete(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    import asyncio

    try:
        jobs = common.run_with_client(
            context, lambda client: asyncio.wait_for(client.list(), _COMPLETION_SECONDS)
        )
    except (common.CommandError, TimeoutError):  # A shell has nowhere to show it.
        return []
    return [job.name for job in jobs if job.name.startswith(start)]


def job_name(text: str) -> str:
    """`mpijob/pi`, as kubectl prints it, names the same job as `pi`."""
    kind, _, name = text.rpartition("/")
    if kind and kind.lower().partition(".")[0] not in ("mpijob", "mpijobs"):
        raise ValueError(f"{text!r} is not a job's name; give the namespace with -n")
    return name


job = click.argument("name", type=job_name, shell_complete=_complete)
optional_job = click.argument("name", type=job_name, shell_complete=_complete, required=False)
jobs = click.argument(
    "names", metavar="NAME...", type=job_name, shell_complete=_complete, nargs=-1, required=True
)
