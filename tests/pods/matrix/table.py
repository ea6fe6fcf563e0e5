"""The results as a Markdown table, with a row for each cell."""

import collections

_HEADER = ("MPI", "Command", "Pod", "Fault", "mpirun's exit codes", "Launcher ends after", "Outcome")


def markdown(results):
    by_cell = collections.defaultdict(list)
    for evidence in results:
        by_cell[evidence.cell].append(evidence)
    rows = [_HEADER, ["---"] * len(_HEADER), *(_row(cell, tries) for cell, tries in by_cell.items())]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _row(cell, tries):
    codes = sorted({each.mpirun_exit_code for each in tries} - {None})
    verdicts = collections.Counter(each.verdict for each in tries)
    seconds = sorted(round(each.exit["at"]) for each in tries if each.exit)
    ends = "-".join(map(str, sorted({seconds[0], seconds[-1]}))) + " s" if seconds else "never"
    return (
        *(cell.mpi, cell.command, cell.role, cell.fault),
        ", ".join(map(str, codes)) or "none",
        ends,
        ", ".join(f"{verdict} {count}" for verdict, count in verdicts.most_common()),
    )
