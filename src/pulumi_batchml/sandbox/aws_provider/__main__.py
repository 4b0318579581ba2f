"""The plugin. Pulumi passes its engine's address, and reads our port."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from pulumi.runtime import proto

from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.sandbox.aws_provider.catalog import Catalog
from pulumi_batchml.sandbox.aws_provider.program import PROGRAM_VARIABLE, terraform_program
from pulumi_batchml.sandbox.aws_provider.servicer import Plugin, Provider, Refusal
from pulumi_batchml.sandbox.aws_provider.settings import local_endpoint, terraform_environment
from pulumi_batchml.sandbox.aws_provider.terraform import NO_PROXY, NO_SIZE_LIMIT, Terraform

# Each step holds a thread while Terraform waits, so this must not be what limits `--parallel`.
_MOST_STEPS = 512


def _plugin(engine_address: str) -> Plugin:
    try:
        endpoint = local_endpoint(os.environ)
        program = Path(os.environ.get(PROGRAM_VARIABLE) or terraform_program())
        terraform = Terraform(program, terraform_environment(os.environ))
        catalog = Catalog(terraform, program.with_name("schemas.pb"))
    except BatchmlError as error:
        return Refusal(error)
    engine = proto.EngineStub(grpc.insecure_channel(engine_address, [NO_PROXY]))
    return Provider(terraform, catalog, endpoint, engine)


def main() -> None:
    # In the main thread, so that the Terraform provider lives exactly as long as we do.
    plugin = _plugin(sys.argv[-1])
    server = grpc.server(ThreadPoolExecutor(_MOST_STEPS), options=NO_SIZE_LIMIT)
    proto.add_ResourceProviderServicer_to_server(plugin, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    print(port, flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
