"""A Terraform provider as a child process, and the calls to it."""

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import grpc
import msgpack

from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.sandbox.aws_provider.protocol import MESSAGES, METHODS
from pulumi_batchml.sandbox.processes import spawn

UNKNOWN = msgpack.ExtType(0, b"\0")
NO_PROXY = ("grpc.enable_http_proxy", 0)
NO_SIZE_LIMIT = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]

_HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
}
# Or it writes a trace of every call.
_QUIET = {"TF_LOG_SDK": "off", "TF_LOG_PROVIDER": "off", "TF_LOG_PROVIDER_AWS": "off"}
_NEVER_IDLE = ("grpc.client_idle_timeout_ms", 2**31 - 1)


class Terraform:
    """The process ends with the thread that makes this."""

    def __init__(self, program: Path, environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # The connection outlasts the socket's file, so a killed plugin leaves nothing behind.
        with tempfile.TemporaryDirectory() as folder:
            self._process = spawn(
                [program],
                env={**environment, **_HANDSHAKE, **_QUIET, "PLUGIN_UNIX_SOCKET_DIR": folder},
                stdout=subprocess.PIPE,
                stderr=self._log,
                text=True,
            )
            greeting = next(iter(self._process.stdout or ()), "").split("|")
            if len(greeting) < 4:
                raise self._failure("did not start")
            self._channel = grpc.insecure_channel(
                f"unix:{greeting[3]}", [*NO_SIZE_LIMIT, _NEVER_IDLE, NO_PROXY]
            )
            grpc.channel_ready_future(self._channel).result()

    def call(self, method: str, **fields: Any) -> Any:
        """Most errors are not raised: they are among the reply's diagnostics."""
        request, reply = (MESSAGES[name] for name in METHODS[method])
        send = self._channel.unary_unary(f"/tfplugin5.Provider/{method}")
        try:
            return reply.FromString(send(request(**fields).SerializeToString()))
        except grpc.RpcError as error:
            raise self._failure(f"failed in {method}: {error.details()}") from None

    def _failure(self, what: str) -> BatchmlError:
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        crash = log[log.find("panic:") :][:2000] if "panic:" in log else log[-500:]
        return BatchmlError(f"the Terraform AWS provider {what}\n{crash}".strip())


def packed(value: Any) -> Any:
    return MESSAGES["Value"](msgpack=msgpack.packb(value))


def unpacked(value: Any) -> Any:
    """Every extension is an unknown value. Some say more about it, which Pulumi cannot hold."""
    return msgpack.unpackb(value.msgpack, ext_hook=lambda *_: UNKNOWN) if value.msgpack else None
