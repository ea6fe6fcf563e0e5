"""run.sh and cleanup.sh, run by this machine's sh as a pod would run them."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mpiflow.job.mpijob import MPIJob
from mpiflow.job.options import Options
from mpiflow.job.tuning import scripts, trials

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scripts read /proc")

PRINT_ENVIRONMENT = [sys.executable, "-Ic", "import json, os; print(json.dumps(dict(os.environ)))"]


def mount(folder, parameters=None, **file):
    manifest = trials.from_file(
        {"name": "tune", "image": "mpi", "command": "true", **file}, "a1", parameters or {}
    )
    manifest["metadata"]["uid"] = str(uuid.uuid4())
    job = MPIJob.read(manifest, Options())
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in scripts.files(job, job.spec.trial).items():
        (folder / name).write_bytes(text.encode())
        (folder / name).chmod(0o555)
    return folder


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
@example("""'; touch injected; ' "$(touch injected)" `touch injected` $HOME * \\ \n\nlast\n\n""")
@example("")
def test_a_parameter_reaches_the_rank_unchanged(tmp_path_factory, value):
    here = tmp_path_factory.mktemp("rank")
    folder = mount(here / "trial", {"odd-one.x": value}, codeDir=str(here))
    run = subprocess.run([folder / "run.sh", *PRINT_ENVIRONMENT], capture_output=True, check=True)
    variables = json.loads(run.stdout)
    assert variables["MPIFLOW_PARAM_ODD_ONE_X"] == value
    assert (variables["MPIFLOW_EXPERIMENT_ID"], variables["MPIFLOW_TRIAL_ID"]) == ("tune", "a1")
    assert (variables["PWD"], variables["MPIFLOW_CHECKPOINT_DIR"]) == (str(here), "/mpiflow/checkpoint")
    assert list(here.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("command", "output", "code"),
    [
        pytest.param('echo "$MPIFLOW_PARAM_LR"; exit 7', b"0.10\n", 7, id="text is the shell's"),
        pytest.param(["echo", "$HOME; it's"], b"$HOME; it's\n", 0, id="a list is not"),
    ],
)
def test_the_command(tmp_path, command, output, code):
    folder = mount(tmp_path / "trial", {"lr": "0.10"}, command=command)
    run = subprocess.run([folder / "run.sh"], capture_output=True)
    assert (run.stdout, run.returncode) == (output, code)


@contextlib.contextmanager
def rank(folder, *program):
    process = subprocess.Popen([folder / "run.sh", *program], stdout=subprocess.PIPE, start_new_session=True)
    try:
        assert process.stdout.readline() == b"ready\n"
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.mark.parametrize("nested", [False, True])
def test_the_hook_signals_once_waits_for_the_save_and_spares_other_jobs(tmp_path, nested):
    (tmp_path / "train.py").write_text(
        "import pathlib, signal, time\n"
        "signals = []\n"
        "signal.signal(signal.SIGTERM, lambda *_: signals.append(1))\n"
        "print('ready', flush=True)\n"
        "while not signals: time.sleep(0.01)\n"
        "pathlib.Path('saving').touch()\n"
        "while not pathlib.Path('go').exists(): time.sleep(0.01)\n"
        "pathlib.Path('saved').write_text(str(len(signals)))\n"
    )
    folder = mount(
        tmp_path / "trial", command=f"{sys.executable} train.py; touch evaluated", codeDir=str(tmp_path)
    )
    other = mount(tmp_path / "other", command="echo ready; sleep 60")

    def hook():
        return subprocess.Popen([folder / "cleanup.sh"], env={"PATH": os.environ["PATH"], "TMPDIR": tmp_path})

    with rank(folder, *[folder / "run.sh"] * nested) as stopped, rank(other) as bystander:
        first = hook()
        while not (tmp_path / "saving").exists():
            time.sleep(0.01)
        second = hook()
        with pytest.raises(subprocess.TimeoutExpired):
            second.wait(0.5)
        (tmp_path / "go").touch()
        assert (first.wait(), second.wait()) == (0, 0)

        assert (tmp_path / "saved").read_text() == "1"
        assert not (tmp_path / "evaluated").exists()
        # It has not exited: mpirun would take 0 for success, and kill the other ranks for any other code.
        assert stopped.poll() is None
        assert bystander.poll() is None


def test_a_pod_waits_for_the_others_even_once_its_own_ranks_have_stopped(tmp_path):
    folder = mount(tmp_path / "trial", command="echo ready; while :; do sleep 0.1; done")
    ssh = tmp_path / "ssh"
    ssh.write_text('#!/bin/sh\necho "$@" | grep -o "tune-a1-worker-. .*"\n')
    ssh.chmod(0o755)
    pod = {"MPIFLOW_JOB": "tune-a1", "MPIFLOW_WORKERS": "2", "TMPDIR": tmp_path}

    def hook(*arguments):
        environment = pod | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        output = subprocess.check_output([folder / "cleanup.sh", *arguments], env=environment, text=True)
        return sorted(output.splitlines())

    assert hook() == []  # As at the end of a trial.
    with rank(folder):
        assert hook("--here") == []
        assert hook() == [f"tune-a1-worker-{index} {folder}/cleanup.sh --here" for index in range(2)]


def test_the_hook_gives_ssh_the_jobs_options_as_words(tmp_path):
    folder = mount(tmp_path / "trial", command="echo ready; while :; do sleep 0.1; done")
    ssh = tmp_path / "ssh"
    ssh.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    ssh.chmod(0o755)
    pod = {"MPIFLOW_JOB": "tune-a1", "MPIFLOW_WORKERS": "1", "MPIFLOW_SSH_OPTIONS": "-p 2222 * $(id)"}
    pod |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": tmp_path}
    with rank(folder):
        words = subprocess.check_output([folder / "cleanup.sh"], env=pod, text=True).splitlines()
    assert words[:5] == ["-n", "-p", "2222", "*", "$(id)"]
