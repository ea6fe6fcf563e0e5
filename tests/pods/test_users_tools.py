"""The command and the pipeline example, with real kubelets and a real mpirun."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.api.command import PROGRAM
from tests.pods.harness import PI, pi_job

EXAMPLE = Path(__file__).parents[2] / "examples" / "pipeline" / "run.py"


def run(cluster, *command, stdin=None):
    done = subprocess.run(command, env=os.environ | cluster.env, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_pipeline_example_finds_the_line(full_cluster, submit):
    output = run(full_cluster, sys.executable, EXAMPLE)
    slope, intercept, error = map(float, re.findall(r"\d+\.\d+", output))
    assert (round(slope), round(intercept)) == (3, 7)
    assert error < 2


def test_submit_follows_the_log_across_attempts(full_cluster, submit):
    script = f'seq 2000; if [ "$MPIFLOW_ATTEMPT" = 1 ]; then echo out of luck; exit 1; fi; exec {PI}'
    manifest = pi_job(launcher=script, runPolicy={"cleanPodPolicy": "Running"})
    manifest["metadata"]["name"] = "followed"
    output = run(full_cluster, PROGRAM, "submit", "--follow", "-f", "-", stdin=yaml.safe_dump(manifest))
    numbers = "".join(f"{number}\n" for number in range(1, 2001))
    assert output.startswith(f"{numbers}out of luck\n{numbers}")
    assert output.count("pi is approximately 3.14159265") == 1
    assert run(full_cluster, PROGRAM, "logs", "followed", "--attempt=1", "--tail=1") == "out of luck\n"
