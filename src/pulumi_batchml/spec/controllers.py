"""The programs that the platform installs, or finds installed."""

from typing import ClassVar, Literal

from pydantic import Field

from pulumi_batchml.spec.base import Count, Integer, Spec, SpecError, Text

Mode = Literal["install", "existing"]

NAMESPACES = {
    "volcano": "volcano-system",
    "yunikorn": "yunikorn",
    "training": "kubeflow",
    "ray": "ray-system",
    "spark": "spark-operator",
}
"""Where each scheduler and operator is installed."""


class SchedulerSpec(Spec):
    """The gang scheduler. A bare name stands for `{name: ...}`."""

    short_form: ClassVar[str | None] = "name"

    name: Literal["volcano", "yunikorn"] = "volcano"
    """Which scheduler. See [Choosing a scheduler](schedulers.md)."""
    mode: Mode = "install"
    """`existing` leaves the cluster's own installation and its settings alone."""
    queue_gates: bool | None = None
    """Whether Volcano lifts queue gates. Unset: yes when installed here, no when existing."""

    @property
    def lifts_gates(self) -> bool:
        return self.mode == "install" if self.queue_gates is None else self.queue_gates


class OperatorSpec(Spec):
    """A job operator. A bare name stands for `{name: ...}`."""

    short_form: ClassVar[str | None] = "name"

    name: Literal["training", "ray", "spark"] = "training"
    """Which operator. `training` runs the six Kubeflow v1 kinds."""
    mode: Mode = "install"
    """`existing` leaves the cluster's own installation and its settings alone."""
    source: Text | None = None
    """A folder, archive or base URL that holds the pinned release; for `ray` and `spark`, its
    chart or a chart repository. Unset: it is downloaded."""


class DevicePluginsSpec(Spec):
    """The NVIDIA and EFA device plugins. A bare word stands for `{mode: ...}`."""

    short_form: ClassVar[str | None] = "mode"

    mode: Mode = "install"
    """With `existing`, the cluster's plugins must tolerate the taint `batchml.io/pool`."""


class GuardSpec(Spec):
    """What changes gang pods at admission, and the reconciler beside it."""

    mode: Literal["webhook", "policies"] | None = None
    """Unset: MutatingAdmissionPolicies on Volcano from Kubernetes 1.36, and else the webhook."""
    reconciler: bool = True
    """Run [the reconciler](operating.md#the-reconciler)."""
    certificate: Count = 1
    """Which of the webhook's certificates is served. Raise it by one to rotate."""
    image: Text = "public.ecr.aws/docker/library/python:3.13.7-alpine3.22"
    """Any image with Python 3.11 or later as `python3`."""
    host_network: bool = False
    """Listen on the node's address, for networks where the control plane cannot reach pods."""
    port: Integer = Field(default=9443, ge=1024, le=65535)
    """The port that the control plane must be able to reach."""

    def check_scheduler(self, scheduler: SchedulerSpec, *path: str) -> None:
        if self.mode == "policies" and scheduler.name != "volcano":
            cause = f"each run on {scheduler.name} needs a new id, which a policy cannot make"
            raise SpecError(cause, "remove it", *path, "mode")
