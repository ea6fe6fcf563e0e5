"""Ports and probes on 127.0.0.1."""

import http.client
import random
import socket
import ssl
import urllib.request

HOST = "127.0.0.1"

# Below the range used for outgoing connections, so that a stopped server finds its port still free.
_PORTS = range(15000, 30000)
_reservations: list[socket.socket] = []


def free_port() -> int:
    """Return a TCP port that nothing listens on and that no other local cluster will be given."""
    while True:
        port = random.SystemRandom().choice(_PORTS)
        # Holding the UDP port of the same number tells other processes that this one is spoken for.
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((HOST, port))
            socket.create_server((HOST, port)).close()
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port


def get(url: str, tls: ssl.SSLContext | None = None) -> bytes | None:
    """Return the body of a successful reply, or None. Proxy settings are ignored."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    try:
        with opener.open(url, timeout=5) as reply:
            return bytes(reply.read())
    except (OSError, http.client.HTTPException):
        return None


def answers(url: str, tls: ssl.SSLContext | None = None) -> bool:
    return get(url, tls) is not None
