"""python -m benchmarks --upstream PATH"""

import argparse
import contextlib
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import uvloop

from benchmarks import commands, contenders, race, results, scale, sweeps
from benchmarks.contenders import Contender
from benchmarks.race import Workload
from mpiflow.local import FullCluster, LightCluster
from mpiflow.local.images import catalog

WORKLOADS = race.WORKLOADS | scale.WORKLOADS | commands.WORKLOADS | sweeps.WORKLOADS
_SIZED = (
    "wide",
    "burst",
    "operations",
    "giant",
    "fleet",
    "churn",
    "strangers",
    "starts",
    "commands",
    "sweeps",
)
# A contender that has had this long on a workload is not run again.
_ENOUGH_SECONDS = 40


def main() -> None:
    flags = _parse()
    chosen = {name: WORKLOADS[name] for name in flags.workloads}
    if flags.size:
        chosen = {name: workload.of_size(flags.size) for name, workload in chosen.items()}
    if flags.upstream:
        _leave_the_network(chosen)
    lineup = contenders.lineup(flags.upstream)[: 2 if flags.skip_shipped else None]

    table: results.Table = defaultdict(dict)
    try:
        _fill(table, chosen, lineup, flags.runs)
    finally:  # A workload that fails must not cost the figures before it.
        results.show(table)
    if flags.chart:
        results.draw(table, flags.chart)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=f"The race is: {', '.join(race.WORKLOADS)}. mpiflow runs the other workloads alone, "
        "once each. docs/performance.md says what each measures.",
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=list(race.WORKLOADS), help=f"any of: {', '.join(WORKLOADS)}")
    add("--upstream", type=Path, help="mpi-operator's binary; without it mpiflow runs alone")
    add("--skip-shipped", action="store_true", help="race only the lifted limits, which is quick")
    add("--runs", type=int, default=3, help="the race's figures are medians of this many (default: 3)")
    add("--chart", type=Path, help="draw the race into this image")
    add("--size", type=int, help=f"how many jobs, workers, pods or trials, for one of: {', '.join(_SIZED)}")
    flags = parser.parse_args()
    if unknown := set(flags.workloads) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(unknown)}")
    if flags.runs < 1 or (flags.size is not None and flags.size < 1):
        parser.error("--runs and --size are at least 1")
    if flags.size and (len(flags.workloads) > 1 or flags.workloads[0] not in _SIZED):
        parser.error(f"--size goes with one of: {', '.join(_SIZED)}")
    if flags.upstream and not os.access(flags.upstream, os.X_OK):
        parser.error(f"{flags.upstream} is not a program")
    if flags.chart and not (flags.upstream and race.WORKLOADS.keys() & flags.workloads):
        parser.error("--chart draws the race, so it needs --upstream and one of the race's workloads")
    if flags.chart and not flags.chart.parent.is_dir():
        parser.error(f"there is no folder {flags.chart.parent}")
    return flags


def _fill(table: results.Table, chosen: dict[str, Workload], lineup: list[Contender], runs: int) -> None:
    by_cluster = itertools.groupby(chosen.items(), lambda each: (each[1].real_pods, each[1].dns_cache))
    for (real_pods, dns_cache), group in by_cluster:
        with _cluster(real_pods, dns_cache) as cluster:
            for name, workload in group:
                is_raced = name in race.WORKLOADS
                entrants, heats = (lineup, runs) if is_raced else ([contenders.MPIFLOW], 1)
                for contender, figures in uvloop.run(_measure(cluster, entrants, workload, heats)).items():
                    for figure, value in figures.items():
                        print(f"{contender.name}: {figure}: {value:.3g}", file=sys.stderr)
                        table[figure][contender.name] = value


def _leave_the_network(chosen: dict[str, Workload]) -> None:
    """mpi-operator listens on every address, so the race moves to a namespace with only loopback."""
    if os.environ.get("MPIFLOW_BENCHMARK_INSIDE"):
        return
    with _cluster(any(workload.real_pods for workload in chosen.values()), dns_cache=False):
        pass  # Whatever must be downloaded has been.
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    again = [
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
        sys.executable,
        "-m",
        "benchmarks",
        *sys.argv[1:],
    ]
    os.execvpe(
        "unshare", ["unshare", "--net", *as_root, *again], {**os.environ, "MPIFLOW_BENCHMARK_INSIDE": "1"}
    )


@contextlib.contextmanager
def _cluster(real_pods: bool, dns_cache: bool) -> Iterator[LightCluster]:
    with tempfile.TemporaryDirectory(prefix="mpiflow-benchmark-") as name:
        folder = Path(name)
        if real_pods:
            cluster: LightCluster = FullCluster(
                folder, nodes=2, dns_cache=dns_cache, images=[catalog.OPEN_MPI_4]
            )
        else:
            cluster = LightCluster(folder, api_flags=contenders.audit_flags(folder))
        with cluster:
            contenders.prepare(cluster)
            yield cluster


async def _measure(
    cluster: LightCluster, entrants: list[Contender], workload: Workload, runs: int
) -> dict[Contender, race.Figures]:
    """Contenders alternate, so that a machine whose speed drifts favours none."""
    heats: dict[Contender, list[race.Figures]] = defaultdict(list)
    spent = dict.fromkeys(entrants, 0.0)
    for _, contender in itertools.product(range(runs), entrants):
        if spent[contender] < _ENOUGH_SECONDS:
            start = time.monotonic()
            async with contenders.heat(cluster, contender, workload.round_trip) as heat:
                heats[contender].append(await workload.run(heat))
            spent[contender] += time.monotonic() - start
    return {
        contender: {figure: statistics.median(figures[figure] for figures in its) for figure in its[0]}
        for contender, its in heats.items()
    }


if __name__ == "__main__":
    main()
