"""Timing a sandbox's guard by the route that its API server takes."""

import base64
import contextlib
import http.client
import json
import socket
import ssl
import time

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest, dig, merge_patch
from pulumi_batchml.core.model import labels
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.guard.deployment import HOST
from pulumi_batchml.sandbox.control_plane import SERVICES_SOCKET

_PAUSE_SECONDS = 0.05


def review_times(home: SandboxHome, pod: Manifest, seconds: float) -> list[float]:
    """Of reviews that reveal the pod, sent one after another on one connection."""
    hidden = {"conditions": [{"type": "PodScheduled", "reason": "Schedulable"}]}
    request = {"uid": "timed", "operation": "UPDATE", "subResource": "status", "oldObject": pod}
    body = json.dumps({"request": request | {"object": merge_patch(pod, {"status": hidden})}})
    times, deadline = [], time.monotonic() + seconds
    with contextlib.closing(_connection(home)) as connection:
        while time.monotonic() < deadline:
            began = time.perf_counter()
            connection.request("POST", "/reveal", body.encode())
            answer = json.load(connection.getresponse())
            times.append(time.perf_counter() - began)
            assert "patch" in answer["response"]
            time.sleep(_PAUSE_SECONDS)
    return times


def _connection(home: SandboxHome) -> http.client.HTTPConnection:
    api = KubeApi(home.kubeconfig)
    service, secret = (
        api.get("v1", k, labels.GUARD, labels.SYSTEM_NAMESPACE) for k in ("Service", "Secret")
    )
    route = socket.socket(socket.AF_UNIX)
    with contextlib.chdir(home.run):
        route.connect(SERVICES_SOCKET)
    route.sendall(f"CONNECT {dig(service, 'spec', 'clusterIP')}:443 HTTP/1.1\r\n\r\n".encode())
    route.recv(1024)
    authority = base64.b64decode(dig(secret, "data", "tls.crt")).decode()
    connection = http.client.HTTPConnection(HOST)
    connection.sock = ssl.create_default_context(cadata=authority).wrap_socket(
        route, server_hostname=HOST
    )
    return connection
