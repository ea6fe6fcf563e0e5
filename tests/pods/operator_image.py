"""Follows the Dockerfile without an engine. conda-forge's packages stand in for the base images."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import yaml

from deploy.generate import CHART, DEPLOY
from mpiflow.local import process, tools
from mpiflow.local.images import oci, rootfs

REPOSITORY = DEPLOY.parent
_VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
_VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]


def _instructions():
    """The last use of each instruction, and so the RUN that installs mpiflow."""
    text = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", "")
    return dict(re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE)), re.search(r"FROM python:([\d.]+)", text)[
        1
    ]


def _copy_context(context):
    context.mkdir()
    for name in re.findall(r"^!(.*)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy)(REPOSITORY / name, context / name)


def build_operator(folder):
    instructions, python = _instructions()
    root, context = folder / "root", folder / "context"
    prefix = rootfs.assemble(root, "python", [f"python={python}", "libgcc", "libstdcxx"])
    (root / "etc/passwd").write_text("root:*:0:0::/root:/bin/sh\n")  # As there, our user has no name.
    _copy_context(context)

    # The command runs here as written, on the image's /opt. Its venv then moves to the image's Python.
    (root / "opt").mkdir()
    path = os.pathsep.join([str(prefix / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    script = f'mount --bind "$0" /opt && {instructions["RUN"]}'
    environment = ("env", f"PATH={path}", f"UV_PYTHON={prefix}/bin/python")
    process.run(*environment, "unshare", "--mount", "sh", "-c", script, root / "opt", cwd=context)
    settings = root / "opt/mpiflow/pyvenv.cfg"
    settings.write_text(settings.read_text().replace(str(prefix), "/usr"))
    (root / "opt/mpiflow/bin/python").unlink()
    (root / "opt/mpiflow/bin/python").symlink_to("/usr/bin/python")

    config = {
        "Env": [instructions["ENV"]],
        "User": instructions["USER"],
        "Entrypoint": json.loads(instructions["ENTRYPOINT"]),
    }
    oci.write_image(
        root, folder / "image.tar", [f"{_VALUES['image']['repository']}:{_VERSION}"], config=config
    )
    return folder / "image.tar"


def build_temporal(folder):
    name = _VALUES["temporal"]["embedded"]["image"]
    rootfs.assemble(folder / "root", "shell", [])
    shutil.copy(tools.tool("temporal"), folder / "root/usr/bin")
    config = {"Entrypoint": ["temporal"]}
    oci.write_image(folder / "root", folder / "image.tar", [f"docker.io/{name}"], config=config)
    return folder / "image.tar"
