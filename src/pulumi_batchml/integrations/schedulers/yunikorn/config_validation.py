"""What YuniKorn requires of a partition beyond its keys and types."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.quantity import format_quantity
from pulumi_batchml.core.kube.resources import Resources, passed, total
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.schedulers.yunikorn.config_schema import amounts

ROOT = "root"
RULES = ("provided", "user", "fixed", "tag")

_QUEUE_NAME = re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}")
_NAMES = {
    "users": re.compile(r"[_a-zA-Z][a-zA-Z0-9:#/_.@-]*\$?"),
    "groups": re.compile(r"[_a-zA-Z][a-zA-Z0-9:_.-]*"),
}
_APPLICATIONS = "maxapplications"

# The bounds on each user and group, from the queues above.
Inherited = Mapping[tuple[str, str], Resources]
# The path and the max of each queue above, from root down.
Line = Sequence[tuple[str, Resources]]


class TreeError(InputError):
    """A queue that has more than one above it."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.fix = fix


def validated_root(partition: Manifest) -> Manifest:
    """The partition's root queue, which YuniKorn adds where it is left out."""
    if (queues := partition.get("queues")) is None:
        raise InputError("a partition has no queues")
    is_written = len(queues) == 1 and queues[0].get("name", "").lower() == ROOT
    root = (queues[0] if is_written else {"queues": queues}) | {"name": ROOT, "parent": True}
    if root.get("resources"):
        raise InputError("root may have no resources; set them on the queues below it")
    if (
        partition.get("limits")
        and root.setdefault("limits", partition["limits"]) != partition["limits"]
    ):
        raise InputError("the partition's limits differ from root's")
    _check_queue(root, ROOT, [], {})
    for rule in partition.get("placementrules", ()):
        _check_rule(rule)
        _check_fixed_target(rule, root)
    if dig(partition, "nodesortpolicy", "type") not in (None, "", "fair", "binpacking"):
        raise InputError("nodesortpolicy.type must be fair or binpacking")
    return root


def _check_queue(queue: Manifest, path: str, line: Line, limits: Inherited) -> Resources:
    """Returns what the queue is guaranteed, itself or through its children."""
    guaranteed, most = (amounts(dig(queue, "resources", key)) for key in ("guaranteed", "max"))
    _check_within(guaranteed, most, f"{path} guarantees more than its max of")
    for other, bounds in reversed(line):
        for name in passed(most, bounds):
            raise TreeError(
                f"{path} has a larger max than {other} above it, in {name}",
                f"lower the max of {name} in {path} to {format_quantity(bounds[name])}, or raise "
                f"that in {other} to {format_quantity(most[name])}",
            )
    for acl in ("adminacl", "submitacl"):
        if len(queue.get(acl, "").split()) > 2:
            raise InputError(f"the {acl} of {path} must be users, one space, then groups")
    limits = _check_limits(queue, path, most, limits)

    children = queue.get("queues", ())
    names = [child.get("name", "") for child in children]
    if len({name.lower() for name in names}) < len(names):
        raise InputError(f"{path} has two queues of one name")
    for name, child in zip(names, children, strict=True):
        if not _QUEUE_NAME.fullmatch(name):
            raise InputError(f"{name!r} is no queue name: use up to 64 of a-z, 0-9 and _:#/@-")
        if queue.get(_APPLICATIONS) and not 0 < child.get(_APPLICATIONS, 0) <= queue[_APPLICATIONS]:
            raise InputError(f"{path}.{name} needs a {_APPLICATIONS} no larger than its parent's")
    line = [*line, (path, most)]
    below = total(_check_queue(c, f"{path}.{c['name']}", line, limits) for c in children)
    maxima = ((other, "max", bounds) for other, bounds in reversed(line))
    for other, key, bounds in [(path, "guaranteed", guaranteed), *maxima]:
        for name in passed(below, bounds):
            bound = "its max of" if key == "max" else "it does, of"
            raise TreeError(
                f"the queues under {path} guarantee more than {bound} {name}",
                f"raise the {key} of {name} in {other} to {format_quantity(below[name])}, or lower "
                f"what the queues under {path} guarantee to {format_quantity(bounds[name])} in all",
            )
    return guaranteed if any(guaranteed.values()) else below


def _check_within(wanted: Resources, bounds: Resources, problem: str) -> None:
    for name in passed(wanted, bounds):
        raise InputError(f"{problem} {name}")


def _check_limits(queue: Manifest, path: str, most: Resources, above: Inherited) -> Inherited:
    own: dict[tuple[str, str], Resources] = {}
    for limit in queue.get("limits", ()):
        bounds = amounts(limit.get("maxresources"))
        applications = limit.get(_APPLICATIONS, 0)
        if not (limit.get("users") or limit.get("groups")):
            raise InputError(f"a limit of {path} names no user or group")
        if not (any(bounds.values()) if bounds else applications):
            raise InputError(f"a limit of {path} has no bound above 0")
        bounds |= {_APPLICATIONS: applications} if applications else {}
        of_queue = {_APPLICATIONS: queue[_APPLICATIONS]} if queue.get(_APPLICATIONS) else {}
        _check_within(bounds, {**most, **of_queue}, f"a limit of {path} is above the queue's own")
        for kind, pattern in _NAMES.items():
            for name in limit.get(kind, ()):
                if name != "*" and not pattern.fullmatch(name):
                    raise InputError(f"a limit of {path} has the invalid name {name!r}")
                if (kind, name) in own or (kind, "*") in own:
                    raise InputError(f"the limits of {path} name {name} twice, or after *")
                outer = above.get((kind, name), above.get((kind, "*"), {}))
                unbounded = {} if applications else {_APPLICATIONS: outer.get(_APPLICATIONS, 0) + 1}
                problem = f"the limit on {name} in {path} is above that of a queue above it, in"
                _check_within(bounds | unbounded, outer, problem)
                own[kind, name] = {**above.get((kind, name), {}), **bounds}
        if [name for kind, name in own if kind == "groups"] == ["*"]:
            raise InputError(f"the limits of {path} need a named group before the group *")
    return {**above, **own}


def _check_rule(rule: Manifest) -> None:
    if rule.get("name", "").lower() not in RULES:
        raise InputError(f"there is no placement rule {rule.get('name')}; use {', '.join(RULES)}")
    if rule["name"].lower() in ("fixed", "tag") and not rule.get("value"):
        raise InputError(f"the placement rule {rule['name']} needs a value")
    if "parent" in rule:
        if rule["name"] == "fixed" and rule["value"].startswith(ROOT):
            raise InputError(f"the fixed rule for {rule['value']} starts at root, and has a parent")
        _check_rule(rule["parent"])
    choice = rule.get("filter", {})
    if choice.get("type", "").lower() not in ("", "allow", "deny"):
        raise InputError("a placement rule's filter must have the type allow or deny")
    for kind, pattern in _NAMES.items():
        names = choice.get(kind, ())
        if len(names) == 1 and not pattern.fullmatch(names[0]) and not _is_pattern(names[0]):
            raise InputError(f"a placement rule's filter has {names[0]!r}, neither name nor regex")


def _is_pattern(text: str) -> bool:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError):
        return False
    return bool(set(text) & set("^$*+?()[{}|"))


def _check_fixed_target(rule: Manifest, root: Manifest) -> None:
    chain = [rule]
    while "parent" in chain[0]:
        chain.insert(0, chain[0]["parent"])
    fixed: list[str] = []
    for step in chain:
        if step["name"] != "fixed":
            break
        fixed += step["value"].lower().split(".")
    if not fixed:
        return
    steps = fixed[1:] if fixed[0] == ROOT else fixed
    target = ".".join([ROOT, *steps])
    queue = _descend(root, steps, target, bool(rule.get("create")))
    needs_parent = any(step["name"] != "fixed" for step in chain)
    if queue is not None and bool(queue.get("parent")) != needs_parent:
        kind = "marked as a parent" if needs_parent else "a leaf"
        raise InputError(f"a placement rule leads to {target}, which is not {kind}")


def _descend(queue: Manifest, steps: Sequence[str], target: str, create: bool) -> Any:
    for step in steps:
        children = {child["name"]: child for child in queue.get("queues", ())}
        if step not in children:
            if not (create and (children or queue.get("parent"))):
                raise InputError(f"a placement rule leads to {target}, which it cannot create")
            return None
        queue = children[step]
    return queue
