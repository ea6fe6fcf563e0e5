"""Unlike the development server, a real one accepts new search attributes only after a while."""

from unittest import mock

import pytest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter

from mpiflow.client import temporal as place
from mpiflow.job.steps import JobRef, Lookup
from mpiflow.local.temporal import TemporalServer
from worker import temporal
from workflows import display

SUBJECTS = mock.Mock(workflow_type="Any", workflow_id="/".join, presentation=lambda job: {})


@pytest.fixture
async def client(tmp_path, control_plane_tools):
    with TemporalServer(tmp_path) as server:
        yield await Client.connect(server.address, data_converter=pydantic_data_converter)


async def test_jobs_get_attributes_once_they_work(client, monkeypatch):
    async def is_searchable(operator, name):
        await operator.start(SUBJECTS, Lookup(job=JobRef(namespace="team", name=name, uid=name)))
        run = await client.get_workflow_handle(f"team/{name}").describe()
        return run.typed_search_attributes.get(display.NAMESPACE) == "team"

    problem = mock.AsyncMock(side_effect=["unknown", "unknown", None])
    monkeypatch.setattr(place, "why_attributes_fail", problem)
    operator = temporal.Temporal(client, {"uid": "here"}, None)
    await operator.register()
    assert await is_searchable(operator, "first")

    monkeypatch.setattr(temporal, "_ATTRIBUTES_LAG_SECONDS", 0)
    problem.side_effect = ["unknown", "unknown", None]
    await operator.register()
    assert not await is_searchable(operator, "early")
    assert await is_searchable(operator, "late")
