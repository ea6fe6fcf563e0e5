"""The `-f` option: manifest files, read as kubectl reads them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO

import click

from mpiflow.cli import common


@dataclass(frozen=True)
class Source:
    name: str
    documents: list[dict[str, Any]]

    @cached_property
    def documents_by_word(self) -> dict[str, list[dict[str, Any]]]:
        """Which documents' values hold each word, such as a part of a host name."""
        from mpiflow.job import written

        found = defaultdict(list)
        for document in self.documents:
            for word in {word for _, text in written.texts(document) for word in re.findall(r"[-\w]+", text)}:
                found[word].append(document)
        return found


def _read(_: click.Context, __: click.Parameter, files: Sequence[BinaryIO]) -> list[Source]:
    from mpiflow.job import documents

    sources = []
    for file in files:
        name = click.format_filename(getattr(file, "name", "<stdin>"))
        try:
            sources.append(Source(name, documents.read(file.read(documents.MAX_BYTES + 1))))
        except documents.DocumentError as error:
            raise common.CommandError(f"{name}: {error}") from error
    return sources


def only(sources: Sequence[Source], what: str) -> dict[str, Any]:
    found = [document for source in sources for document in source.documents]
    if len(found) != 1:
        names = ", ".join(source.name for source in sources)
        raise click.UsageError(f"expected one {what} in {names}, but found {len(found)} documents")
    return found[0]


# Hands the command `sources: list[Source]`.
option = click.option(
    "-f",
    "--filename",
    "sources",
    type=click.File("rb"),
    multiple=True,
    required=True,
    callback=_read,
    help="A YAML or JSON file, or - for standard input. May be repeated.",
)
