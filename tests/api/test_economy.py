"""What a job costs in rounds. Bounds grow with the time taken, so that a slow machine keeps them."""

import asyncio
import json
import time

from mpiflow.job import names
from mpiflow.kube.resources import CONFIG_MAPS, EVENTS, PODS
from mpiflow.local import simulator
from tests.api.harness import eventually
from tests.builders import mpijob, template

BY_HAND = {"template": template({simulator.MANUAL: ""})}


async def rounds_of(temporal, space, name="pi"):
    """The steps of each workflow task."""
    history = await temporal.get_workflow_handle(f"{space.namespace}/{name}").fetch_history()
    rounds = []
    for event in history.events:
        marker = event.marker_recorded_event_attributes
        if event.HasField("workflow_task_started_event_attributes"):
            rounds.append([])
        elif marker.marker_name == "core_local_activity":
            rounds[-1].append(json.loads(marker.details["data"].payloads[0].data)["activity_type"])
    return rounds


async def start_one_by_one(space, indexes, pause):
    for index in indexes:
        await space.start(names.worker("pi", index))
        await asyncio.sleep(pause)


async def test_progress_that_keeps_coming_is_reported_once_a_round(space, temporal):
    await space.create(mpijob(workers=400, worker=BY_HAND))
    await space.until_exists(PODS, "pi-worker-399")
    await start_one_by_one(space, range(400), 0.005)
    await space.until_state("Running")
    rounds = await rounds_of(temporal, space)
    # A round may also have a milestone to report.
    assert max(steps.count(step) for steps in rounds for step in ("ReportStarting", "EnsureConfigMap")) <= 2


async def test_a_pod_that_is_known_to_be_stuck_does_not_make_all_progress_urgent(space, temporal):
    await space.create(mpijob(workers=45, worker=BY_HAND, launcherCreationPolicy="WaitForWorkersReady"))
    await space.place("pi-worker-0")
    stuck = (await space.get(PODS, "pi-worker-0"))["metadata"]
    await space.kube.request(
        "POST",
        EVENTS.path(space.namespace),
        {
            "metadata": {"name": "no-volume"},
            "involvedObject": {
                "kind": "Pod",
                **{field: stuck[field] for field in ("namespace", "name", "uid")},
            },
            "type": "Warning",
            "reason": "FailedMount",
        },
    )
    await space.until_waiting("FailedMount")

    before, began = len(await rounds_of(temporal, space)), time.monotonic()
    await start_one_by_one(space, range(1, 45), 0.15)
    rounds = len(await rounds_of(temporal, space)) - before
    # Progress is due after 2 s and then at most every 4 s, and a look at the stuck pod every 8 s.
    assert rounds <= 2 + (time.monotonic() - began) * (1 / 4 + 1 / 8)


async def test_workers_that_join_a_running_launcher_are_listed_in_batches(space, temporal):
    await space.create(mpijob(workers=200, worker=BY_HAND, launcherCreationPolicy="AtStartup"))
    await space.until(lambda status: any("launchTime" in attempt for attempt in status.get("attempts", ())))
    began = time.monotonic()
    await start_one_by_one(space, range(200), 0)

    async def all_are_listed():
        return (await space.get(CONFIG_MAPS, "pi-config"))["data"]["discover_hosts.sh"].count("echo") == 200

    await eventually(all_are_listed)
    writes = sum(steps.count("EnsureConfigMap") for steps in await rounds_of(temporal, space))
    assert writes <= 3 + (time.monotonic() - began)  # One a second, at this size.
