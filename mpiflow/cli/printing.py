"""How commands print. click drops colour unless it writes to a terminal."""

import os
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

import click

_STATE_COLOURS = {
    "Running": "cyan",
    "Succeeded": "green",
    "Failed": "red",
    "Invalid": "red",
    "Restarting": "yellow",
    "Disrupted": "yellow",
    "Suspended": "yellow",
}
_STATE_COLUMNS = ("STATE", "OUTCOME")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")


def data(value: object, output: str) -> None:
    """For `-o json` and `-o yaml`."""
    import orjson

    from mpiflow.job import documents

    encoded = orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_UTC_Z)
    if output == "json":
        click.echo(encoded)
    else:
        click.echo(documents.write([orjson.loads(encoded)]), nl=False)


def objects(manifests: Sequence[object], output: str, *, as_list: bool) -> None:
    data({"apiVersion": "v1", "kind": "List", "items": manifests} if as_list else manifests[0], output)


def table(heading: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    click.echo(table_text(heading, rows, indent))


def table_text(heading: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> str:
    """Aligned like kubectl's, with one line a row. rich takes a millisecond for each row."""
    lines = [list(heading), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

    def cell(title: str, text: str, width: int) -> str:
        return (state(text) if title in _STATE_COLUMNS else text) + " " * (width - len(text))

    return "\n".join(indent + "   ".join(map(cell, heading, line, widths)).rstrip() for line in lines)


def plain(value: object) -> str:
    """Messages quote pods and users, and must not move the cursor or break a row."""
    return "" if value is None else _CONTROL_CHARACTERS.sub(" ", str(value))


def coloured(text: str, colour: str | None) -> str:
    return click.style(text, fg=colour) if colour and not os.environ.get("NO_COLOR") else text


def state(text: str) -> str:
    return coloured(text, _STATE_COLOURS.get(text))


def age(since: datetime) -> str:
    return duration(datetime.now(UTC) - since)


def duration(span: timedelta) -> str:
    """Its two largest units, as in 3m20s."""
    minutes, seconds = divmod(max(int(span.total_seconds()), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (seconds, "s")]
    first = next((index for index, (amount, _) in enumerate(parts) if amount), 3)
    return "".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount) or "0s"


def local_time(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S")
