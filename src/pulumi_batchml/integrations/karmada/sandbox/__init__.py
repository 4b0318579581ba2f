"""Karmada in the sandbox."""

from pathlib import Path

from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.karmada.sandbox import services
from pulumi_batchml.integrations.karmada.sandbox.programs import karmada_programs
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.control_plane import ControlPlane
from pulumi_batchml.sandbox.hub import Hub, Startup
from pulumi_batchml.sandbox.programs import Programs
from pulumi_batchml.spec.stack_file import FederationStack


class KarmadaHub(Hub):
    member_kind = services.CLUSTER

    def check_is_local(self, stack: FederationStack) -> None:
        if (mode := stack.spec.karmada.mode) != "sandbox":
            raise InputError(
                f"{stack.path}: karmada.mode is {mode}\n"
                "  fix: use a copy of the stack with mode: sandbox"
            )

    def programs(self) -> Programs:
        return karmada_programs()

    def start(
        self, startup: Startup, home: SandboxHome, control_plane: ControlPlane, manifests: Path
    ) -> None:
        karmada = services.Karmada(home, control_plane, manifests)
        storage_and_api = control_plane.storage_and_api(services.API_FLAGS)
        api = startup.start_api(storage_and_api, control_plane.etcd_port)
        startup.run(karmada.servers(api))
        startup.until("Karmada's servers", lambda: services.is_serving(api))
        startup.run([control_plane.controllers(services.CONTROLLERS)[0], *karmada.controllers()])


PROVIDES = (KarmadaHub(),)
