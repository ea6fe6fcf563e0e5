"""The results as a Markdown table, with a row for each cell."""

import collections

_HEADER = ("MPI", "Command", "Pod", "Fault", "mpirun's exit codes", "The launcher", "Outcome")


def markdown(results):
    by_cell = collections.defaultdict(list)
    for evidence in results:
        by_cell[evidence.cell].append(evidence)
    rows = [_HEADER, ["---"] * len(_HEADER), *(_row(cell, tries) for cell, tries in by_cell.items())]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _row(cell, tries):
    codes = sorted({each.mpirun_exit_code for each in tries if not each.stopped} - {None})
    endings = [
        f"{how} after {_span(seconds)} s"
        for how, stopped in (("exits", False), ("is stopped", True))
        if (seconds := [round(each.exit["at"]) for each in tries if each.exit and each.stopped is stopped])
    ]
    verdicts = collections.Counter(each.verdict for each in tries)
    return (
        *(cell.mpi, cell.command, cell.role, cell.fault),
        ", ".join(map(str, codes)) or "none",
        "; ".join(endings) or "no exit",
        ", ".join(f"{verdict} {count}" for verdict, count in verdicts.most_common()),
    )


def _span(numbers):
    return " to ".join(map(str, sorted({min(numbers), max(numbers)})))
