"""A cluster on which a rule fires, and the nearest on which it must not."""

from dataclasses import dataclass

from tests.support import clusters as c

VOLCANO = [c.pool(), c.node_class(), c.queue(), c.volcano_config(), c.REVEAL, c.GATE]
YUNIKORN = [c.pool(), c.node_class(), c.yunikorn_config(), c.FORGET]
KAI = [c.pool(), c.node_class(), c.kai_queue()]
BARE = [c.pool(), c.node_class()]


@dataclass(frozen=True)
class Case:
    rule: str
    severity: str
    bad: list
    good: list
    complete: bool = False


def on(base, without=()):
    """Makes cases whose objects join those of `base`, or replace the one of their kind and name."""

    def key(obj):
        return obj["apiVersion"], obj["kind"], obj["metadata"]["name"]

    def cluster(*groups):
        objects = [
            one for group in groups for one in (group if isinstance(group, list) else [group])
        ]
        kept = [one for one in base if one not in without]
        return list({key(one): one for one in [*kept, *objects]}.values())

    def case(rule, severity, bad, good, both=None, complete=False):
        return Case(rule, severity, cluster(both or [], bad), cluster(both or [], good), complete)

    return case
