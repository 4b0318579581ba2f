"""Every scheduler whose settings can be read."""

from collections.abc import Iterator, Sequence
from typing import TypeVar, cast

from pulumi_batchml.core.jobs.family import Family, families
from pulumi_batchml.core.kube.inventory import Inventory
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.schedulers.budgets import read_budgets
from pulumi_batchml.core.schedulers.setup import Setup
from pulumi_batchml.integrations import registry

Own = TypeVar("Own", bound=Setup)


class _DefaultSetup(Setup):
    """For a scheduler with no `setup`. Of its queues, only those at our own gate can be read."""

    def __init__(
        self, family: Family, inventory: Inventory, controllers: Sequence[Controller]
    ) -> None:
        self.family, self.program = family, family.pod_name
        super().__init__(inventory, controllers)

    def _read(self, inventory: Inventory) -> None:
        self.queues = read_budgets(inventory, self.family)
        self.reads_queues = bool(self.queues)

    def queue_name(self, gang: Gang) -> str | None:
        return gang.queue if self.reads_queues else None


def setup_classes() -> Sequence[type[Setup]]:
    return registry.provided("setup", type)


class Setups:
    """One of each, whether or not it is installed. A scheduler's `setup` provides its class."""

    def __init__(self, inventory: Inventory, controllers: Sequence[Controller]) -> None:
        own = {one.family: one(inventory, controllers) for one in setup_classes()}
        self._by_family = {
            family: own.get(family) or _DefaultSetup(family, inventory, controllers)
            for family in families()
        }

    def of(self, own: type[Own]) -> Own:
        """For the scheduler's own folder."""
        return cast(Own, self[own.family])

    def __getitem__(self, family: Family) -> Setup:
        return self._by_family[family]

    def __iter__(self) -> Iterator[Setup]:
        return iter(self._by_family.values())
