"""The upstream programs that the integrations pin. Each folder's `release` provides its own."""

from dataclasses import dataclass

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


class SchedulerRelease(Installation):
    """A choice for `scheduler`. The registry's first is the default."""


class OperatorRelease(Installation):
    """A choice for `operators`. The registry's first is the default."""


def installations() -> dict[str, Installation]:
    return {one.name: one for one in registry.provided("release", Installation)}
