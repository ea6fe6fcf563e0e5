"""Trials, and the `trial` and `sweep` commands."""

import asyncio
import json
import os
import pty
import sys
from pathlib import Path

import pytest
import yaml

import mpiflow
from mpiflow.job.tuning import metrics
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import CLAIMS, CONFIG_MAPS, MPIJOBS, MPISWEEPS, PODS
from tests.api.harness import outcomes
from tests.api.kubelet import node_with_logs
from tests.api.tuning import on_each_new_job, parameters, report, states, until_sweep
from tests.builders import mpijob, mpisweep

TRIAL = {"name": "tune", "image": "example.invalid/mpi", "command": "train"}


@pytest.fixture
def cli(light_cluster, space, tmp_path):
    async def run(*arguments, file=None, stderr=asyncio.subprocess.PIPE):
        if file:  # As an editor on Windows saves it.
            (tmp_path / "file.yaml").write_text(yaml.safe_dump(file), "utf-8-sig", newline="\r\n")
            arguments += ("-f", str(tmp_path / "file.yaml"))
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("mpiflow"), "-n", space.namespace, *arguments),
            env=os.environ | light_cluster.env | {"TERM": "xterm"},
            stdout=asyncio.subprocess.PIPE,
            stderr=stderr,
        )
        out, err = await process.communicate()
        return process.returncode, out.decode(), (err or b"").decode()

    return run


@pytest.fixture
async def client(light_cluster, space):
    async with mpiflow.AsyncClient(space.namespace, kubeconfig=light_cluster.kubeconfig) as connected:
        yield connected


async def test_trial_run_prints_the_metrics(space, cli):
    odd = 'it\'s "$(date)"\n'
    async with on_each_new_job(
        space, lambda job: report(space, job["metadata"]["name"], "loss=0.25")
    ) as jobs:
        code, out, _ = await cli(
            "trial", "run", "--param", "lr=0.1", "-p", f"note={odd}", "-o", "json", file=TRIAL
        )
    result, (job,) = json.loads(out), jobs
    assert (code, result["state"], result["metrics"]) == (0, "Succeeded", {"loss": 0.25})
    assert result["parameters"] == {"lr": 0.1, "note": odd}

    name = f"tune-{result['id']}"
    scripts, claim = await space.get(CONFIG_MAPS, name), await space.get(CLAIMS, name)
    assert {"run.sh", "cleanup.sh"} < scripts["data"].keys()
    assert {each["metadata"]["ownerReferences"][0]["uid"] for each in (scripts, claim)} == {
        job["metadata"]["uid"]
    }
    assert await space.names(
        PODS, labelSelector=f"mpiflow.io/experiment=tune,mpiflow.io/trial={result['id']}"
    )
    assert (await cli("trial", "show", name))[:2] == (0, "loss=0.25\n")
    assert "Metrics:   loss=0.25\n" in (await cli("describe", name))[1]


async def test_a_trial_says_why_it_has_no_metrics(space, cli, client):
    never_again = mpijob("failing", workers=None, exit_code=3, run_policy={"backoffLimit": 0})
    cut_off = mpijob(exit_code=0, workers=None)
    cut_off["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["nodeName"] = "no-kubelet"
    silent = await client.submit_trial({"name": "silent", "template": cut_off, "metrics": ["loss"]})
    code, out, err = await cli("trial", "run", file=never_again)
    assert (code, out) == (1, "")
    assert "exited with code 3" in err

    assert "its log cannot be read" in await space.until_waiting("LogUnavailable", silent.name)


async def test_only_named_metrics_leave_the_log_and_no_stale_one_does(light_cluster, space, cli, temporal):
    async with node_with_logs(light_cluster, space) as logs:
        file = mpijob("tune", workers=None)
        file["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["nodeName"] = logs.node

        async def run(case, message, *flags):
            logs.write(f"tune-{case}-launcher", "door_pin=1234 loss=0.5", "loss=tensor(0.25) f1=1")
            (_, out, _), _ = await asyncio.gather(
                cli("trial", "run", "--id", case, "-o", "json", *flags, file=file),
                report(space, f"tune-{case}", message),
            )
            history = await temporal.get_workflow_handle(f"{space.namespace}/tune-{case}").fetch_history()
            assert not any(b"door_pin" in event.SerializeToString() for event in history.events)
            return json.loads(out)["metrics"], json.loads(out)["message"]

        assert await run("named", "state=done", "-m", "loss", "-m", "f1") == ({"loss": 0.25, "f1": 1}, "")
        assert await run("unnamed", "") == ({}, metrics.NONE_NAMED)
        assert await run("stale", "loss=None", "-m", "loss") == ({}, "the last value of loss is not a number")


async def test_metrics_outlast_the_pods_and_a_repeated_request_joins_its_trial(space, client):
    file = mpijob("tune", run_policy={"ttlSecondsAfterFinished": 0})
    first = await client.submit_trial(file, {"lr": 0.1}, id="a")
    await report(space, "tune-a", "loss=1")
    await space.until_pods()
    await space.until_gone(CONFIG_MAPS, "tune-a")
    again = await client.run_trial(file, {"lr": 0.1}, id="a")
    assert (again.uid, again.metrics) == (first.uid, {"loss": 1})
    with pytest.raises(mpiflow.AlreadyExistsError, match="other parameters"):
        await client.submit_trial(file, {"lr": 0.2}, id="a")
    file["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] = 3
    with pytest.raises(mpiflow.AlreadyExistsError, match="another spec"):
        await client.submit_trial(file, {"lr": 0.1}, id="a")


async def test_only_an_adaptive_trial_is_resized_and_either_is_requeued(space, client):
    await client.submit_trial(TRIAL | {"workers": 2}, id="fixed")
    await client.submit_trial(TRIAL | {"workers": 2, "adaptive": True}, id="adaptive")
    for name in ("tune-fixed", "tune-adaptive"):
        await space.until_state("Running", name)
    with pytest.raises(ApiError, match="keeps its size unless it is adaptive"):
        await space.patch(MPIJOBS, "tune-fixed", {"spec": {"replicas": 3}}, "scale")
    await space.evict("tune-fixed-launcher")
    status = await space.until_state("Running", "tune-fixed", attempt=2)
    assert (status["readyWorkers"], status.get("failures")) == ("2/2", None)

    for attempt, size in ((2, 3), (3, 1)):
        await client.scale("tune-adaptive", size)
        status = await space.until_state("Running", "tune-adaptive", attempt=attempt)
        assert status["readyWorkers"] == f"{size}/{size}"
    assert outcomes(status) == [("Stopped", "Resized")] * 2 + [(None, None)]


async def test_the_commands_refuse_a_mistake_by_name_and_create_nothing(space, cli):
    misspelt = mpijob()
    misspelt["spec"]["mpiReplicaSpecs"]["Worker"]["template"]["spec"]["tolerationz"] = []
    for command, file, name in [
        (("trial", "run"), TRIAL | {"gpus": 1}, "gpus: unknown field"),
        (("trial", "run"), misspelt, "spec.tolerationz"),
        (("sweep", "submit"), mpisweep(searchSpace={"lr": {"type": "choice"}}), "spec.searchSpace.lr"),
    ]:
        code, _, err = await cli(*command, file=file)
        assert code == 2
        assert name in err
    assert [await space.names(kind) for kind in (MPIJOBS, MPISWEEPS, PODS)] == [[], [], []]


async def test_sweep_submit_draws_a_live_table_on_a_terminal(space, cli):
    async def play(job):
        await report(space, job["metadata"]["name"], f"loss={int(parameters(job)['x']) + 0.5}")

    screen, terminal = pty.openpty()
    drawn = bytearray()
    asyncio.get_running_loop().add_reader(screen, lambda: drawn.extend(os.read(screen, 65536)))
    async with on_each_new_job(space, play):
        code, out, _ = await cli(
            "sweep", "submit", "--watch", file=mpisweep(parallelTrials=2), stderr=terminal
        )
    asyncio.get_running_loop().remove_reader(screen)
    os.close(terminal)
    os.close(screen)

    assert drawn.count(b"TRIAL ") > 2
    assert b"Proposed" in drawn
    rows = [line.split() for line in out.splitlines()]
    assert (code, rows[1]) == (0, ["TRIAL", "STATE", "x", "loss", "NOTE"])
    assert ["Succeeded", "0", "0.5", "best"] in [row[1:] for row in rows]
    assert (await cli("sweep", "list"))[1].splitlines()[1].split()[:4] == ["tune", "Succeeded", "4/4", "0.5"]


async def test_sweep_stop_and_delete(space, cli):
    await space.create(mpisweep())
    await until_sweep(space, lambda status: states(status) == ["Running"])
    assert (await cli("sweep", "stop", "tune"))[0] == 0
    code, out, err = await cli("sweep", "show", "tune", "--watch", "-o", "json")
    assert (code, json.loads(out)["status"]["state"]) == (1, "Stopped")
    assert "tune-0: Cancelled" in err
    assert (await cli("sweep", "delete", "tune"))[0] == 0
    assert await space.names(MPISWEEPS) == []


async def test_an_ended_sweep_goes_on_after_an_edit_and_wait_gives_the_new_verdict(space, cli, client):
    async def edit(**spec):
        await space.patch(MPISWEEPS, "tune", {"spec": spec})

    await space.create(mpisweep(maxTrials=1, maxFailedTrials=0))
    await report(space, "tune-0", "loss=nan")
    assert (await client.wait_sweep("tune")).state == "Failed"

    await edit(maxTrials=3, maxFailedTrials=1)
    waiting = asyncio.create_task(client.wait_sweep("tune"))
    going = await until_sweep(space, lambda status: states(status) == ["Failed", "Running"])
    assert not going.keys() & {"conditions", "completionTime"}
    await client.stop_sweep("tune")
    assert (await waiting).state == "Stopped"

    await edit(stopped=False)
    (code, out, _), _ = await asyncio.gather(
        cli("sweep", "wait", "tune", "-o", "json"), report(space, "tune-2", "loss=1")
    )
    status = json.loads(out)["status"]
    assert (code, states(status)) == (0, ["Failed", "Cancelled", "Succeeded"])

    await edit(parallelTrials=2)
    assert (await client.wait_sweep("tune")).manifest["status"] == status | {"observedGeneration": 5}
