"""Reads manifest files, in YAML or JSON, into the objects that kubectl would send."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from mpiflow.job.model import MAX_DEPTH, Manifest

MAX_BYTES = 16 * 2**20
MAX_VALUES = 2_000_000  # With every alias written out.

_TAG = "tag:yaml.org,2002:"


class DocumentError(ValueError):
    """The file cannot be read. The message is one line, and says where."""


class _Loader(yaml.CSafeLoader):
    """Builds only what JSON can hold, since that is what the API server gets."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {self.construct_scalar(key): self.construct_object(value, deep) for key, value in node.value}

    def construct_checked(self, node: yaml.ScalarNode) -> object:
        if ":" in node.value:  # To kubectl 12:30 is text, not a number in base 60.
            return node.value
        try:
            value = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
            return value if -(2**63) <= value < 2**63 else float(value)
        except (ValueError, LookupError, OverflowError):
            raise _fault(f"not a usable {node.tag.removeprefix(_TAG)}", node.start_mark) from None

    yaml_constructors = {
        **{
            _TAG + name: yaml.SafeLoader.yaml_constructors[_TAG + name]
            for name in ("null", "str", "seq", "map")
        },
        **dict.fromkeys((_TAG + "timestamp", _TAG + "value"), yaml.SafeLoader.construct_scalar),
        **dict.fromkeys((_TAG + "int", _TAG + "float", _TAG + "bool"), construct_checked),
        None: yaml.SafeLoader.construct_undefined,
    }


# To kubectl 1e-3 is a number. YAML 1.1 asks for a dot and a sign.
_Loader.add_implicit_resolver(
    _TAG + "float", re.compile(r"[-+]?(\.[0-9]+|[0-9]+\.?[0-9]*)[eE][-+]?[0-9]+$"), None
)


def _fault(problem: str, mark: Any) -> DocumentError:
    return DocumentError(f"line {mark.line + 1}, column {mark.column + 1}: {problem}")


def read(content: bytes) -> list[Manifest]:
    """The file's objects in order, with lists opened and empty documents left out."""
    if len(content) > MAX_BYTES:
        raise DocumentError(f"the file is larger than {MAX_BYTES // 2**20} MiB")
    try:
        _check_extent(content)
        documents = list(yaml.load_all(content, _Loader))
    except yaml.MarkedYAMLError as error:
        raise _fault(str(error.problem), error.problem_mark) from error
    except yaml.reader.ReaderError as error:
        raise DocumentError(f"byte {error.position}: {error.reason}; save it as UTF-8 text") from error
    return [each for number, document in enumerate(documents, 1) for each in _objects(document, number)]


def _check_extent(content: bytes) -> None:
    """Measure before building: a few lines of aliases can stand for gigabytes, or for a cycle."""
    values = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # The values and the depth that each stands for.
    unclosed: list[tuple[str | None, int]] = []
    depths = [0]  # Of the deepest child so far, for the stream and for each unclosed collection.
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = (MAX_VALUES, 0)
            unclosed.append((event.anchor, values))
            depths.append(0)
            size, depth = 1, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = unclosed.pop()
            size, depth = 0, depths.pop() + 1
            anchors[anchor] = (values - values_before, depth)
        elif isinstance(event, yaml.ScalarEvent):
            size, depth = anchors[event.anchor] = (1 + len(event.value) // 64, 0)
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchors.get(event.anchor, (1, 0))
        else:
            continue
        values += size
        depths[-1] = max(depths[-1], depth)
        if values > MAX_VALUES:
            raise _fault(f"more than {MAX_VALUES:,} values once aliases are written out", event.start_mark)
        if len(unclosed) + depth > MAX_DEPTH:
            raise _fault(f"nested more than {MAX_DEPTH} deep", event.start_mark)


def _objects(document: object, number: int) -> Iterator[Manifest]:
    if isinstance(document, dict) and str(document.get("kind")).endswith("List") and "items" in document:
        document = document["items"]
    if isinstance(document, list):
        for item in document:
            yield from _objects(item, number)
    elif isinstance(document, dict):
        yield document
    elif document is not None:
        raise DocumentError(f"document {number} is not a Kubernetes object: expected a mapping")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar(_TAG + "str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)
# Quote text that only kubectl would take for a number or a boolean, such as 1e3, 0o17, 08 and y.
_Dumper.add_implicit_resolver(
    _TAG + "float", re.compile(r"[yYnN]$|[-+]?(0[oOxXbB][0-9a-fA-F_]+|[0-9_.]+([eE][-+]?[0-9]+)?)$"), None
)


def write(documents: list[Manifest]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
