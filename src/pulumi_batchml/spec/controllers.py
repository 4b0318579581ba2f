"""The programs that the platform installs, or finds installed."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from pulumi_batchml.spec.base import Count, Integer, Spec, SpecError, Text

Mode = Literal["install", "existing"]

NAMESPACES = {
    "volcano": "volcano-system",
    "yunikorn": "yunikorn",
    "kai": "kai-scheduler",
    "coscheduling": "scheduler-plugins",
    "training": "kubeflow",
    "ray": "ray-system",
    "spark": "spark-operator",
    "trainer": "kubeflow-system",
    "jobset": "jobset-system",
}
"""Where each scheduler and operator is installed. Trainer brings JobSet."""


class SchedulerSpec(Spec):
    """The gang scheduler. A bare name stands for `{name: ...}`."""

    short_form: ClassVar[str | None] = "name"

    name: Literal["volcano", "yunikorn", "kai", "coscheduling"] = "volcano"
    """Which scheduler. See [Choosing a scheduler](schedulers.md)."""
    mode: Mode = "install"
    """`existing` leaves the cluster's own installation and its settings alone."""
    queue_gates: bool | None = None
    """Whether Volcano lifts queue gates. Unset: yes when installed here, no when existing."""

    @property
    def lifts_gates(self) -> bool:
        return self.mode == "install" if self.queue_gates is None else self.queue_gates

    @property
    def has_quota_gate(self) -> bool:
        """Whether it is the reconciler that holds its gangs to their quotas."""
        return self.name in ("kai", "coscheduling")


class OperatorSpec(Spec):
    """A job operator. A bare name stands for `{name: ...}`."""

    short_form: ClassVar[str | None] = "name"

    name: Literal["training", "trainer", "ray", "spark"] = "training"
    """Which operator. `training` runs the six Kubeflow v1 kinds, and `trainer` TrainJobs."""
    mode: Mode = "install"
    """`existing` leaves the cluster's own installation and its settings alone."""
    source: Text | None = None
    """A folder, archive or base URL that holds the pinned release; for `ray` and `spark`, its
    chart or a chart repository; for `trainer`, a folder or repository with the charts
    `kubeflow-trainer` and `jobset`. Unset: it is downloaded."""
    mpi_image: Text | None = None
    """For `trainer`, the image of an MPI job's workers, which the job itself cannot change.
    Unset: Kubeflow's DeepSpeed image."""

    @model_validator(mode="after")
    def _check_image(self) -> Self:
        if self.mpi_image and self.name != "trainer":
            raise SpecError(f"is only for trainer, and not {self.name}", "remove it", "mpiImage")
        return self


class DevicePluginsSpec(Spec):
    """The NVIDIA and EFA device plugins. A bare word stands for `{mode: ...}`."""

    short_form: ClassVar[str | None] = "mode"

    mode: Mode = "install"
    """With `existing`, the cluster's plugins must tolerate the taint `batchml.io/pool`."""


class GuardSpec(Spec):
    """What changes gang pods at admission, and the reconciler beside it."""

    mode: Literal["webhook", "policies"] | None = None
    """Unset: MutatingAdmissionPolicies from Kubernetes 1.36; before, and on YuniKorn, a webhook."""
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
        if self.mode == "policies" and scheduler.name == "yunikorn":
            cause = f"each run on {scheduler.name} needs a new id, which a policy cannot make"
            raise SpecError(cause, "remove it", *path, "mode")
        if scheduler.has_quota_gate and not self.reconciler:
            cause = f"on {scheduler.name} it is the reconciler that lets gangs start"
            raise SpecError(cause, "leave it on", *path, "reconciler")
