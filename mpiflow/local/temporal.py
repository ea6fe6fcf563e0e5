"""The Temporal development server and its UI."""

import shutil
from pathlib import Path

from mpiflow.local import loopback, tools
from mpiflow.local.process import Server


class TemporalServer(Server):
    """Keeps its database under `state_dir`, so that workflows survive a stop and a start."""

    def __init__(self, state_dir: Path) -> None:
        self.port, ui_port = loopback.free_port(), loopback.free_port()
        self.address = f"{loopback.HOST}:{self.port}"
        self.ui_url = f"http://{loopback.HOST}:{ui_port}"
        self._data_dir = state_dir / "temporal"
        self._data_dir.mkdir(parents=True, exist_ok=True)
        super().__init__(
            "temporal",
            [
                tools.tool("temporal"),
                "server",
                "start-dev",
                f"--ip={loopback.HOST}",
                f"--port={self.port}",
                f"--ui-port={ui_port}",
                f"--db-filename={self._data_dir / 'temporal.db'}",
                "--sqlite-pragma=journal_mode=WAL",
                "--sqlite-pragma=synchronous=OFF",
                "--dynamic-config-value=frontend.enableServerVersionCheck=false",
            ],
            log=state_dir / "logs" / "temporal.log",
            is_ready=lambda: loopback.answers(f"{self.ui_url}/api/v1/namespaces/default"),
        )

    def wipe(self) -> None:
        """Come back at the same address with an empty database."""
        self.kill()
        shutil.rmtree(self._data_dir)
        self._data_dir.mkdir()
        self.start()
