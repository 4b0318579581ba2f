"""How a folder's `rules` part adds to the list of rules, whose order is that of the docs."""

from types import ModuleType

from pulumi_batchml.check.rules.rule import Rule
from pulumi_batchml.core.release import Release


class Topic:
    """Rules under a heading, which other folders may use too."""

    def __init__(self, title: str, *rules: Rule) -> None:
        self.title, self.rules = title, rules


class After:
    """Rules that follow the rule of that id, under its heading."""

    def __init__(self, rule_id: str, *rules: Rule) -> None:
        self.rule_id, self.rules = rule_id, rules


class HoldsFor:
    """General rules that were checked against this release. Each has `INTEGRATIONS`."""

    def __init__(self, release: str | Release, *rule_ids: str) -> None:
        self.release, self.rule_ids = str(release), rule_ids


def rules_in(*modules: ModuleType) -> tuple[Rule, ...]:
    return tuple(v for module in modules for v in vars(module).values() if isinstance(v, Rule))
