"""Karmada in the sandbox."""

from pathlib import Path

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import karmada
from pulumi_batchml.sandbox.control_plane import ControlPlane
from pulumi_batchml.sandbox.hub import Hub, Startup


class KarmadaHub(Hub):
    member_kind = karmada.CLUSTER

    def start(
        self, startup: Startup, home: SandboxHome, control_plane: ControlPlane, manifests: Path
    ) -> None:
        programs = karmada.Karmada(home, control_plane, manifests)
        api = startup.start_api(control_plane.storage_and_api(karmada.API_FLAGS))
        startup.run(programs.servers(api))
        startup.until("Karmada's servers", lambda: karmada.is_serving(api))
        startup.run([control_plane.controllers(karmada.CONTROLLERS)[0], *programs.controllers()])


PROVIDES = (KarmadaHub(),)
