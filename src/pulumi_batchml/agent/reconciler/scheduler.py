"""What the reconciler knows of a gang scheduler. A scheduler's `reconciler` provides one."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.core.kube.objects import Manifest

if TYPE_CHECKING:
    from pulumi_batchml.agent.reconciler.view import View

Pass = Callable[[Client, "View", float], None]
"""It is given the time in seconds since 1970."""


@dataclass(frozen=True)
class SchedulerAgent:
    """By default, a gang is the pods of one owner, and there is nothing more to do for it."""

    name: str
    """As pods' `schedulerName`."""
    groups_every_pod: ClassVar[bool] = False
    """Whether it gives each pod a PodGroup in time, so that one with none is not yet ready."""

    def group_of(self, pod: Manifest) -> str | None:
        """The PodGroup that the pod names."""
        return None

    def subgroup_of(self, pod: Manifest) -> str | None:
        return None

    def gang_of(self, pod: Manifest) -> str | None:
        """A name that the pods of one gang share."""
        return self.group_of(pod)

    def missed_guard(self, pod: Manifest) -> bool:
        """Whether its status was last written while the guard was down."""
        return False

    @classmethod
    def add_flags(cls, parser: ArgumentParser) -> None:
        """Those of its `ReconcilerNeeds` that the reconciler does not have by itself."""

    def passes(self, options: Namespace) -> Sequence[Pass]:
        """Its own work, which follows that for all schedulers."""
        return ()
