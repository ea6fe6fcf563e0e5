"""Jobs come out right while two replicas are killed at every kind of write and all else goes wrong too.

MPIFLOW_FAULT_JOBS sets the least number of jobs, and MPIFLOW_FAULT_SEED the seed.
"""

import asyncio
import contextlib
import itertools
import os
import random
from pathlib import Path

import pytest
import yaml
from temporalio.client import Client
from temporalio.service import RPCError

from mpiflow.job import names
from mpiflow.kube.resources import CONFIG_MAPS, EVENTS, LEASES, MPIJOBS, PODS, SECRETS, SERVICES
from mpiflow.local.operator import Operator
from tests.api import roles
from tests.api.harness import eventually
from tests.api.proxy import REQUEST_FAULTS, WATCH_FAULTS, Proxy, Trouble
from tests.api.stories import STORIES, Ledger, Play

JOBS = int(os.environ.get("MPIFLOW_FAULT_JOBS", 40))
SEED = int(os.environ.get("MPIFLOW_FAULT_SEED", 1))
JOBS_AT_ONCE = 20 + min(JOBS, 1000) // 40
JOBS_PER_ROUND = 1000  # Each round has every kill and every outage once.

WRITES = [
    *(
        f"{method} {kind.plural}"
        for method in ("POST", "DELETE")
        for kind in (SERVICES, CONFIG_MAPS, SECRETS)
    ),
    *(f"PATCH pods {field}" for field in ("finalizers", "annotations", "activeDeadlineSeconds")),
    "POST pods worker",
    "POST pods launcher",
    "DELETE pods",
    "DELETE pods collection",
    "PUT services",
    "PATCH configmaps",
    "PATCH mpijobs status",
    f"POST {EVENTS.plural}",
    f"PUT {LEASES.plural}",
]
TRAPS = set(itertools.product(("before", "after"), WRITES))


class Storm:
    def __init__(self, cluster, space, temporal):
        self.trouble = Trouble(SEED)
        self.plays, self.mishaps = [], []
        self._cluster, self._space, self._temporal = cluster, space, temporal
        self._flags = ("--namespace", space.namespace)
        self._env = roles.grant(cluster, *self._flags)
        self._spare_kubeconfig = Path(roles.grant(cluster, *self._flags)["KUBECONFIG"])
        self._rounds_left = -(-JOBS // JOBS_PER_ROUND)
        self._no_outage = asyncio.Lock()  # An operator that starts during one says so and stops.

    async def supervise_replica(self, log):
        async with Proxy(self._cluster, self.trouble) as proxy:
            operator = Operator(self._env, *self._flags, "--master", proxy.url, log=log)
            try:
                while True:
                    async with self._no_outage:
                        await asyncio.to_thread(operator.start)
                    proxy.stormy = True
                    while not proxy.trapped.is_set():
                        assert operator.running, operator.failure("ended by itself")
                        await asyncio.sleep(0.1)
                    await asyncio.sleep(2)  # Other jobs run into other traps, and one kill serves for all.
                    proxy.stormy = False
                    proxy.trapped.clear()
                    operator.kill()
                    self.trouble.injected["kill"] += 1
                    print("killed a replica; traps to go:", sorted(self.trouble.traps))
            finally:
                operator.kill()

    async def submit_jobs(self, ledger, stories):
        while len(self.plays) < JOBS or self._rounds_left:
            assert len(self.plays) < 2 * JOBS + 400, f"no write has sprung {self.trouble.traps}"
            number, story = len(self.plays), next(stories)
            clean_up = {"cleanPodPolicy": "All"} | ({"ttlSecondsAfterFinished": 0} if number % 3 else {})
            self.plays.append(
                play := Play(ledger, f"{story.__name__.replace('_', '-')}-{number}", **clean_up)
            )
            try:
                await story(play)
            except AssertionError as error:  # A long run should tell all that it finds.
                self.mishaps.append(str(error))
                print(error)

    async def rage(self):
        outages = [self._restart_api_server, self._restart_temporal, self._wipe_temporal]
        outages += [self._terminate_workflows, self._rotate_token]
        for first_job in range(0, JOBS, JOBS_PER_ROUND):
            await self._until(lambda first=first_job: len(self.plays) > first + JOBS_AT_ONCE)
            self.trouble.traps |= TRAPS
            random.Random(SEED + first_job).shuffle(outages)
            for outage in outages:
                await asyncio.sleep(3)
                async with self._no_outage:
                    await outage()
                self.trouble.injected[outage.__name__.strip("_")] += 1
            await self._until(lambda: not self.trouble.traps)
            self._rounds_left -= 1

    async def _until(self, test):
        await eventually(test, lambda: f"{len(self.plays)} jobs in, with {self.trouble.traps} to go", 900)

    async def _restart(self, name):
        self._cluster.servers[name].kill()
        await asyncio.to_thread(self._cluster.servers[name].start)

    async def _restart_api_server(self):
        await self._restart("kube-apiserver")

    async def _restart_temporal(self):
        await self._restart("temporal")

    async def _wipe_temporal(self):
        await asyncio.to_thread(self._cluster.wipe_temporal)

    async def _terminate_workflows(self):
        for play in self.plays[-JOBS_AT_ONCE::3]:
            with contextlib.suppress(RPCError):  # It has ended.
                await self._temporal.get_workflow_handle(f"{self._space.namespace}/{play.name}").terminate()

    async def _rotate_token(self):
        in_use, spare = Path(self._env["KUBECONFIG"]), self._spare_kubeconfig
        self.trouble.revoked_tokens = {swap_kubeconfigs(in_use, spare)}


def swap_kubeconfigs(in_use, spare):
    """Return the token that was in use."""
    old = in_use.read_text()
    spare.replace(in_use)
    spare.write_text(old)
    return yaml.safe_load(old)["users"][0]["user"]["token"]


@pytest.mark.timeout(900 + 5 * JOBS)
async def test_no_job_is_lost_stuck_run_twice_or_wrongly_judged(bare_cluster, bare_space, tmp_path):
    temporal = await Client.connect(bare_cluster.temporal_address)
    storm = Storm(bare_cluster, bare_space, temporal)
    shuffle = random.Random(SEED).sample
    stories = itertools.chain.from_iterable(shuffle(STORIES, len(STORIES)) for _ in itertools.count())

    async with Ledger(bare_space) as ledger, asyncio.TaskGroup() as background:
        replicas = [background.create_task(storm.supervise_replica(tmp_path / f"{n}.log")) for n in "ab"]
        async with asyncio.TaskGroup() as work:
            work.create_task(storm.rage())
            for _ in range(JOBS_AT_ONCE):
                work.create_task(storm.submit_jobs(ledger, stories))
        print(f"\n{len(storm.plays)} jobs, seed {SEED}:", dict(sorted(storm.trouble.injected.items())))
        assert not storm.mishaps
        await check_nothing_is_left(bare_space, temporal, ledger)
        for replica in replicas:
            replica.cancel()

    assert storm.trouble.injected.keys() >= {*REQUEST_FAULTS, *WATCH_FAULTS, "401"}
    assert not ledger.overlaps


async def check_nothing_is_left(space, temporal, ledger):
    running = f"ExecutionStatus = 'Running' AND WorkflowId STARTS_WITH '{space.namespace}/'"
    unfinished = []

    async def every_workflow_has_ended():
        unfinished[:] = [run.id async for run in temporal.list_workflows(running)]
        return not unfinished

    await eventually(every_workflow_has_ended, lambda: f"{unfinished} ended")
    events = await space.kube.items(EVENTS, space.namespace, fieldSelector="involvedObject.kind=MPIJob")
    announced = {
        (event["involvedObject"]["uid"], event["message"].partition(" ended")[0]) for event in events
    }
    kept = set()
    for job in await space.kube.items(MPIJOBS, space.namespace):
        name, uid, attempts = job["metadata"]["name"], job["metadata"]["uid"], job["status"]["attempts"]
        assert len(ledger.runs[uid]) == len(attempts), name
        for attempt in attempts:
            if attempt["outcome"] in ("Failed", "Disrupted"):
                assert (uid, f"Attempt {attempt['number']}") in announced, name
        if "ttlSecondsAfterFinished" not in job["spec"]["runPolicy"]:
            kept.add(uid)

    leaks = []

    async def only_logs_and_support_objects_remain():
        leaks[:] = [
            (kind.kind, metadata["name"])
            for kind in (PODS, SERVICES, CONFIG_MAPS, SECRETS)
            for each in await space.kube.items(kind, space.namespace, labelSelector=names.OPERATOR_LABEL)
            if (metadata := each["metadata"])["labels"][names.JOB_UID_LABEL] not in kept
            or metadata["labels"].get(names.ROLE_LABEL) == names.WORKER
            or metadata.get("finalizers")
            or each.get("status", {}).get("phase") in ("Pending", "Running")
        ]
        return not leaks

    await eventually(only_logs_and_support_objects_remain, lambda: f"{leaks} went")
