"""An MPISweep, from its creation to its deletion."""

import asyncio

import pytest
from temporalio.client import Client, WorkflowFailureError
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from mpiflow.job import crd
from mpiflow.kube.errors import ApiError
from mpiflow.kube.resources import CLAIMS, MPIJOBS, MPISWEEPS, PODS, Resource
from tests.api.harness import condition, eventually
from tests.api.tuning import on_each_new_job, parameters, report, states, until_sweep
from tests.builders import mpijob, mpisweep, template
from workflows.sweep import MPISweepWorkflow

DEPLOYMENTS = Resource.of("apps/v1", "Deployment")


def loss(job):
    return (float(parameters(job)["x"]) - 2) ** 2


async def ended(space, name="tune"):
    return await until_sweep(space, lambda status: condition(status, "Finished"), name)


async def test_a_sweep_runs_its_trials_within_its_limit_and_names_the_best(space, temporal):
    async def play(job):
        jobs = await space.kube.items(MPIJOBS, space.namespace)
        assert sum("completionTime" not in each.get("status", {}) for each in jobs) <= 2
        await report(space, job["metadata"]["name"], f"loss={loss(job)}")

    trial = {"image": "example.invalid/secret-image", "command": "secret-command"}
    async with on_each_new_job(space, play) as jobs:
        sweep = await space.create(mpisweep(trial=trial, parallelTrials=2))
        status = await ended(space)

    assert (status["state"], status["progress"]) == ("Succeeded", "4/4")
    assert (status["best"]["parameters"], status["best"]["value"]) == ({"x": 2}, 0)
    assert {t["parameters"]["x"]: t["value"] for t in status["trials"]} == {0: 4, 1: 1, 2: 0, 3: 1}
    assert {job["metadata"]["ownerReferences"][0]["uid"] for job in jobs} == {sweep["metadata"]["uid"]}

    run = temporal.get_workflow_handle(f"sweep:{space.namespace}/tune")
    assert await run.result() == "Succeeded"
    assert (await run.query("status"))["trials"] == {"Succeeded": 4}
    history = await run.fetch_history()
    assert not any(b"secret-" in event.SerializeToString() for event in history.events)
    await Replayer(workflows=[MPISweepWorkflow], data_converter=pydantic_data_converter).replay_workflow(
        history
    )


async def test_too_many_failures_end_a_sweep_and_its_running_trials(space, temporal):
    template = mpijob(workers=None, run_policy={"backoffLimit": 0})
    await space.create(mpisweep(trial={"template": template}, parallelTrials=3, maxFailedTrials=1))
    await until_sweep(space, lambda status: states(status) == ["Running"] * 3)
    await report(space, "tune-0", "", code=3)
    await until_sweep(space, lambda status: states(status) == ["Failed"] + ["Running"] * 3)
    await report(space, "tune-1", "accuracy=0.5")

    status = await ended(space)
    assert (status["state"], states(status)) == ("Failed", ["Failed", "Failed", "Cancelled", "Cancelled"])
    assert "exited with code 3" in status["trials"][0]["message"]
    assert (
        "maxFailedTrials 1; tune-1: no value for loss: the termination message has no loss="
        in status["message"]
    )
    with pytest.raises(WorkflowFailureError):
        await temporal.get_workflow_handle(f"sweep:{space.namespace}/tune").result()


async def test_a_deleted_trial_is_not_repeated_and_a_signal_stops_the_sweep(space, temporal):
    await space.create(mpisweep())
    await until_sweep(space, lambda status: states(status) == ["Running"])
    run = temporal.get_workflow_handle(f"sweep:{space.namespace}/tune")
    await run.signal("stop", "now")
    await space.delete(MPIJOBS, "tune-0")
    await until_sweep(space, lambda status: states(status) == ["Cancelled", "Running"])
    assert await space.names(MPIJOBS) == ["tune-1"]
    assert (await run.query("status"))["ignoredSignal"] == "stop takes no argument"

    await run.signal("stop")
    assert await run.result() == "Stopped"
    assert (await space.get(MPISWEEPS, "tune"))["spec"]["stopped"]


async def test_a_trial_that_cannot_be_cancelled_does_not_shield_the_others(space):
    foreign = mpijob(run_policy={"managedBy": "example.invalid/test"})
    await space.create(mpisweep(trial={"template": foreign}))
    await until_sweep(space, lambda status: states(status) == ["Pending"])
    launched = {"number": 1, "startTime": "2026-01-01T00:00:00Z", "launchTime": "2026-01-01T00:00:00Z"}
    await space.patch(MPIJOBS, "tune-0", {"status": {"attempt": 1, "attempts": [launched]}}, "status")
    ours = {"template": mpijob(run_policy={"managedBy": None})}
    await space.patch(MPISWEEPS, "tune", {"spec": {"trial": ours, "parallelTrials": 2}})
    await until_sweep(space, lambda status: states(status) == ["Pending", "Running"])

    await space.patch(MPISWEEPS, "tune", {"spec": {"stopped": True}})
    await until_sweep(space, lambda status: states(status) == ["Pending", "Cancelled"])
    await until_sweep(space, lambda status: "cannot cancel tune-0" in status["message"])
    await space.delete(MPIJOBS, "tune-0")
    assert (await ended(space))["state"] == "Stopped"


async def test_an_outdated_crd_is_named_and_the_sweep_is_not_quoted(bare_cluster, bare_space, start_operator):
    _, outdated = crd.definitions()
    (version,) = outdated["spec"]["versions"]
    del version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["progress"]
    await asyncio.to_thread(bare_cluster.kubectl.install_crds, outdated)
    try:
        operator = await start_operator()
        sweep = mpisweep()
        sweep["metadata"]["annotations"] = {"note": "secret-note"}
        await bare_space.create(sweep)
        await eventually(lambda: "MPISweep CRD would drop mpiflow's fields; run" in operator.log.read_text())
    finally:
        await asyncio.to_thread(bare_cluster.kubectl.install_crds, *crd.definitions())
    await until_sweep(bare_space, lambda status: states(status) == ["Running"])

    temporal = await Client.connect(bare_cluster.temporal_address)
    history = await temporal.get_workflow_handle(f"sweep:{bare_space.namespace}/tune").fetch_history()
    assert not any(b"secret-" in event.SerializeToString() for event in history.events)
    assert "secret-" not in operator.log.read_text()


async def test_a_job_that_has_a_trials_name_is_left_alone(space):
    await space.create(mpijob("tune-0", run_policy={"suspend": True}))
    await space.create(mpisweep())
    status = await until_sweep(
        space, lambda status: "MPIJob tune-0 exists already" in status.get("message", "")
    )
    assert states(status) == ["Proposed"]

    await space.patch(MPISWEEPS, "tune", {"spec": {"stopped": True}})
    assert states(await ended(space)) == ["Cancelled"]
    assert "annotations" not in (await space.get(MPIJOBS, "tune-0"))["metadata"]


async def test_a_mistake_is_refused_by_name_and_nothing_is_made(space):
    for mistake, name in [
        ({"maxTrails": 3}, "maxTrails"),
        ({"searchSpace": {"lr": {"type": "flaot", "min": 0, "max": 1}}}, r"searchSpace.lr.type"),
        ({"searchSpace": {"lr": {"type": "float", "min": 2, "max": 1}}}, r"searchSpace\[lr\].*min is more"),
    ]:
        manifest = mpisweep(**mistake)
        manifest["metadata"]["namespace"] = space.namespace
        with pytest.raises(ApiError, match=name):
            await space.kube.create(manifest, fieldValidation="Strict")

    # The API server cannot see into a template, so the operator answers for it.
    await space.create(mpisweep(trial={"template": mpijob(slotPerWorker=2)}, tensorboard={}))
    status = await until_sweep(space, lambda status: status["state"] == "Invalid")
    assert status["message"] == "spec.trial.template.spec.slotPerWorker: unknown field"
    assert [await space.names(kind) for kind in (MPIJOBS, CLAIMS, DEPLOYMENTS)] == [[], [], []]

    with pytest.raises(ApiError, match="searchSpace cannot be changed"):
        await space.patch(MPISWEEPS, "tune", {"spec": {"searchSpace": {"x": {"max": 9}}}})
    await space.patch(MPISWEEPS, "tune", {"spec": {"trial": {"template": {"spec": {"slotPerWorker": None}}}}})
    await until_sweep(space, lambda status: states(status) == ["Running"])


async def test_killing_the_operator_or_emptying_temporal_loses_and_repeats_no_trial(
    bare_cluster, bare_space, start_operator
):
    space = bare_space
    flags = ("--delete-job-after-ttl", "--tensorboard-image", "example.invalid/board")
    operator = await start_operator(*flags)

    async def play(job):
        await report(space, job["metadata"]["name"], f"loss={loss(job)}")

    sweep = mpisweep(
        trial={"template": mpijob(workers=None, run_policy={"ttlSecondsAfterFinished": 0})},
        searchSpace={"x": {"type": "float", "min": -10, "max": 10}},
        algorithm="tpe",
        maxTrials=14,
        parallelTrials=3,
        tensorboard={},
    )
    async with on_each_new_job(space, play) as jobs:
        await space.create(sweep)
        await eventually(lambda: len(jobs) >= 4)
        await asyncio.to_thread(operator.kill)
        await start_operator(*flags)
        await eventually(lambda: len(jobs) >= 9)
        await asyncio.to_thread(bare_cluster.wipe_temporal)
        status = await ended(space)

    assert (status["state"], states(status)) == ("Succeeded", ["Succeeded"] * 14)
    assert len(jobs) == len({parameters(job)["x"] for job in jobs}) == 14
    ran = {job["metadata"]["name"]: (float(parameters(job)["x"]), loss(job)) for job in jobs}
    assert {t["name"]: (t["parameters"]["x"], t["value"]) for t in status["trials"]} == ran
    board = await space.get(DEPLOYMENTS, "tune-tensorboard")
    assert board["spec"]["template"]["spec"]["containers"][0]["image"] == "example.invalid/board"


async def test_history_stays_bounded_at_a_thousand_trials(space, temporal):
    """Another controller is named for the jobs, and the test stands in for it, so that no pod is made."""
    begun = asyncio.Event()

    async def play(job):
        await begun.wait()
        done = {
            "conditions": [{"type": "Succeeded", "status": "True"}],
            "trial": {"metrics": {"loss": loss(job)}},
        }
        await space.patch(MPIJOBS, job["metadata"]["name"], {"status": done}, "status")

    template = mpijob(workers=None, run_policy={"managedBy": "example.invalid/test"})
    search = {"x": {"type": "int", "min": 0, "max": 999}}
    latest = temporal.get_workflow_handle(f"sweep:{space.namespace}/tune")
    async with on_each_new_job(space, play) as jobs:
        await space.create(mpisweep(trial={"template": template}, searchSpace=search, parallelTrials=50))
        await until_sweep(space, lambda status: states(status) == ["Pending"] * 50)
        # Trials that end at once share their rounds. This stands for the history that slower ones leave.
        while (await latest.describe()).history_length <= 2_000:
            await asyncio.gather(*(latest.signal("noise") for _ in range(50)))
        begun.set()
        assert await latest.result() == "Succeeded"
    assert sorted(int(parameters(job)["x"]) for job in jobs) == list(range(1000))
    assert (await ended(space))["best"]["parameters"] == {"x": 2}

    runs, run_id = [], (await latest.describe()).run_id
    while run_id:
        runs.append(
            events := (await temporal.get_workflow_handle(latest.id, run_id=run_id).fetch_history()).events
        )
        run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert len(runs) > 1
    assert max(map(len, runs)) < 3_000
    assert max(event.ByteSize() for events in runs for event in events) < 2_000


async def test_stopping_keeps_results_and_checkpoints_and_deleting_removes_them(space):
    await space.create(mpisweep(tensorboard={"storageSize": "3Gi"}))
    await report(space, "tune-0", "loss=0.25")
    await until_sweep(space, lambda status: states(status) == ["Succeeded", "Running"])
    logs = {"claimName": "tune-tensorboard"}
    for spec in (
        (await space.get(PODS, "tune-1-worker-0"))["spec"],
        (await space.get(DEPLOYMENTS, "tune-tensorboard"))["spec"]["template"]["spec"],
    ):
        assert logs in [volume.get("persistentVolumeClaim") for volume in spec["volumes"]]

    await space.patch(MPISWEEPS, "tune", {"spec": {"stopped": True}})
    status = await ended(space)
    assert (status["state"], states(status), status["best"]["value"]) == (
        "Stopped",
        ["Succeeded", "Cancelled"],
        0.25,
    )
    await space.until_gone(PODS, "tune-1-worker-0")
    assert await space.names(CLAIMS) == ["tune-0", "tune-1", "tune-tensorboard"]

    await space.delete(MPISWEEPS, "tune")

    async def nothing_is_left():
        return not any([await space.names(kind) for kind in (MPIJOBS, CLAIMS, DEPLOYMENTS, PODS)])

    await eventually(nothing_is_left)


async def test_the_operator_runs_jobs_without_the_crd_or_optuna(
    bare_cluster, bare_space, start_operator, tmp_path, monkeypatch
):
    (tmp_path / "optuna.py").write_text("raise ModuleNotFoundError('No module named optuna')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    await asyncio.to_thread(bare_cluster.kubectl, "delete", "crd", MPISWEEPS.key)
    try:
        await start_operator()
        await bare_space.create(mpijob(exit_code=0))
        await bare_space.until_state("Succeeded")
    finally:
        await asyncio.to_thread(bare_cluster.install_crds)
    await bare_space.create(mpisweep(algorithm="random", maxTrials=2))
    await until_sweep(bare_space, lambda status: "install it as mpiflow[sweeps]" in status.get("message", ""))


async def test_a_trial_that_cannot_start_takes_the_corrected_template(space):
    def trial(workers, **container):
        return {"template": mpijob(workers=workers, worker={"template": template(**container)})}

    await space.create(mpisweep(trial=trial(2, imagePullPolicy="Sometimes"), maxTrials=1))
    stuck = await until_sweep(space, lambda status: "Sometimes" in status.get("message", ""))
    await space.kube.patch(MPISWEEPS.path(space.namespace, "tune"), {"spec": {"trial": trial(1)}})
    await until_sweep(space, lambda status: states(status) == ["Running"])
    await report(space, "tune-0", "loss=1")
    status = await ended(space)
    assert (states(status), status["best"]["parameters"]) == (["Succeeded"], stuck["trials"][0]["parameters"])


async def test_a_harder_goal_lets_a_sweep_go_on_and_its_metric_is_fixed(space):
    await space.create(mpisweep(objective={"metric": "loss", "direction": "minimize", "goal": 1}))
    await report(space, "tune-0", "loss=1")
    assert states(await ended(space)) == ["Succeeded"]
    with pytest.raises(ApiError, match=r"objective\.metric cannot be changed"):
        await space.patch(MPISWEEPS, "tune", {"spec": {"objective": {"metric": "f1"}}})
    await space.patch(MPISWEEPS, "tune", {"spec": {"objective": {"goal": 0.5}}})
    await until_sweep(space, lambda status: states(status) == ["Succeeded", "Running"])
