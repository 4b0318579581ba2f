"""The admission webhook. It is mounted into a stock Python image: standard library only.

It never refuses a request and never calls the API server.
"""

import argparse
import base64
import hashlib
import json
import signal
import socket
import ssl
import threading
import time
from collections import Counter
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
RUN = "batchml.io/run"
APP_ID = "yunikorn.apache.org/app-id"
TASK_GROUPS = "yunikorn.apache.org/task-groups"
MAX_BODY_BYTES = 8 * 2**20
DRAIN_SECONDS = 5
LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5, 2, float("inf"))

Patch = list[dict[str, Any]]


def protect_pod(pod: dict[str, Any], queue_gate: str | None) -> Patch:
    """Keeps Karpenter from evicting a new pod, or buying it a node before its queue has room."""
    annotations = dict(pod["metadata"].get("annotations") or {})
    annotations[DO_NOT_DISRUPT] = "true"
    patch: Patch = [{"op": "add", "path": "/metadata/annotations", "value": annotations}]
    if queue_gate and not pod["spec"].get("nodeName"):
        annotations[queue_gate] = "true"
        gates = pod["spec"].get("schedulingGates") or []
        if {"name": queue_gate} not in gates:
            gates = [*gates, {"name": queue_gate}]
            patch.append({"op": "add", "path": "/spec/schedulingGates", "value": gates})
    return patch


def count_pod(pod: dict[str, Any]) -> Patch:
    """Gives a pod that requests nothing the smallest request.

    Volcano would count it in neither its gang nor its queue, and would never lift its gate.
    """
    containers = [*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or ())]
    resources = [container.get("resources") or {} for container in containers]
    if any(amount != "0" for one in resources for amount in (one.get("requests") or {}).values()):
        return []
    value = resources[0] | {"requests": (resources[0].get("requests") or {}) | {"cpu": "1m"}}
    return [{"op": "add", "path": "/spec/containers/0/resources", "value": value}]


def reveal_pod(pod: dict[str, Any]) -> Patch:
    """Shows Karpenter the whole gang.

    Volcano calls the pods that would fit Schedulable. Karpenter sees only the others, fits them
    onto those same free nodes, and so never launches enough.
    """
    return [
        {"op": "replace", "path": f"/status/conditions/{index}/reason", "value": "Unschedulable"}
        for index, condition in enumerate((pod.get("status") or {}).get("conditions") or ())
        if (condition.get("type"), condition.get("reason")) == ("PodScheduled", "Schedulable")
    ]


def name_run(pod: dict[str, Any], request: dict[str, Any]) -> Patch:
    """Gives the pods of one run a YuniKorn application that no other run has.

    A gang forms once for each application, and one lingers after its pods have gone.
    """
    if pod["spec"].get("schedulerName") != "yunikorn":
        return []
    labels, annotations = (pod["metadata"].get(key) or {} for key in ("labels", "annotations"))
    has_id = APP_ID in annotations or labels.keys() & {
        APP_ID,
        "applicationId",
        "spark-app-selector",
    }
    if has_id and annotations.get(RUN) not in ("owner", "ray-cluster"):
        return []
    owners = [one for one in pod["metadata"].get("ownerReferences") or () if one.get("controller")]
    run = owners[0]["uid"] if owners else request["uid"]
    patch: Patch = [{"op": "add", "path": _annotation_path(RUN), "value": "named"}]
    if labels.get("ray.io/node-type") == "redis-cleanup":  # A copy of the head, once all is over.
        patch += _without_task_groups(pod)
    elif annotations.get(RUN) == "ray-cluster":
        run = _ray_cluster(pod) or run
    digest = hashlib.sha256(f"{request.get('namespace')}/{run}".encode()).hexdigest()[:10]
    value = labels | {APP_ID: f"{labels.get(APP_ID, 'pod')[:40]}-{digest}"}
    return [*patch, {"op": "add", "path": "/metadata/labels", "value": value}]


def _ray_cluster(pod: dict[str, Any]) -> str | None:
    """Its name, which is new for each attempt of a RayJob. The submitter has only its address."""
    if name := (pod["metadata"].get("labels") or {}).get("ray.io/cluster"):
        return str(name)
    env = {one["name"]: one.get("value") for one in pod["spec"]["containers"][0].get("env") or ()}
    return str(env.get("RAY_DASHBOARD_ADDRESS") or "").partition(".")[0].removesuffix("-head-svc")


def forget_task_groups(pod: dict[str, Any]) -> Patch:
    """A restarted YuniKorn would reserve again for a gang whose running pods still have them."""
    return _without_task_groups(pod) if pod.get("spec", {}).get("nodeName") else []


def _without_task_groups(pod: dict[str, Any]) -> Patch:
    has_groups = TASK_GROUPS in (pod["metadata"].get("annotations") or ())
    return [{"op": "remove", "path": _annotation_path(TASK_GROUPS)}] if has_groups else []


def _annotation_path(key: str) -> str:
    return f"/metadata/annotations/{key.replace('/', '~1')}"


def review(admission_review: dict[str, Any], queue_gate: str | None) -> dict[str, Any]:
    request = admission_review["request"]
    pod = request["object"]
    patch: Patch = []
    if request.get("subResource") == "status":
        patch = reveal_pod(pod) + forget_task_groups(pod)
    elif request["operation"] == "CREATE":
        patch = protect_pod(pod, queue_gate) + count_pod(pod) + name_run(pod, request)
    response = {"uid": request["uid"], "allowed": True}
    if patch:
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        response |= {"patchType": "JSONPatch", "patch": encoded}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


class Metrics:
    """Counts of reviews, in Prometheus' text format."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outcomes = Counter(
            dict.fromkeys(("changed", "unchanged", "malformed", "oversized"), 0)
        )
        self._buckets = Counter(dict.fromkeys(LATENCY_BUCKETS, 0))
        self._seconds = 0.0

    def count(self, outcome: str, seconds: float) -> None:
        with self._lock:
            self._outcomes[outcome] += 1
            self._buckets.update(bound for bound in LATENCY_BUCKETS if seconds <= bound)
            self._seconds += seconds

    def text(self) -> str:
        total, latency = "batchml_guard_reviews_total", "batchml_guard_review_seconds"
        with self._lock:
            bounds = {str(bound).replace("inf", "+Inf"): n for bound, n in self._buckets.items()}
            lines = [
                f"# TYPE {total} counter",
                *(f'{total}{{outcome="{key}"}} {n}' for key, n in self._outcomes.items()),
                f"# TYPE {latency} histogram",
                *(f'{latency}_bucket{{le="{bound}"}} {n}' for bound, n in bounds.items()),
                f"{latency}_sum {self._seconds}",
                f"{latency}_count {self._outcomes.total()}",
            ]
        return "\n".join([*lines, ""])


class Server(ThreadingHTTPServer):
    """Serves TLS, on both address families unless an address is given."""

    request_queue_size = 512  # A large gang's pods arrive together.

    def __init__(self, host: str, port: int, tls: ssl.SSLContext, queue_gate: str | None) -> None:
        self.queue_gate, self.metrics, self.is_draining = queue_gate, Metrics(), False
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__((host, port), Handler)
        # A handshake inside accept() would let one silent client block all others.
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def server_bind(self) -> None:
        # The inherited method also looks up the host's name, which stalls where DNS is down.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        self.socket.bind(self.server_address)

    def drain(self) -> None:
        """Ends after a while: requests keep coming until the Service has dropped this pod."""
        self.is_draining = True
        threading.Timer(DRAIN_SECONDS, self.shutdown).start()


class Handler(BaseHTTPRequestHandler):
    """GET answers probes and Prometheus. POST answers an AdmissionReview."""

    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120  # Longer than the API server keeps an idle connection.

    def handle(self) -> None:
        try:
            super().handle()
        except OSError as error:
            self.log_error("connection lost: %s", error)

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/healthz":
            self._reply(json.dumps({"healthy": True}))
        elif path == "/metrics":
            self._reply(self.server.metrics.text(), "text/plain; version=0.0.4")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        began = time.perf_counter()
        self.server.metrics.count(self._review(), time.perf_counter() - began)

    def _review(self) -> str:
        """Its outcome. An error also closes the connection, with whatever was not read."""
        try:
            length = int(self.headers["Content-Length"])
            if not 0 <= length <= MAX_BODY_BYTES:
                self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
                return "oversized"
            answer = review(json.loads(self.rfile.read(length)), self.server.queue_gate)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self.send_error(HTTPStatus.BAD_REQUEST, "Not an AdmissionReview of a pod")
            return "malformed"
        self._reply(json.dumps(answer))
        return "changed" if "patch" in answer["response"] else "unchanged"

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Only errors are logged: a waiting gang causes several requests a second."""

    def _reply(self, text: str, content_type: str = "application/json") -> None:
        body = text.encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        if self.server.is_draining:
            # The API server would use this connection until the exit cut a review short.
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", default="")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--certificate", required=True)
    parser.add_argument("--key", required=True)
    parser.add_argument("--queue-gate", help="the scheduling gate that the scheduler lifts")
    options = parser.parse_args()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(options.certificate, options.key)
    with Server(options.address, options.port, tls, options.queue_gate) as server:
        signal.signal(signal.SIGTERM, lambda *_: server.drain())
        server.serve_forever()


if __name__ == "__main__":
    main()
