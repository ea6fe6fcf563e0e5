"""An operator that cannot watch says so."""

import aiohttp

from mpiflow.kube.resources import MPIJOBS, PODS, SECRETS
from tests.api.command import Command
from tests.api.harness import eventually
from tests.api.proxy import Proxy, Trouble
from tests.api.test_doctor import findings
from tests.api.test_metrics import scrape
from tests.builders import mpijob


async def test_in_readyz_in_doctor_and_in_a_metric(bare_cluster, bare_space, start_operator):
    trouble, cli = Trouble(), Command(bare_cluster.env, bare_space.namespace)
    faults = {MPIJOBS: "<html>\n", PODS: 403, SECRETS: 500}
    trouble.broken_watches = {kind.path(bare_space.namespace): fault for kind, fault in faults.items()}

    async def probe(path):
        async with aiohttp.request("GET", f"{operator.health_url}/{path}") as response:
            return f"{response.status} {await response.text()}"

    async def until_readyz(start):
        async def check():
            return (await probe("readyz")).startswith(start)

        await eventually(check, f"/readyz says {start}")

    async def until_doctor(text):
        async def check():
            return text in (await findings(cli, "--gang-scheduling=volcano", code=1))["Operator"]

        await eventually(check, f"doctor says {text}")

    async def failing_watches():
        return {
            key[1] for key, up in (await scrape(operator)).items() if key[0] == "mpiflow_watch_up" and not up
        }

    async with Proxy(bare_cluster, trouble) as proxy:
        operator = await start_operator("--master", proxy.url)
        problem = "cannot watch mpijobs.kubeflow.org, pods, secrets: what answers at"
        await until_readyz(f"503 Running; {problem}")
        await until_doctor(f"is leading, but {problem}")
        assert await failing_watches() == {kind.key for kind in faults}
        assert await probe("healthz") == "200 Running\n"  # A restart would not help.

        await bare_space.create(mpijob(exit_code=0))
        trouble.broken_watches.clear()
        await until_readyz("200 Running\n")
        await until_doctor("ok: ")
        assert not await failing_watches()
        await bare_space.until_state("Succeeded")
