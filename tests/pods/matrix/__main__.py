"""Runs the matrix of lost pods on a cluster of its own. See docs/lost-pods.md."""

import asyncio
import dataclasses
import fnmatch
import json
import os
import sys
from pathlib import Path

import click

from mpiflow.local import FullCluster, janitor
from mpiflow.local.operator import Operator
from tests.api import roles
from tests.pods.matrix import runner, table
from tests.pods.matrix.cells import CELLS


@click.command(context_settings={"show_default": True})
@click.argument("patterns", nargs=-1)
@click.option("--skip", multiple=True, metavar="PATTERN", help="Leave these cells out.")
@click.option("--tries", type=click.IntRange(1), default=5, help="Jobs for each cell.")
@click.option("--parallel", type=click.IntRange(1), default=10, help="Jobs that start at once.")
@click.option("--patience", type=click.IntRange(1), default=900, help="Seconds until a job counts as stuck.")
@click.option("--output", type=click.Path(path_type=Path), default="dist/matrix", help="For the evidence.")
def main(patterns, skip, tries, parallel, patience, output):
    """Run the cells that match PATTERNS, such as 'openmpi5-*-worker-eviction', or else all."""
    names = [name for name in _matching(patterns or ["*"]) if name not in _matching(skip)]
    chosen = [(CELLS[name], number) for name in names for number in range(1, tries + 1)]
    (output / "cluster").mkdir(parents=True, exist_ok=True)

    def save(evidence):
        record = {"verdict": evidence.verdict, **dataclasses.asdict(evidence)}
        (output / f"{evidence.name}.log").write_text(record.pop("log"))
        (output / f"{evidence.name}.json").write_text(json.dumps(record, indent=1))
        click.echo(f"{evidence.name}: {evidence.verdict}", err=True)

    os.environ.setdefault("GOGC", "400")  # The servers are short of processor time, not of memory.
    with janitor.temporary_folder() as folder:
        (folder / "logs").symlink_to((output / "cluster").resolve())
        with FullCluster(folder, nodes=2, images=sorted({cell.image for cell, _ in chosen})) as cluster:
            cluster.install_crds()
            with Operator(roles.grant(cluster), log=folder / "logs" / "operator.log"):
                running = runner.run(cluster, chosen, parallel=parallel, patience=patience, on_result=save)
                results = asyncio.run(running)
    click.echo(table.markdown(results))
    sys.exit(not all(evidence.good for evidence in results))


def _matching(patterns):
    for pattern in patterns:
        if not fnmatch.filter(CELLS, pattern):
            raise click.UsageError(f"No cell matches {pattern}. They are named like {next(iter(CELLS))}.")
    return [name for name in CELLS if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]


main()
