"""The Python clients."""

import asyncio
import threading

import pytest
import yaml

import mpiflow
from mpiflow.kube.resources import MPIJOBS
from tests.builders import mpijob


async def test_the_blocking_client_has_every_verb(space, light_cluster, tmp_path):
    (tmp_path / "pi.yaml").write_text(yaml.safe_dump(mpijob()))

    def script():
        with mpiflow.Client(space.namespace, kubeconfig=light_cluster.kubeconfig) as client:
            with pytest.raises(mpiflow.InvalidJobError, match="read a file with"):
                client.submit("pi.yaml")
            job = client.submit(mpiflow.load(tmp_path / "pi.yaml"))
            assert (job.state, job.finished) == (None, False)
            assert any(each.state is mpiflow.State.RUNNING for each in client.watch(job))
            with pytest.raises(TimeoutError, match="the job is Running"):
                client.wait(job, timeout=2)
            assert client.scale(job, 1).resolved.worker_count == 1
            with pytest.raises(mpiflow.RefusedError, match="is suspended"):
                client.restart(client.suspend(job))
            client.wait("pi", state="Suspended")
            client.cancel(client.resume("pi"), by="the night shift")
            ended = client.wait(job)
            assert (ended.succeeded, ended.message) == (False, "Cancelled by the night shift")
            assert client.describe(job).reason == "Cancelled"
            assert [each.uid for each in client.list()] == [job.uid]

            # A job that was read back runs afresh, and the old handle cannot touch it.
            again = client.submit(ended.manifest, replace=True)
            with pytest.raises(mpiflow.NotFoundError, match="was deleted"):
                client.delete(job)
            assert client.wait(again, state="Running").status.attempt == 1
            client.delete(again)
            with pytest.raises(mpiflow.NotFoundError):
                next(client.logs("pi"))
        with pytest.raises(mpiflow.ClientError, match="closed"):
            client.list()

    await asyncio.to_thread(script)
    assert "mpiflow" not in [thread.name for thread in threading.enumerate()]


async def test_the_blocking_client_works_inside_a_running_loop(space, light_cluster):
    assert mpiflow.Client(space.namespace, kubeconfig=light_cluster.kubeconfig).list() == []


async def test_orders_sent_side_by_side_all_arrive(space, light_cluster):
    async with mpiflow.AsyncClient(space.namespace, kubeconfig=light_cluster.kubeconfig) as client:
        job = await client.submit(mpijob())
        await asyncio.gather(client.scale(job, 5), client.restart(job))
        resolved = (await client.get(job)).resolved
    assert resolved.worker_count == 5
    assert "mpiflow.io/restart" in resolved.annotations


async def test_a_wait_outlasts_the_api_server_and_ends_with_a_deletion(bare_cluster, bare_space):
    async with mpiflow.AsyncClient(bare_space.namespace, kubeconfig=bare_cluster.kubeconfig) as client:
        seen = asyncio.Queue()
        waiting = asyncio.create_task(client.wait(await client.submit(mpijob()), on_change=seen.put_nowait))
        await seen.get()
        server = bare_cluster.servers["kube-apiserver"]
        server.kill()
        await asyncio.to_thread(server.start)
        await bare_space.edit(slotsPerWorker=8)
        assert (await seen.get()).resolved.spec.slots_per_worker == 8
        await bare_space.delete(MPIJOBS, "pi")
        with pytest.raises(mpiflow.NotFoundError, match="was deleted"):
            await waiting
