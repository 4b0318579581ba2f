"""Relays between sockets. Each ends at a loopback port of one of the sandbox's own programs."""

import contextlib
import socket
import threading
from collections.abc import Callable

FindPort = Callable[[str, int], int | None]


def forward(listener: socket.socket, port: int) -> None:
    """Lets clients outside the private network reach one of its servers."""
    serve(listener, lambda client: _relay(client, port))


def route_services(listener: socket.socket, find_port: FindPort) -> None:
    """Answers the API server's CONNECT to a Service, so that webhooks work as they are declared."""

    def connect(client: socket.socket) -> None:
        request = b""
        while not request.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
            request += byte
        address, _, port = request.decode().split()[1].rpartition(":")
        if (local := find_port(address, int(port))) is None:
            client.sendall(b"HTTP/1.1 503 No ready pod\r\nContent-Length: 0\r\n\r\n")
        else:
            _relay(client, local, greeting=b"HTTP/1.1 200 OK\r\n\r\n")

    serve(listener, connect)


def serve(listener: socket.socket, handle: Callable[[socket.socket], None]) -> None:
    """Handles each client in a thread, until the listener is shut down."""

    def handle_one(client: socket.socket) -> None:
        with client, contextlib.suppress(OSError, IndexError):
            handle(client)

    def accept() -> None:
        while listener.fileno() >= 0:
            with contextlib.suppress(OSError):
                client, _ = listener.accept()
                threading.Thread(target=handle_one, args=(client,), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _relay(client: socket.socket, port: int, greeting: bytes = b"") -> None:
    with socket.create_connection(("127.0.0.1", port)) as server:
        for end in (client, server):
            if end.family == socket.AF_INET:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.sendall(greeting)
        back = threading.Thread(target=_pump, args=(server, client), daemon=True)
        back.start()
        _pump(client, server)
        back.join()


def _pump(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
