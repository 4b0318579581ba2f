"""Every scheduler whose settings can be read."""

from collections.abc import Iterator, Sequence
from typing import TypeVar, cast

from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.inventory import Inventory
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.schedulers.setup import Setup
from pulumi_batchml.integrations import registry

Own = TypeVar("Own", bound=Setup)


class Setups:
    """One of each, whether or not it is installed. A scheduler's `setup` provides its class."""

    def __init__(self, inventory: Inventory, controllers: Sequence[Controller]) -> None:
        classes: Sequence[type[Setup]] = registry.provided("setup", type)
        self._by_family = {one.family: one(inventory, controllers) for one in classes}

    def of(self, own: type[Own]) -> Own:
        """For the scheduler's own folder."""
        return cast(Own, self[own.family])

    def __getitem__(self, family: Family) -> Setup:
        return self._by_family[family]

    def __iter__(self) -> Iterator[Setup]:
        return iter(self._by_family.values())
