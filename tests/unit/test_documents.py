"""Manifest files, as people save them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiflow.job import documents

TEXT = "---\nkind: A\nnote: |\n  naïve\n  lines\n---\n# nothing\n---\nkind: B\n"
OBJECTS = [{"kind": "A", "note": "naïve\nlines\n"}, {"kind": "B"}]
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
DEEP_ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends_make_no_difference(encoding, newline):
    assert documents.read(TEXT.replace("\n", newline).encode(encoding)) == OBJECTS


@pytest.mark.parametrize(
    "listing", [OBJECTS, {"kind": "List", "items": OBJECTS}, {"kind": "MPIJobList", "items": OBJECTS}]
)
def test_json_lists_are_opened(listing):
    assert documents.read(json.dumps(listing, indent="\t").encode()) == OBJECTS


def test_values_are_read_as_kubectl_reads_them():
    text = b"base: &base {mode: 0755}\n<<: *base\nday: 2021-07-16\ntime: 12:30\n8080: =\nok: yes"
    assert documents.read(text) == [
        {"base": {"mode": 493}, "mode": 493, "day": "2021-07-16", "time": "12:30", "8080": "=", "ok": True}
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"a: 1\n b: 2", "line 2, column 3: mapping values", id="bad indentation"),
        pytest.param(b"a: caf\xe9\n", "save it as UTF-8", id="Latin-1"),
        pytest.param(b"a: 1\n---\nwords", "document 2 is not a Kubernetes object", id="plain text"),
        pytest.param(b"a: !!python/name:os.getcwd", "could not determine a constructor", id="a Python tag"),
        pytest.param(b"a: {{ name }}", "expected a scalar", id="an unfilled template"),
        pytest.param(b"a: " + b"9" * 5000, "not a usable int", id="a huge number"),
        pytest.param(BOMB.encode(), "once aliases are written out", id="an alias bomb"),
        pytest.param(b"a: &a [*a]", "once aliases are written out", id="a cycle"),
        pytest.param(b"[" * 500 + b"]" * 500, "nested more than 100 deep", id="deep nesting"),
        pytest.param(DEEP_ALIASES.encode(), "nested more than 100 deep", id="deep nesting by aliases"),
        pytest.param(b" " * (documents.MAX_BYTES + 1), "larger than 16 MiB", id="too large"),
    ],
)
def test_a_bad_file_gets_one_clear_line(content, message):
    with pytest.raises(documents.DocumentError, match=message) as error:
        documents.read(content)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("text", ["1e3", "0o17", "08", "y", "on", "null"])
def test_text_that_kubectl_would_misread_is_quoted(text):
    assert documents.write([{"value": text}]) == f"value: '{text}'\n"


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(st.text(), st.none() | st.booleans() | st.integers() | st.text() | st.lists(st.text()))
)
def test_what_is_written_reads_back(manifest):
    assert documents.read(documents.write([manifest]).encode()) == [manifest]
