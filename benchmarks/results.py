"""Prints and draws the figures."""

import textwrap
from pathlib import Path

from rich import box, console
from rich import table as tables

from benchmarks.contenders import LIFTED, MPIFLOW, SHIPPED

Table = dict[str, dict[str, float]]  # By figure, then by contender.

_COLOURS = {MPIFLOW.name: "#2a6fdb", LIFTED: "#8a8f98", SHIPPED: "#c9ccd1"}


def show(results: Table) -> None:
    names = [name for name in _COLOURS if any(name in row for row in results.values())]
    table = tables.Table(
        "", *names, *(["times better than lifted"] if LIFTED in names else []), box=box.MARKDOWN
    )
    for figure, row in results.items():
        ratio = [f"{row[LIFTED] / row[MPIFLOW.name]:.2f}"] if LIFTED in row and row[MPIFLOW.name] else []
        table.add_row(figure, *(_number(row[name]) if name in row else "" for name in names), *ratio)
    console.Console(width=200, markup=False).print(table)


def draw(results: Table, path: Path) -> None:
    from matplotlib import figure

    raced = {title: row for title, row in results.items() if len(row) > 1 and not title.startswith(" ")}
    chart = figure.Figure(figsize=(8, 1.05 * len(raced)), layout="constrained")
    for axes, (title, row) in zip(
        chart.subplots(len(raced), squeeze=False)[:, 0], raced.items(), strict=True
    ):
        bars = axes.barh(list(row), list(row.values()), color=[_COLOURS[name] for name in row])
        axes.bar_label(bars, [_number(value) for value in row.values()], padding=3, fontsize=9)
        axes.set_title(textwrap.shorten(title, 90), loc="left", fontsize=10)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.set_xticks([])
        axes.tick_params(length=0, labelsize=9)
        axes.spines[:].set_visible(False)
    chart.supxlabel("Shorter is better. Each row has its own scale.", fontsize=9)
    chart.savefig(path, dpi=110)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
