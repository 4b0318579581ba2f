"""Answering the kubelet's probes, and Prometheus."""

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from pulumi_batchml.agent.reconciler.log import METRICS


def serve_probes(address: str, port: int, probes: Mapping[str, Callable[[], bool]]) -> None:
    """`probes` are by path. Without an address it listens on both families."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            with suppress(OSError):
                super().handle()

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path != "/metrics" and path not in probes:
                self.send_error(HTTPStatus.NOT_FOUND)
            elif path in probes and not probes[path]():
                self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
            else:
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(b"ok\n" if path in probes else METRICS.text().encode())

        def log_message(self, *_: object) -> None:
            """A probe comes every few seconds."""

    is_dual = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in address else socket.AF_INET
    server = ThreadingTCPServer((address, port), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = socket.create_server((address, port), family=family, dualstack_ipv6=is_dual)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()
