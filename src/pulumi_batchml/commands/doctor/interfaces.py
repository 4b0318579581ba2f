"""What a folder's `doctor` can provide. A folder that has none gets the general checks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pulumi_batchml.commands.doctor.result import Result, ok
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.integrations import registry
from pulumi_batchml.spec.pool import PoolSpec


@dataclass(frozen=True)
class SchedulerChecks:
    """What one scheduler needs of a cluster."""

    family: Family
    crd: str | None = None
    """One of its CRDs, if it cannot be installed over those that another installation left."""
    webhook_ports: Sequence[int] = ()
    """Those on which the control plane must reach it."""

    def as_existing(self, target: Target, found: Controller) -> Result:
        """Whether the cluster's own installation suits the stack."""
        return ok(f"{self.family} runs")

    def for_neighbours(self, target: Target) -> Iterator[Result]:
        """What the stack's queues would take from others who use the same installation."""
        return iter(())

    def beside_another(self, target: Target) -> Iterator[Result]:
        """The harm that it does, if the cluster has it, to a stack with another scheduler."""
        return iter(())


@dataclass(frozen=True)
class OperatorOwnership:
    """How to tell whose installation of one operator a cluster has."""

    name: str
    """In the spec."""
    program: str | None = None
    """Its controller, if its CRDs alone are not in the way of a new installation."""

    def is_anothers(self, target: Target, crd: Manifest) -> bool:
        # Helm leaves no mark on a chart's CRDs, and never removes them.
        if self.program and target.running.around.operator(self.program) is None:
            return False
        return not target.has_installed(self.name)

    def as_existing(self, target: Target) -> Iterator[Result]:
        """What the cluster's own installation lacks of the platform's."""
        return iter(())


@dataclass(frozen=True)
class ImageVariant:
    """A build of EKS's node image that has an accelerator's drivers."""

    name: str
    """As in the image's SSM parameter."""
    is_for: Callable[[PoolSpec], bool]


def scheduler_checks(name: str) -> SchedulerChecks:
    family = SCHEDULERS[name].family
    stated = registry.provided("doctor", SchedulerChecks)
    return next((one for one in stated if one.family is family), SchedulerChecks(family))


def operator_ownership(name: str) -> OperatorOwnership:
    stated = registry.provided("doctor", OperatorOwnership)
    return next((one for one in stated if one.name == name), OperatorOwnership(name))


def image_variant(pool: PoolSpec) -> str:
    stated = registry.provided("doctor", ImageVariant)
    return next((one.name for one in stated if one.is_for(pool)), "standard")
