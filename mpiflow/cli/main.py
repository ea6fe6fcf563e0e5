"""The `mpiflow` command. Each subcommand imports what it needs when it runs, so that help is quick."""

import atexit
import gc

import click

from mpiflow.cli import (
    common,
    files,
    installing,
    local,
    looking,
    running,
    steering,
    sweeps,
    trials,
    uninstall,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@common.cluster_options
@click.version_option(package_name="mpiflow")
def main() -> None:
    """Run, follow and steer MPIJobs."""
    # Imports and long lists make many objects and little garbage, so look for it seldom, and not at exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


for command in (
    *(local.demo, local.dev),
    *(running.submit, running.wait, running.logs),
    *(looking.list_jobs, looking.describe, looking.history),
    *(steering.suspend, steering.resume, steering.scale),
    *(steering.restart, steering.cancel, steering.delete),
    *(trials.trial, sweeps.sweep),
    *(installing.doctor, installing.completion),
    *(files.crd, files.render, files.lint, files.convert),
    uninstall.release_launchers,
):
    main.add_command(command)
