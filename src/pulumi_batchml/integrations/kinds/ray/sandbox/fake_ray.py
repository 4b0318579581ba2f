"""What KubeRay would hear from a Ray head, since no container runs."""

import json
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from pulumi_batchml.core.kube.objects import Manifest, annotation, label
from pulumi_batchml.sandbox.controllers import Fake
from pulumi_batchml.sandbox.mirror import Mirror

JOB_STATUS = "batchml.io/sandbox-job-status"
"""Annotation on a head pod: how its job has ended."""


class FakeRay(Fake):
    def __init__(self, pods: Mirror) -> None:
        self.env = {"HTTP_PROXY": serve_dashboards(pods)}


def serve_dashboards(pods: Mirror) -> str:
    """The address of a proxy that answers for every head itself, and forwards nothing."""

    def status_at(host: str) -> str:
        service, namespace = [*host.split("."), ""][:2]
        ended = (
            annotation(pod, JOB_STATUS)
            for pod in pods.all()
            if pod["metadata"]["namespace"] == namespace
            and service == f"{label(pod, 'ray.io/cluster')}-head-svc"
        )
        return next(filter(None, ended), "RUNNING")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            is_job = url.path.startswith("/api/jobs/")
            self._reply({"status": status_at(url.hostname or "")} if is_job else {})

        def do_PUT(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self._reply({"stopped": True})

        do_POST = do_PUT  # noqa: N815

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            """KubeRay asks every few seconds."""

        def _reply(self, answer: Manifest) -> None:
            self.send_response(HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
