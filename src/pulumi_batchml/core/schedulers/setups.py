"""Every scheduler whose settings can be read."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.core.kube.inventory import Inventory
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.families import Family
from pulumi_batchml.core.schedulers.setup import Setup
from pulumi_batchml.integrations.schedulers.coscheduling.setup import CoschedulingSetup
from pulumi_batchml.integrations.schedulers.kai.setup import KaiSetup
from pulumi_batchml.integrations.schedulers.volcano.setup import VolcanoSetup
from pulumi_batchml.integrations.schedulers.yunikorn.setup import YuniKornSetup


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
