"""An upgrade from 0.1.0, with jobs and sweeps in every state and orders sent while no operator runs."""

import asyncio
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from temporalio.client import Client, WorkflowExecutionStatus

from mpiflow.job import crd
from mpiflow.job.model import format_time
from mpiflow.kube.errors import ignoring
from mpiflow.kube.resources import MPIJOBS, MPISWEEPS, PODS
from mpiflow.local import LightCluster, process, simulator
from mpiflow.local.operator import Operator
from tests.api import roles, runs
from tests.api.command import Command
from tests.api.conftest import new_space
from tests.api.harness import condition, eventually, outcomes
from tests.api.runs import workflow_of
from tests.api.tuning import report, states, until_sweep
from tests.builders import mpijob, mpisweep, template

RELEASE = "e5754e6"
HOUR = 3600
COUNTERS = ("state", "attempt", "attempts", "failures", "disruptions", "startTime", "nextAttemptTime")
JOBS = {
    "invalid": ("Invalid", {"worker": {"template": template(ports=[{"containerPort": 99999}])}}),
    "suspended": ("Suspended", {"run_policy": {"suspend": True}}),
    "starting": ("Starting", {"worker": {"template": template({simulator.MANUAL: ""})}}),
    "running": ("Running", {"run_policy": {"activeDeadlineSeconds": HOUR}}),
    "backing-off": ("Restarting", {"workers": 0, "exit_code": 3, "run_policy": {"backoffLimit": 20}}),
    "deadline": ("Running", {"run_policy": {"activeDeadlineSeconds": HOUR}}),
    "ttl": ("Succeeded", {"exit_code": 0, "run_policy": {"ttlSecondsAfterFinished": HOUR}}),
    "failed": ("Failed", {"exit_code": 3, "run_policy": {"backoffLimit": 0}}),
    "to-resume": ("Suspended", {"run_policy": {"suspend": True}}),
    **dict.fromkeys(("to-scale", "to-suspend", "to-restart", "to-cancel"), ("Running", {})),
}
ONE_TRY = {"template": mpijob(workers=None, run_policy={"backoffLimit": 0})}
SWEEPS = {
    "s-invalid": ("Invalid", {"searchSpace": {"x": {"type": "float", "min": 0, "max": 1}}}),
    "s-running": ("Running", {"maxTrials": 2}),
    "s-stopping": (
        "Stopping",
        {"trial": {"template": mpijob(run_policy={"managedBy": "example.invalid/x"})}},
    ),
    "s-succeeded": ("Succeeded", {"maxTrials": 1}),
    "s-failed": ("Failed", {"maxTrials": 1, "trial": ONE_TRY}),
    "s-stopped": ("Stopped", {"stopped": True}),
    "s-to-stop": ("Running", {}),
}


@pytest.fixture
def release(tmp_path, cannot_run):
    """The release's files."""
    folder, archive = tmp_path / "release", tmp_path / "release.tar"
    command = ["git", "-c", "safe.directory=*", "archive", f"--output={archive}", RELEASE]
    try:
        subprocess.run(command, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        cannot_run(f"this checkout lacks commit {RELEASE}; fetch the whole history")
    folder.mkdir()
    process.run("tar", "-xf", archive, cwd=folder)
    return folder


@pytest.fixture
def cluster(release, tmp_path, control_plane_tools):
    with LightCluster(tmp_path / "cluster") as made:
        made.kubectl.install_crds(
            *yaml.safe_load_all((release / "deploy/helm/mpiflow/crds/crds.yaml").read_text())
        )
        yield made


def from_now(seconds):
    return format_time(datetime.now(UTC) + timedelta(seconds=seconds))


async def pod_uids(space):
    pods = await space.kube.items(PODS, space.namespace)
    return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in pods}


async def counters(space, name):
    status = await space.status(name)
    return {field: status.get(field) for field in COUNTERS}


async def sweep_status(space, name):
    return (await space.get(MPISWEEPS, name))["status"]


async def lengthen_back_off(space, name):
    async def is_done():
        job = await space.get(MPIJOBS, name)
        if condition(job.get("status", {}), "Waiting").get("reason") == "BackOff":
            unchanged = {"resourceVersion": job["metadata"]["resourceVersion"]}
            with ignoring(409):
                later = {"metadata": unchanged, "status": {"nextAttemptTime": from_now(HOUR)}}
                await space.patch(MPIJOBS, name, later, "status")
                return True
        return False

    await eventually(is_done)


async def reach_every_state(space, temporal):
    jobs = (mpijob(name, **{"workers": 1, **spec}) for name, (_, spec) in JOBS.items())
    sweeps = (mpisweep(name, **spec) for name, (_, spec) in SWEEPS.items())
    await asyncio.gather(*map(space.create, (*jobs, *sweeps)))

    async def obey_signals_and_lose_a_launcher():
        await space.until_state("Running", "running")
        handle = workflow_of(temporal, space, "running")
        await handle.signal("restart")
        await space.until_state("Running", "running", attempt=2)
        await handle.signal("scale", 2)
        await handle.signal("mark-")  # The old release deals with signals in order, and records no position.
        await space.until_event("SignalIgnored", "running")
        await space.edit("running", mpiReplicaSpecs={"Worker": {"replicas": 3}})
        await space.until(lambda status: status["readyWorkers"] == "3/3", "running")
        await space.evict("running-launcher-2")
        await space.until_state("Running", "running", attempt=3)

    async def stop_a_sweep_whose_trial_goes_on():
        await until_sweep(space, lambda status: states(status) == ["Pending"], "s-stopping")
        await workflow_of(temporal, space, "s-stopping", sweep=True).signal("stop")

    await asyncio.gather(
        obey_signals_and_lose_a_launcher(),
        stop_a_sweep_whose_trial_goes_on(),
        lengthen_back_off(space, "backing-off"),
        report(space, "s-succeeded-0", "loss=1"),
        report(space, "s-failed-0", "", code=3),
        report(space, "s-running-0", "loss=2"),
    )
    for name, (state, _) in JOBS.items():
        await space.until_state(state, name)
    for name, (state, _) in SWEEPS.items():
        await until_sweep(space, lambda status, state=state: status.get("state") == state, name)
    await until_sweep(space, lambda status: states(status) == ["Succeeded", "Running"], "s-running")
    await until_sweep(space, lambda status: states(status) == ["Running"], "s-to-stop")
    await space.until_exists(PODS, "starting-worker-0")


async def test_an_upgrade_loses_no_pod_counter_deadline_or_order(release, cluster):
    temporal = await Client.connect(cluster.temporal_address)
    async with new_space(cluster) as space:
        old_operator = Operator(cluster.env | {"PYTHONPATH": str(release)}, log=cluster.state_dir / "old.log")
        with await asyncio.to_thread(old_operator.__enter__):
            await reach_every_state(space, temporal)
            await asyncio.to_thread(old_operator.stop)

        def job(name):
            return workflow_of(temporal, space, name)

        # These fall due soon, with no change to the object that would wake a workflow then.
        await space.patch(MPIJOBS, "deadline", {"status": {"startTime": from_now(15 - HOUR)}}, "status")
        await space.patch(MPIJOBS, "ttl", {"status": {"completionTime": from_now(15 - HOUR)}}, "status")
        untouched = ("invalid", "suspended", "starting", "running", "backing-off", "failed", "to-scale")
        before = {name: await counters(space, name) for name in untouched}
        sweeps_before = {name: await sweep_status(space, name) for name in SWEEPS if name != "s-to-stop"}
        pods_before = await pod_uids(space)
        old_runs = [run async for run in temporal.list_workflows("ExecutionStatus = 'Running'")]
        old_runs = [run for run in old_runs if f"{space.namespace}/" in run.id]
        assert (
            "mpiflow.io/last-signal" not in (await space.get(MPIJOBS, "running"))["metadata"]["annotations"]
        )
        assert before["backing-off"]["failures"] >= 3 and before["running"]["disruptions"] == 1

        for workers in (4, 2):
            await job("to-scale").signal("scale", workers)
        for verb in ("resume", "suspend", "restart"):
            await job(f"to-{verb}").signal(verb)
        await job("to-cancel").cancel()
        await workflow_of(temporal, space, "s-to-stop", sweep=True).signal("stop")
        await space.create(mpijob("newcomer", exit_code=0))
        cluster.kubectl(
            "apply", "--server-side", "--force-conflicts", "-f-", stdin=yaml.safe_dump_all(crd.definitions())
        )

        operator = Operator(roles.grant(cluster), log=cluster.state_dir / "new.log")
        with await asyncio.to_thread(operator.__enter__):
            # Each old run is replaced, even that of a job which nothing wakes, and stays readable.
            for run in old_runs:
                old = temporal.get_workflow_handle(run.id, run_id=run.run_id)

                async def has_closed(old=old):
                    return (await old.describe()).close_time

                await eventually(has_closed, f"{run.id} is handed over")
            for name in ("running", "suspended", "backing-off"):
                (run,) = (run for run in old_runs if run.id == job(name).id)
                old = temporal.get_workflow_handle(run.id, run_id=run.run_id)
                assert (await old.describe()).status is WorkflowExecutionStatus.TERMINATED
                assert (await old.fetch_history()).events

                async def answers(name=name):
                    return (await job(name).query("status")).get("state") == JOBS[name][0]

                await eventually(answers)

            await space.until(lambda status: status["readyWorkers"] == "2/2", "to-scale")
            await space.until_state("Running", "to-resume")
            await space.until_state("Suspended", "to-suspend")
            restarted = await space.until_state("Running", "to-restart", attempt=2)
            assert outcomes(restarted)[0] == ("Stopped", "Restarted")
            await until_sweep(space, lambda status: status["state"] == "Stopped", "s-to-stop")
            for name, reason in (("to-cancel", "Cancelled"), ("deadline", "DeadlineExceeded")):
                assert condition(await space.until_state("Failed", name), "Failed")["reason"] == reason
            await space.until_gone(PODS, "ttl-launcher")
            await space.until_state("Succeeded", "newcomer")

            await runs.until_applied(space, job("running"), "running")
            assert await runs.replicas(space, "running") == 3

            async def counters_are_kept():  # A fresh run has to offer an invalid pod once more.
                return {name: await counters(space, name) for name in untouched} == before

            await eventually(counters_are_kept)
            assert {name: await sweep_status(space, name) for name in sweeps_before} == sweeps_before
            kept = tuple(f"{name}-" for name in (*untouched, "s-running", "s-succeeded"))
            pods = {name: uid for name, uid in pods_before.items() if name.startswith(kept)}
            assert {"running-launcher-3", "to-scale-worker-0", "s-running-1-launcher"} <= pods.keys()
            assert pods.items() <= (await pod_uids(space)).items()

            truly_failed = {"failed", "s-failed-0", "to-cancel", "deadline", "s-to-stop-0"}
            listed = {name: state for name, (state, _) in JOBS.items()} | dict.fromkeys(
                truly_failed, "Failed"
            )
            listed |= dict.fromkeys(("newcomer", "s-succeeded-0", "s-running-0"), "Succeeded")
            listed |= {"to-resume": "Running", "to-suspend": "Suspended", "s-running-1": "Running"}
            await runs.until_history(Command(cluster.env, space.namespace), set(listed.items()))
            assert await runs.failed_workflows(temporal, space) <= truly_failed | {"sweep:s-failed"}
            jobs_failed, workflows_failed = await runs.failures_counted(operator)
            # Three were cancelled or ran out of time. The SDK counts a last task again if it is repeated.
            assert jobs_failed == 3 and workflows_failed <= 2 * 3

            # What was waiting goes on from where it stood.
            await space.patch(MPIJOBS, "backing-off", {"status": {"nextAttemptTime": from_now(0)}}, "status")
            await space.start("starting-worker-0")
            await report(space, "s-running-1", "loss=1")
            await space.until(lambda s: s["failures"] > before["backing-off"]["failures"], "backing-off")
            await space.until_state("Running", "starting", attempt=1)
            ended = await until_sweep(space, lambda status: status["state"] == "Succeeded", "s-running")
            assert [trial["value"] for trial in ended["trials"]] == [2, 1]
