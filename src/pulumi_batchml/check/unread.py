"""What an object that was not read could have changed."""

import re
from collections.abc import Sequence

from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.integration_kinds import own_kinds
from pulumi_batchml.check.analysis.misspelt_kinds import is_misspelt
from pulumi_batchml.check.analysis.node_classes import AUTO_MODE_CLASS
from pulumi_batchml.check.analysis.pool_versions import NODE_CLASS_KINDS, POOL_KINDS
from pulumi_batchml.check.analysis.pools import NODE
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.bearing import is_of_cluster, is_of_platform
from pulumi_batchml.check.placeholders import has_placeholder
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.placement import Expression
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.setup import CONFIG_MAP

_TOP = re.compile(r"""^(apiVersion|kind): *["']?([\w./-]+)["']? *(?:#.*)?$""", re.MULTILINE)
_METADATA = re.compile(r"^metadata:(.*(?:\n(?:[ #{].*)?)*)", re.MULTILINE)
_NAMED = r"""(?:^ *\{{ *|, *|\n{indent}){key}: *["']?([\w.-]+)["']? *(?:[,}}#\n]|$)"""
_ANY_NAME = "${name}"
_ON_EVERY_NODE = ("DaemonSet", "NodeOverlay")
_OF_A_NAMESPACE = ("ResourceQuota", "LimitRange")
_STORAGE = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass")


def header_of(document: str) -> Entry | None:
    """The kind, name and namespace that a document's text shows. None: it may be anything."""
    top = dict(found := _TOP.findall(document))
    if len(found) != 2 or len(top) != 2 or top["kind"].endswith("List"):
        return None
    text = match[1] if (match := _METADATA.search(document)) else ""
    indent = first[1] if (first := re.search(r"\n( +)\w", text)) else " "
    name, namespace = (
        match[1] if (match := re.search(_NAMED.format(indent=indent, key=key), text)) else None
        for key in ("name", "namespace")
    )
    return Entry(top | {"metadata": {"name": name or _ANY_NAME, "namespace": namespace}})


def still_complete(complete: Complete, unread: Sequence[Entry | None]) -> Complete:
    """What seems to be missing may be among the documents that could not be read."""
    if complete is not Complete.EVERYTHING or not unread:  # A stack has its platform to itself.
        return complete
    may_be_of_it = any(one is None or is_of_platform(one) or _may_be_config(one) for one in unread)
    return Complete.NOTHING if may_be_of_it else Complete.PLATFORM


class Unread:
    """Objects of which only the kinds and names count. None stands for one that may be anything."""

    def __init__(self, objects: Sequence[Entry | None], snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._may_be_anything = any(one is None or is_misspelt(one.kind) for one in objects)
        self._references = {one.reference for one in objects if one}
        # Another job changes nothing, since each is judged alone.
        self._around = [
            one for one in objects if one and (is_of_cluster(one) or _may_be_config(one))
        ]

    def could_change(self, fit: GangFit) -> bool:
        """Whether that job fits."""
        if self._may_be_anything or not self._references:
            return self._may_be_anything
        own = {one.reference for one in (fit.entry, *fit.gang.related)}
        return not own.isdisjoint(self._references) or any(
            attempt(_bears_on, one, fit, self._snapshot) is not False for one in self._around
        )


def _bears_on(unread: Entry, fit: GangFit, snapshot: Snapshot) -> bool:
    gang, kind = fit.gang, unread.kind
    setup = snapshot.setups[gang.family] if gang.family else None

    def is_among(*names: object) -> bool:
        return has_placeholder(unread.name) or unread.name in names

    if kind in POOL_KINDS:
        return any(
            all(is_among(*e["values"]) for e in term if _names_pools(e))
            for role in fit.roles
            for term in role.placement.terms
        )
    if kind in (*NODE_CLASS_KINDS, AUTO_MODE_CLASS):
        pools = (pool for role in fit.roles for pool in role.landing_pools)
        return is_among(*(pool.at(*NODE, "nodeClassRef", "name") for pool in pools))
    if setup and kind in setup.queue_kinds:
        line = setup.lineage(queue) if (queue := setup.queue_of(gang)) else []
        return is_among(setup.queue_name(gang), *(one.parent for one in line))
    if kind == CONFIG_MAP:
        is_managed = setup is not None or gang.queueing is not None
        return is_managed and (is_of_platform(unread) or _may_be_config(unread))
    if kind[1] == "Namespace":
        return gang.namespace is not None and is_among(gang.namespace)
    if not unread.shares_namespace(gang.namespace) and kind[1] not in _ON_EVERY_NODE:
        return False
    if kind[1] in _STORAGE:
        volumes = (one for role in gang.roles for one in role.pod_spec.get("volumes") or ())
        return any(one.keys() & {"persistentVolumeClaim", "ephemeral"} for one in volumes)
    marks = [*gang.entry.labels, *(key for role in gang.roles for key in role.labels)]
    is_marked = any(str(key).startswith(_own_groups(unread)) for key in marks)
    return is_marked or kind[1] in (*_ON_EVERY_NODE, *_OF_A_NAMESPACE)


def _may_be_config(unread: Entry) -> bool:
    return unread.kind == CONFIG_MAP and has_placeholder(unread.name)


def _names_pools(expression: Expression) -> bool:
    return (expression["key"], expression.get("operator")) == (labels.NODE_POOL, "In")


def _own_groups(unread: Entry) -> tuple[str, ...]:
    """Its API group, if that is an integration's, whose jobs are labelled under it."""
    return tuple(group for own in own_kinds() for group in own.groups if group == unread.kind[0])
