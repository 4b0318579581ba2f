"""Serves the local AWS on a loopback port, for the sandbox in a folder."""

import io
import json
import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

from botocore import xform_name
from moto.core.request import Request
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug import Response
from werkzeug.serving import make_server

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.aws.account import CALLS, CONTROL, CONTROLLER_KEY
from pulumi_batchml.sandbox.aws.front.capacity import Capacity
from pulumi_batchml.sandbox.aws.front.cluster_parts import ClusterParts
from pulumi_batchml.sandbox.aws.front.eks import Eks
from pulumi_batchml.sandbox.aws.front.fleets import Fleets
from pulumi_batchml.sandbox.aws.front.identity import Identity
from pulumi_batchml.sandbox.aws.front.images import Images
from pulumi_batchml.sandbox.aws.front.instances import Instances
from pulumi_batchml.sandbox.aws.front.offers import Offers
from pulumi_batchml.sandbox.aws.front.wire import Call, Refusal, read_call

_TICK_SECONDS = 0.2
_ID_MAKERS = {
    "subnet": "moto.ec2.models.subnets.random_subnet_id",
    "sg": "moto.ec2.models.security_groups.random_security_group_id",
}


class Front:
    """A handler is a method named for a service and an operation. None leaves the call to moto."""

    def __init__(self, home: SandboxHome) -> None:
        api, kubeconfig = KubeApi(home.kubeconfig), json.loads(home.kubeconfig.read_text())
        self._instances, offers = Instances(api), Offers()
        capacity = Capacity(self._instances)
        self._eks = Eks(ClusterParts(api, kubeconfig["clusters"][0]["cluster"], self._instances))
        self._identity = Identity(api, self._eks, home.logs / CALLS)
        fleets = Fleets(self._instances, capacity, offers, self._eks.admits_nodes_of)
        self._parts = (
            Images(),
            offers,
            self._instances,
            capacity,
            fleets,
            self._eks,
            self._identity,
        )
        self._controls: dict[str, Callable[..., object]] = {
            "list-types": offers.list_types,
            "reserve": capacity.reserve,
            "limit": capacity.limit,
            "end": self._instances.end,
            "end-seconds": self._instances.set_end_seconds,
            "next-id": self._choose_next_id,
            "is-admitted": self._eks.is_administered_by_caller,
        }
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._lock, self._chosen_id = threading.Lock(), ExitStack()
        self._recent: deque[tuple[str, Response]] = deque(maxlen=500)

    def keep_time(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                self._instances.tick()

    def __call__(self, environ: dict[str, Any], start: Any) -> Iterable[bytes]:
        body = Request(environ).get_data()

        def request() -> Request:
            again = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
            return Request(environ | again)

        path, invocation = environ["PATH_INFO"], environ.get("HTTP_AMZ_SDK_INVOCATION_ID")
        if path.startswith(CONTROL):
            with self._lock:
                done = self._controls[path.removeprefix(CONTROL)](**json.loads(body))
            return Response(json.dumps(done))(environ, start)
        # A client that has lost its reply sends the call again, and must not make a second one.
        reply = next((reply for known, reply in [*self._recent] if known == invocation), None)
        if reply is None:
            reply = self._reply(read_call(request()), request())
            if invocation and reply.status_code < 400:
                self._recent.append((invocation, reply))
        return reply(environ, start)

    def _reply(self, call: Call | None, request: Request) -> Response:
        with ExitStack() as held:
            held.enter_context(self._lock)
            if call and (result := self._answer(call)) is not None:
                return call.write(result)
            if call and call.operation == "ReceiveMessage":  # It waits for 20 s.
                held.close()
            else:
                held.callback(self._chosen_id.close)
            return Response.from_app(self._moto, request.environ, buffered=True)

    def _answer(self, call: Call) -> Manifest | Exception | None:
        names = (f"{call.service}_{xform_name(call.operation)}", f"{call.service}_any")
        handlers = (getattr(p, name) for name in names for p in self._parts if hasattr(p, name))
        result: Manifest | Exception | None
        try:
            if call.key == CONTROLLER_KEY:
                self._identity.admit_controller(call)
            result = next((one for handle in handlers if (one := handle(call)) is not None), None)
        except Refusal as refusal:
            result = refusal
        if call.key == CONTROLLER_KEY:
            self._identity.record(call, result)
        return result

    def _choose_next_id(self, name: str) -> None:
        """For a subnet or security group that a stack names."""
        self._chosen_id.enter_context(mock.patch(_ID_MAKERS[name.split("-")[0]], return_value=name))


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    front = Front(SandboxHome(Path(sys.argv[1])))
    server = make_server("127.0.0.1", int(sys.argv[2]), front, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    front.keep_time()
