from unittest import mock

import pytest
from temporalio.client import Client

from mpiflow.client import temporal


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
async def test_the_line_ending_of_a_keys_file_is_not_sent(monkeypatch, ending):
    monkeypatch.setenv("TEMPORAL_API_KEY", f"key{ending}")
    with mock.patch.object(Client, "connect") as connect:
        async with temporal.connect():
            assert connect.call_args.kwargs["api_key"] == "key"
