"""Checks of what we ship that need its tools, but no cluster."""

import shutil

import pytest

from mpiflow.local import LocalClusterError, debian, tools


@pytest.fixture(scope="session", autouse=True)
def deploy_tools(cannot_run):
    try:
        tools.tool("helm")
        tools.tool("docker-compose")
    except LocalClusterError as error:
        cannot_run(str(error))


@pytest.fixture(scope="session")
def promtool(cannot_run):
    """conda-forge's Prometheus lacks it."""
    try:
        return shutil.which("promtool") or debian.unpacked("prometheus") / "usr/bin/promtool"
    except (LocalClusterError, FileNotFoundError) as error:
        cannot_run(f"promtool is not on the PATH, and apt could not fetch it: {error}")
