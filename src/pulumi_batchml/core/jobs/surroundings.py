"""What a job's reader needs to know of the cluster: other objects, and its operator's flags."""

from collections.abc import Iterable, Mapping

from pulumi_batchml.core.jobs.family import DEFAULT_SCHEDULER, Family, families
from pulumi_batchml.core.kube.inventory import Inventory
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.errors import nearest

_MISSPELT, _ALL_BUT_EQUAL = 0.75, 0.9


class Surroundings:
    """With no arguments, nothing is known."""

    def __init__(
        self,
        inventory: Inventory | None = None,
        controllers: Iterable[Controller] = (),
        schedulers: Mapping[str, Family] | None = None,
    ) -> None:
        self.inventory = inventory or Inventory(())
        self.controllers = tuple(controllers)
        self.installed_schedulers = schedulers or {}
        """By the names that they answer to."""
        self._families = {family.pod_name: family for family in families()}
        self._families |= self.installed_schedulers
        self._operators: dict[tuple[str | None, str | None], Controller | None] = {}

    def operator(self, program: str | None, namespace: str | None = None) -> Controller | None:
        if (program, namespace) not in self._operators:
            found = (c for c in reversed(self.controllers) if c.program == program)
            declared = self.inventory.find(("", "Namespace"), namespace) if namespace else None
            watching = next((c for c in found if c.watches(namespace, declared)), None)
            self._operators[program, namespace] = watching
        return self._operators[program, namespace]

    def family_of(self, scheduler_name: str | None) -> Family | None:
        return self._families.get(scheduler_name or DEFAULT_SCHEDULER)

    def meant_by(self, scheduler_name: str) -> str | None:
        """The known name that this one misspells."""
        if scheduler_name in self._families or scheduler_name == DEFAULT_SCHEDULER:
            return None
        # Nearly every scheduler's name ends alike.
        stems = {_stem(name): name for name in [*self._families, DEFAULT_SCHEDULER]}
        match = nearest(_stem(scheduler_name), stems, _MISSPELT)
        return stems[match] if match else nearest(scheduler_name, stems.values(), _ALL_BUT_EQUAL)


def _stem(name: str) -> str:
    return name.removesuffix("-scheduler")
