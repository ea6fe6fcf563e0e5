"""The private network that joins the nodes, and its only two doors.

Run as a program, this holds the network namespace open. Chosen ports of the gateway lead out to servers on
the machine's loopback. A Unix socket leads in: the API server sends HTTP CONNECT there to reach kubelets.
"""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import functools
import json
import os
import socket
import sys
from collections.abc import Mapping
from pathlib import Path

from mpiflow.local import loopback, process
from mpiflow.local.process import Server

GATEWAY = "10.96.0.1"  # Also the address of the `kubernetes` Service, so pods need no kube-proxy.
DNS = "10.96.0.10"
BRIDGE = "hub"

_CLONE_NEWNET = 0x40000000

_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def node_address(number: int) -> str:
    return f"10.96.0.{100 + number}"


def pod_cidr(number: int) -> str:
    return f"10.244.{number}.0/24"


class Network(Server):
    """`exits` maps a port of the gateway to a port on the machine's loopback."""

    def __init__(self, state_dir: Path, exits: Mapping[int, int]) -> None:
        self._state_dir = state_dir
        self._entrance = state_dir / "net.sock"
        program = f"import {__name__} as network; network.main()"
        super().__init__(
            "network",
            [sys.executable, "-P", "-c", program, self._entrance, json.dumps(exits)],
            log=state_dir / "logs" / "network.log",
            is_ready=self._entrance.exists,
        )

    def inside(self, *command: str | Path) -> list[str | Path]:
        return ["nsenter", f"--target={self.pid}", "--net", *command]

    def api_server_flag(self) -> str:
        """Return the flag that sends the API server's traffic for nodes and pods through the socket."""
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": str(self._entrance)}}}
        config = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        }
        path = self._state_dir / "egress.json"
        path.write_text(json.dumps(config))
        return f"--egress-selector-config-file={path}"


def main() -> None:
    entrance, exits = sys.argv[1], json.loads(sys.argv[2])
    # A network namespace belongs to a thread. This one is started first, so it stays outside.
    outside = concurrent.futures.ThreadPoolExecutor(1)
    outside.submit(os.getpid).result()
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "Could not make a network namespace")
    links = f"""\
        link set lo up
        link add {BRIDGE} address 02:00:0a:60:00:01 type bridge
        address add {GATEWAY}/24 dev {BRIDGE}
        address add {DNS}/24 dev {BRIDGE}
        link set {BRIDGE} up"""
    process.run("ip", "-batch", "-", stdin=links)
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    asyncio.run(_serve(entrance, exits, outside))


async def _serve(entrance: str, exits: Mapping[str, int], outside: concurrent.futures.Executor) -> None:
    for port, loopback_port in exits.items():
        await asyncio.start_server(functools.partial(_lead_out, outside, loopback_port), GATEWAY, int(port))
    server = await asyncio.start_unix_server(_lead_in, entrance)
    await server.serve_forever()


async def _lead_out(
    outside: concurrent.futures.Executor,
    port: int,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        connection = await asyncio.wrap_future(
            outside.submit(socket.create_connection, (loopback.HOST, port))
        )
        await _join((reader, writer), await asyncio.open_connection(sock=connection))


async def _lead_in(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
        request = await reader.readuntil(b"\r\n\r\n")
        host, _, port = request.split()[1].decode().rpartition(":")
        target = await asyncio.open_connection(host, int(port))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await _join((reader, writer), target)


async def _join(one: _Stream, other: _Stream) -> None:
    await asyncio.gather(_copy(one[0], other[1]), _copy(other[0], one[1]), return_exceptions=True)


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink):
        while chunk := await source.read(1 << 16):
            sink.write(chunk)
            await sink.drain()
