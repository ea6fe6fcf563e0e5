"""The reference pages cover what the code has."""

import re
from pathlib import Path

import pytest

from mpiflow.job.spec import MPIJobSpec, RunPolicy
from mpiflow.local import demo
from worker import settings

DOCS = Path(__file__).parents[2] / "docs"


def test_every_field_of_the_spec_is_described():
    page = (DOCS / "mpijob.md").read_text()
    fields = [field.alias for model in (MPIJobSpec, RunPolicy) for field in model.model_fields.values()]
    assert [field for field in fields if f"`{field}" not in page] == []


def test_every_flag_of_the_operator_is_described(capsys):
    with pytest.raises(SystemExit):
        settings.parse(["--help"])
    flags = re.findall(r"^  (--[-a-z]+)", capsys.readouterr().out, re.MULTILINE)
    page = (DOCS / "operator.md").read_text()
    assert "--namespace" in flags
    assert [flag for flag in flags if f"`{flag}`" not in page] == []


def test_the_demo_runs_the_example():
    assert demo.EXAMPLE.read_text() == (DOCS.parent / "examples" / "pi.yaml").read_text()
