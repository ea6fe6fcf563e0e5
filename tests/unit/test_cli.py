"""What the command does without a cluster."""

import inspect
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import mpiflow
from mpiflow.cli import common, printing
from mpiflow.cli.main import main

DOCS = Path(__file__).parents[2] / "docs"


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from mpiflow.cli.main import main; main(['--help'], standalone_mode=False); "
        "print(*sys.modules, file=sys.stderr)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert "click" in loaded.split()
    assert not {"asyncio", "aiohttp", "kubernetes", "pydantic", "rich", "temporalio", "yaml"} & set(
        loaded.split()
    )


def test_both_clients_have_the_same_verbs_and_the_docs_give_each():
    verbs = {name for name, _ in inspect.getmembers(mpiflow.Client, inspect.isfunction) if name[0] != "_"}
    theirs = {
        name for name, _ in inspect.getmembers(mpiflow.AsyncClient, inspect.isfunction) if name[0] != "_"
    }
    assert (verbs - theirs, theirs - verbs) == ({"close"}, {"namespace_for"})
    page = (DOCS / "python.md").read_text()
    assert [name for name in (*verbs, *mpiflow.__all__) if f"`{name}" not in page] == []
    assert all(getattr(mpiflow, name).__name__ == name for name in mpiflow.__all__)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_scripts(shell):
    assert f"_MPIFLOW_COMPLETE={shell}_complete" in CliRunner().invoke(main, ["completion", shell]).stdout


def test_with_no_cluster_the_error_is_one_line(tmp_path):
    result = CliRunner().invoke(main, ["list", "--kubeconfig", str(tmp_path / "absent")])
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, "no Kubernetes cluster is configured" in line) == (2, True)


@settings(derandomize=True)
@given(st.integers(0, 10**9))
def test_a_printed_duration_reads_back_rounded_down(seconds):
    assert seconds * 0.95 <= common.duration(printing.duration(timedelta(seconds=seconds))) <= seconds


@pytest.mark.parametrize("text", ["", "soon", "-1", "5 m", "1s1h", "nan"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        common.duration(text)


@settings(derandomize=True)
@given(st.text())
def test_a_message_cannot_move_the_cursor(message):
    assert not set(printing.plain(message)) & set("\x1b\x9b\r\n\b")
