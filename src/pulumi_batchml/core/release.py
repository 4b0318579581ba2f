"""The upstream programs that the integrations pin. Each folder's `release` provides its own."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pulumi_batchml.integrations import registry


@dataclass(frozen=True)
class Release:
    """The version that the platform installs, and that the rules were written for."""

    title: str
    version: str
    used_for: str
    go_module: str | None = None
    """Where one of the sandbox's own modules pins it."""
    oldest: tuple[str, str] = ("0", "")
    """The oldest release that the platform's settings work with, and the fault of an older one."""

    def __str__(self) -> str:
        return f"{self.title} {self.version}"


@dataclass(frozen=True, kw_only=True)
class Installation(Release):
    """A program with a namespace of its own."""

    name: str
    """In the spec."""
    namespace: str


@dataclass(frozen=True, kw_only=True)
class SchedulerRelease(Installation):
    """A choice for `scheduler`. The registry's first is the default."""

    without_reconciler: Literal["holds-quotas", "refused", "ignored"] = "refused"
    """What comes of `guard.reconciler: false`. Only with `holds-quotas` is there then no gate."""
    is_kube_scheduler: bool = False
    """Whether it is built on the kube-scheduler of its own minor version."""


@dataclass(frozen=True, kw_only=True)
class OperatorRelease(Installation):
    """A choice for `operators`. The registry's first is the default."""

    image_keys: Collection[str] = ()
    """The keys for images that its entry takes."""
    companions: Mapping[str, Installation] = field(default_factory=dict, compare=False)
    """What is installed with it, by the key for that one's version."""
    too_new: tuple[str, str, str] | None = None
    """The first release that does not work, why, and the fix."""


@dataclass(frozen=True, kw_only=True)
class DevicePluginRelease(Release):
    """The plugin of an accelerator that queues count."""

    device: str
    """What messages call one."""
    version_key: str
    """In `devicePlugins`."""


def installations() -> dict[str, Installation]:
    return {one.name: one for one in registry.provided("release", Installation)}


def scheduler_releases() -> dict[str, SchedulerRelease]:
    return {one.name: one for one in registry.provided("release", SchedulerRelease)}


def operator_releases() -> dict[str, OperatorRelease]:
    return {one.name: one for one in registry.provided("release", OperatorRelease)}


def device_plugin_releases() -> tuple[DevicePluginRelease, ...]:
    return registry.provided("release", DevicePluginRelease)
