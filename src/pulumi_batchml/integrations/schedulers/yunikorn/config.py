"""YuniKorn's queues.yaml, as queues."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pulumi_batchml.core.kube.config_text import parse_config
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.resources import CPU
from pulumi_batchml.core.kube.source import FileError
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.schedulers.yunikorn.config_schema import VCORE, amounts, decoded
from pulumi_batchml.integrations.schedulers.yunikorn.config_validation import (
    ROOT,
    TreeError,
    validated_root,
)

FILE = "queues.yaml"


@dataclass(frozen=True)
class YuniKornQueue(Queue):
    """Its name is its whole path, in lower case."""

    written: Manifest = field(default_factory=dict)
    properties: Mapping[str, str] = field(default_factory=dict)
    """Its own, over those that it inherits."""
    admits_anyone: bool = False
    """Whether it or a queue above it grants access to somebody."""
    template: Manifest = field(default_factory=dict)
    """For queues that placement rules create below it."""

    @property
    def max_applications(self) -> int:
        return int(self.written.get("maxapplications", 0))

    @property
    def is_gated(self) -> bool:
        """Whether it is a queue of ours behind the gate. Each slot of release 0.1.0 had a size."""
        leaves = self.written.get("queues", ())
        has_slots = any(labels.QUEUE_NODES in leaf.get("properties", ()) for leaf in leaves)
        return bool(self.pool and leaves and self.parent == ROOT and not has_slots)

    @property
    def jobs_at_once(self) -> int | None:
        return None if self.is_gated else self.max_applications

    def child(self, written: Manifest) -> "YuniKornQueue":
        guaranteed, most = (_resources(dig(written, "resources", k)) for k in ("guaranteed", "max"))
        properties = {**self.properties, **written.get("properties", {})}
        return YuniKornQueue(
            name=f"{self.name}.{written['name'].lower()}".removeprefix("."),
            ceiling=most if any(most.values()) else {},  # All zeros mean no limit.
            each_user=_of_each_user(written.get("limits", ())),
            assured={},
            deserved=guaranteed,
            pool=properties.get(labels.POOL),
            team=properties.get(labels.TEAM),
            nodes=_nodes(properties.get(labels.QUEUE_NODES)),
            entry=self.entry,
            parent=self.name or None,
            is_leaf=not (written.get("parent") or written.get("queues")),
            written=written,
            properties=properties,
            admits_anyone=self.admits_anyone
            or any(written.get(acl, "").strip() for acl in ("submitacl", "adminacl")),
            template=written.get("childtemplate", self.template),
        )


@dataclass(frozen=True)
class YuniKornConfig:
    """Its default partition. Empty, with a `fault`, if the scheduler would not load the file."""

    queues: Mapping[str, YuniKornQueue] = field(default_factory=dict)
    rules: Sequence[Manifest] = ()
    preempts: bool | None = None
    """None: left at its default, which is on."""
    packs_nodes: bool = False
    fault: str | None = None
    fix: str | None = None


def parse_yunikorn_config(text: object, entry: Entry | None = None) -> YuniKornConfig:
    try:
        return _parse(text, entry)
    except FileError as error:
        return YuniKornConfig(fault=f"its line {error.line or 1} {error.problem}")
    except TreeError as error:
        return YuniKornConfig(fault=str(error), fix=error.fix)
    except InputError as error:
        return YuniKornConfig(fault=str(error))


def _parse(text: object, entry: Entry | None) -> YuniKornConfig:
    written = decoded(parse_config(text, FILE)).get("partitions", ())
    partitions = {(p.get("name") or "default").lower(): (p, validated_root(p)) for p in written}
    if len(partitions) < len(written):
        raise InputError("two partitions have one name")
    if "default" not in partitions:
        raise InputError("there is no partition named default, the only one that pods go to")
    partition, root = partitions["default"]
    above_root = YuniKornQueue("", {}, {}, {}, None, None, {}, entry)
    return YuniKornConfig(
        queues={queue.name: queue for queue in _tree(above_root.child(root | {"name": ROOT}))},
        rules=partition.get("placementrules") or [{"name": "provided"}],
        preempts=dig(partition, "preemption", "enabled"),
        packs_nodes=dig(partition, "nodesortpolicy", "type") == "binpacking",
    )


def _tree(queue: YuniKornQueue) -> Iterator[YuniKornQueue]:
    yield queue
    for written in queue.written.get("queues", ()):
        yield from _tree(queue.child(written))


def _nodes(text: str | None) -> dict[str, int]:
    """YuniKorn checks no property, so one that cannot be read says nothing."""
    try:
        return {pool: int(count) for pool, count in json.loads(text or "{}").items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return {}


def _of_each_user(limits: Sequence[Manifest]) -> dict[str, int]:
    """Nothing where some users have limits of their own, since who submits a job is not known."""
    of_users = [limit for limit in limits if limit.get("users")]
    if [limit["users"] for limit in of_users] != [["*"]]:
        return {}
    return _resources(of_users[0].get("maxresources"))


def _resources(written: Manifest | None) -> dict[str, int]:
    """Under the names that pods use. A bound on `cpu` binds nothing."""
    return {CPU if k == VCORE else k: n for k, n in amounts(written).items() if k != CPU}
