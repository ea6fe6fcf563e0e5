"""Records the histories that tests/unit/test_replay.py replays. Run it with `make histories`.

Record when a release adds to the workflow, never to mend a replay: that failure means that an upgrade
would cost running jobs their workflows. Files of earlier versions are left as they are.
"""

import asyncio
import json
import tempfile
from importlib import metadata
from pathlib import Path

from temporalio.client import Client

from mpiflow.local import LightCluster
from mpiflow.local.operator import Operator
from tests.api import stories
from tests.api.conftest import new_space

STORIES = (stories.failure, stories.drained_worker, stories.evicted_mpich_launcher, stories.suspension)
_OF_THIS_MACHINE = ("identity", "workerVersion", "stackTrace", "normalName")


async def record(cluster):
    temporal = await Client.connect(cluster.temporal_address)
    async with new_space(cluster) as space, stories.Ledger(space) as ledger:
        for story in STORIES:
            name = story.__name__.replace("_", "-")
            await story(stories.Play(ledger, name, ttlSecondsAfterFinished=1))
            handle = temporal.get_workflow_handle(f"{space.namespace}/{name}")
            events = [event async for event in handle.fetch_history_events(wait_new_event=True)]
            yield name, len(events), (await handle.fetch_history()).to_json()


def without_this_machine(fields):
    if fields.get("kind") == "TASK_QUEUE_KIND_STICKY":
        fields["name"] = "sticky"
    return {name: value for name, value in fields.items() if name not in _OF_THIS_MACHINE}


async def save(cluster):
    async for name, length, text in record(cluster):
        events = json.loads(text, object_hook=without_this_machine)["events"]
        lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in events)
        path = Path(__file__).with_name(f"{metadata.version('mpiflow')}-{name}.json")
        path.write_text(f'{{"events":[\n{lines}\n]}}\n')
        print(f"{path.name}: {length} events")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, LightCluster(Path(folder)) as light:
        light.install_crds()
        with Operator(light.env, log=light.state_dir / "operator.log"):
            asyncio.run(save(light))
