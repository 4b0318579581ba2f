"""The programs that the platform installs, or finds installed."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, TypeAlias, get_args

from pydantic import Field, model_validator

from pulumi_batchml.core.kube.version import version_tuple
from pulumi_batchml.core.release import OperatorRelease, SchedulerRelease, installations
from pulumi_batchml.integrations import registry
from pulumi_batchml.integrations.accelerators.nvidia.release import NVIDIA_PLUGIN_RELEASE
from pulumi_batchml.spec.base import Count, FullVersion, Integer, Spec, SpecError, Text, matching

Mode = Literal["install", "existing"]

if TYPE_CHECKING:
    SchedulerName: TypeAlias = str
    OperatorName: TypeAlias = str
else:
    SchedulerName, OperatorName = (
        Literal[tuple(one.name for one in registry.provided("release", kind))]
        for kind in (SchedulerRelease, OperatorRelease)
    )

NAMESPACES = {name: one.namespace for name, one in installations().items()}
"""Where each scheduler and operator is installed."""

GUARD_IMAGE = "public.ecr.aws/docker/library/python:3.13.7-alpine3.22"

DcgmRelease = Annotated[
    str,
    matching(r"\d+\.\d+\.\d+-\d+\.\d+\.\d+", "DCGM's version and the exporter's", "4.5.3-4.8.2"),
]

_OLDEST = {name: one.oldest for name, one in installations().items()}
_OLDEST["the NVIDIA device plugin"] = NVIDIA_PLUGIN_RELEASE.oldest


def _check_version(name: str, version: str | None, mode: Mode, key: str = "version") -> None:
    if version and mode == "existing":
        raise SpecError("chooses what is installed, and the mode is existing", "remove it", key)
    oldest, fault = _OLDEST.get(name, ("0", ""))
    if version and version_tuple(version) < version_tuple(oldest):
        raise SpecError(f"{name} {version} {fault}", f"use {oldest} or later", key)


class SchedulerSpec(Spec):
    """The gang scheduler. A bare name stands for `{name: ...}`."""

    short_form: ClassVar[str | None] = "name"

    name: SchedulerName = get_args(SchedulerName)[0]
    """Which scheduler. See [Choosing a scheduler](schedulers.md)."""
    mode: Mode = "install"
    """`existing` leaves the cluster's own installation and its settings alone."""
    queue_gates: bool | None = None
    """Whether Volcano lifts queue gates. Unset: yes when installed here, no when existing."""
    version: FullVersion | None = None
    """The release to install, in quotes. Unset: [the pinned one](upstream.md)."""

    @model_validator(mode="after")
    def _check_release(self) -> Self:
        _check_version(self.name, self.version, self.mode)
        return self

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

    name: OperatorName = get_args(OperatorName)[0]
    """Which operator. `training` runs the six Kubeflow v1 kinds, and `trainer` TrainJobs."""
    mode: Mode = "install"
    """`existing` leaves the cluster's own installation and its settings alone."""
    source: Text | None = None
    """A folder, archive or base URL that holds the release; for `ray` and `spark`, its
    chart or a chart repository; for `trainer`, a folder or repository with the charts
    `kubeflow-trainer` and `jobset`. Unset: it is downloaded."""
    mpi_image: Text | None = None
    """For `trainer`, the image of an MPI job's workers, which the job itself cannot change.
    Unset: Kubeflow's DeepSpeed image."""
    version: FullVersion | None = None
    """The release to install, in quotes. For `training`, another than the pinned one needs `source`
    and `image`. Unset: [the pinned one](upstream.md)."""
    jobset_version: FullVersion | None = None
    """For `trainer`, the release of JobSet. Unset: the pinned one."""
    image: Text | None = None
    """For `training`, the operator's image. Unset: that of the pinned release."""

    @property
    def own_images(self) -> set[str]:
        """Those that the user named, which no mirror moves."""
        return set(filter(None, (self.image, self.mpi_image)))

    @model_validator(mode="after")
    def _check_release(self) -> Self:
        only_for = {
            "mpiImage": (self.mpi_image, "trainer"),
            "jobsetVersion": (self.jobset_version, "trainer"),
            "image": (self.image, "training"),
        }
        for key, (given, name) in only_for.items():
            if given and self.name != name:
                raise SpecError(f"is only for {name}, and not {self.name}", "remove it", key)
        _check_version(self.name, self.version, self.mode)
        _check_version("jobset", self.jobset_version, self.mode, "jobsetVersion")
        if self.image and self.mode == "existing":
            raise SpecError("is for one that is installed here", "remove it", "image")
        if self.name == "training" and version_tuple(self.version or "1") >= (2,):
            fix = "use a release 1.x, or the operator trainer"
            raise SpecError("from 2.0 it is Trainer, which runs other kinds", fix, "version")
        return self


class DevicePluginsSpec(Spec):
    """The NVIDIA and EFA device plugins. A bare word stands for `{mode: ...}`."""

    short_form: ClassVar[str | None] = "mode"

    mode: Mode = "install"
    """With `existing`, the cluster's plugins must tolerate the taint `batchml.io/pool`."""
    nvidia_version: FullVersion | None = None
    """The release of NVIDIA's plugin, in quotes. Unset: [the pinned one](upstream.md)."""
    efa_version: FullVersion | None = None
    """The release of the EFA plugin's chart, without its `v`. Unset: the pinned one."""
    dcgm_exporter_version: DcgmRelease | None = None
    """For `gpuMetrics`, the exporter's release, such as 4.5.3-4.8.2. Unset: the pinned one."""

    @model_validator(mode="after")
    def _check_releases(self) -> Self:
        _check_version("the NVIDIA device plugin", self.nvidia_version, self.mode, "nvidiaVersion")
        _check_version("the EFA device plugin", self.efa_version, self.mode, "efaVersion")
        return self


class GuardSpec(Spec):
    """What changes gang pods at admission, and the reconciler beside it."""

    mode: Literal["webhook", "policies"] | None = None
    """Unset: MutatingAdmissionPolicies from Kubernetes 1.36; before, and on YuniKorn, a webhook."""
    reconciler: bool = True
    """Run [the reconciler](operating.md#the-reconciler)."""
    certificate: Count = 1
    """Which of the webhook's certificates is served. Raise it by one to rotate."""
    image: Text = GUARD_IMAGE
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
