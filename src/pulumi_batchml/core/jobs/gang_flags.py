"""The flags by which an operator is told which gang scheduler to use."""

from dataclasses import dataclass

from pulumi_batchml.core.jobs.family import Family, family_known_as
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.integrations import registry


@dataclass(frozen=True)
class GangFlag:
    """A kind's `read` provides one for each operator that has such a flag."""

    program: str
    flag: str

    def asks_for(self, operator: Controller) -> str | None:
        """The scheduler's name, as the operator knows it."""
        return operator.flag(self.flag) or None


def gang_flags() -> dict[str, GangFlag]:
    """By program."""
    return {one.program: one for one in registry.provided("read", GangFlag)}


def operator_family(operator: Controller | None) -> Family | None:
    """The scheduler for which the operator makes groups, unless a job says otherwise."""
    if operator is None or (flag := gang_flags().get(operator.program)) is None:
        return None
    name = flag.asks_for(operator)
    return None if name is None else family_known_as(name, operator.program)
