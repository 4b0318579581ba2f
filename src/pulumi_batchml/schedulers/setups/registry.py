"""Every scheduler whose settings can be read."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.kube.inventory import Inventory
from pulumi_batchml.model.controller import Controller
from pulumi_batchml.model.families import Family
from pulumi_batchml.schedulers.setups.coscheduling import CoschedulingSetup
from pulumi_batchml.schedulers.setups.kai import KaiSetup
from pulumi_batchml.schedulers.setups.setup import Setup
from pulumi_batchml.schedulers.setups.volcano import VolcanoSetup
from pulumi_batchml.schedulers.setups.yunikorn import YuniKornSetup


class Setups:
    """One of each, whether or not it is installed."""

    def __init__(self, inventory: Inventory, controllers: Sequence[Controller]) -> None:
        self.volcano = VolcanoSetup(inventory, controllers)
        self.yunikorn = YuniKornSetup(inventory, controllers)
        self.kai = KaiSetup(inventory, controllers)
        self.coscheduling = CoschedulingSetup(inventory, controllers)
        self._by_family: dict[Family, Setup] = {s.family: s for s in vars(self).values()}

    def __getitem__(self, family: Family) -> Setup:
        return self._by_family[family]

    def __iter__(self) -> Iterator[Setup]:
        return iter(self._by_family.values())
