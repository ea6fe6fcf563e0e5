"""Records the histories that tests/unit/test_replay.py replays. Run it with `make histories`.

Record when a release adds to a workflow, never to mend a replay: that failure means that an upgrade
would cost running jobs their workflows. Files that exist are left as they are.
"""

import asyncio
import json
import tempfile
from importlib import metadata
from pathlib import Path

from temporalio.client import Client, WorkflowHistory

from mpiflow.job import names
from mpiflow.kube.resources import MPIJOBS, MPISWEEPS
from mpiflow.local import LightCluster
from mpiflow.local.operator import Operator
from tests.api import stories
from tests.api.conftest import new_space
from tests.api.tuning import report, states, until_sweep
from tests.builders import mpijob, mpisweep, template

_OF_THIS_MACHINE = ("identity", "workerVersion", "stackTrace", "normalName")


async def finished_sweep(space, name, workflow):
    """One trial is suspended and resumed before it succeeds, and the other fails."""
    trial = {"template": mpijob(workers=None, run_policy={"backoffLimit": 0})}
    await space.create(mpisweep(name, trial=trial, maxTrials=2, tensorboard={}))
    await until_sweep(space, lambda status: states(status) == ["Running"], name)
    await workflow(f"{name}-0").signal("suspend")
    await until_sweep(space, lambda status: states(status) == ["Pending"], name)
    await workflow(f"{name}-0").signal("resume")
    await report(space, f"{name}-0", "loss=1")
    await report(space, f"{name}-1", "", code=3)


async def stopped_sweep(space, name, workflow):
    """Its trial's name is taken, then its template is corrected, and then it is told to stop."""
    mistyped = mpijob(worker={"template": template(imagePullPolicy="Sometimes")})
    await space.create(mpijob(f"{name}-0", run_policy={"suspend": True}))
    await space.create(mpisweep(name, trial={"template": mistyped}))
    await until_sweep(space, lambda status: "exists already" in status.get("message", ""), name)
    await space.delete(MPIJOBS, f"{name}-0")
    await until_sweep(space, lambda status: "Sometimes" in status.get("message", ""), name)
    await space.patch(MPISWEEPS, name, {"spec": {"trial": {"template": mpijob()}}})
    await until_sweep(space, lambda status: states(status) == ["Running"], name)
    await workflow(name, names.SWEEP_ID_PREFIX).signal("suspend")  # A sweep has no such signal.
    await workflow(name, names.SWEEP_ID_PREFIX).signal("stop")


JOB_STORIES = (
    stories.failure,
    stories.drained_worker,
    stories.evicted_mpich_launcher,
    stories.suspension,
    stories.slow_start,
)
SWEEP_STORIES = (finished_sweep, stopped_sweep)


async def record(cluster):
    temporal = await Client.connect(cluster.temporal_address)
    async with new_space(cluster) as space, stories.Ledger(space) as ledger:

        def workflow(name, prefix=""):
            return temporal.get_workflow_handle(names.workflow_id(space.namespace, name, prefix=prefix))

        for story in (*JOB_STORIES, *SWEEP_STORIES):
            name = story.__name__.replace("_", "-")
            path = Path(__file__).with_name(f"{metadata.version('mpiflow')}-{name}.json")
            if path.exists():
                continue
            if story in JOB_STORIES:
                await story(stories.Play(ledger, name, ttlSecondsAfterFinished=1))
                await save(workflow(name), path)
            else:
                await story(space, name, workflow)
                await save(workflow(name, names.SWEEP_ID_PREFIX), path)


async def save(workflow, path):
    until_the_end = workflow.fetch_history_events(wait_new_event=True)
    history = WorkflowHistory(workflow.id, [event async for event in until_the_end])
    events = json.loads(history.to_json(), object_hook=without_this_machine)["events"]
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in events)
    path.write_text(f'{{"events":[\n{lines}\n]}}\n')
    print(f"{path.name}: {len(events)} events")


def without_this_machine(fields):
    if fields.get("kind") == "TASK_QUEUE_KIND_STICKY":
        fields["name"] = "sticky"
    return {name: value for name, value in fields.items() if name not in _OF_THIS_MACHINE}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, LightCluster(Path(folder)) as light:
        light.install_crds()
        with Operator(light.env, log=light.state_dir / "operator.log"):
            asyncio.run(record(light))
