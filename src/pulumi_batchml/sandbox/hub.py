"""A sandbox that is a federation's control plane, and has no nodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.integrations import registry
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.control_plane import ControlPlane
from pulumi_batchml.sandbox.processes import Service
from pulumi_batchml.sandbox.programs import Programs
from pulumi_batchml.spec.stack_file import FederationStack


class Startup(Protocol):
    """What the supervisor does for a sandbox that starts."""

    def start_api(self, services: list[Service], etcd_port: int) -> KubeApi: ...

    def run(self, services: list[Service]) -> None: ...

    def until(self, what: str, condition: Callable[[], object]) -> None: ...


class Hub(ABC):
    """The programs that send jobs on to the members. A folder's `sandbox` provides them."""

    member_kind: tuple[str, str]
    """The API version and kind of a member that has joined."""

    @abstractmethod
    def check_is_local(self, stack: FederationStack) -> None:
        """Refuses a stack whose control plane is not the sandbox's."""

    @abstractmethod
    def programs(self) -> Programs:
        """Builds those that are not built yet."""

    @abstractmethod
    def start(
        self, startup: Startup, home: SandboxHome, control_plane: ControlPlane, manifests: Path
    ) -> None: ...


def hub() -> Hub:
    (only,) = registry.provided("sandbox", Hub)
    return only
