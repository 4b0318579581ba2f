"""Rules about YuniKorn's own settings and queues."""

import re
from collections.abc import Iterator, Sequence

from pulumi_batchml.check.analysis.admission import NAMESPACE
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.subjects import controllers, gangs_on
from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.inventory import DEFAULT_NAMESPACE, Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.resources import CPU
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.integrations.schedulers.yunikorn.config import YuniKornQueue
from pulumi_batchml.integrations.schedulers.yunikorn.config_schema import amounts
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN
from pulumi_batchml.integrations.schedulers.yunikorn.setup import (
    ADMISSION,
    CONFIG_PATH,
    YuniKornSetup,
)

_PROCESS = "admissionController.filtering.processNamespaces"
_BYPASS = "admissionController.filtering.bypassNamespaces"
_SWITCH = "yunikorn.apache.org/namespace.enableYuniKorn"


def _configured(snapshot: Snapshot) -> list[YuniKornSetup]:
    return (
        [snapshot.setups.of(YuniKornSetup)]
        if snapshot.setups.of(YuniKornSetup).config_entry
        else []
    )


@rule("yk-queues-valid", ERROR, _configured, YUNIKORN, decides_fit=True)
def queues_valid(setup: YuniKornSetup, snapshot: Snapshot) -> Iterator[Fault]:
    """A queues.yaml that fails YuniKorn's validation stops it at start, and on a reload is only
    logged.

    Fix: correct the file. Its keys are lower case, and its amounts whole numbers.
    """
    if setup.config and setup.config.fault:
        problem = f"has a queues.yaml that YuniKorn refuses: {setup.config.fault}"
        fix = setup.config.fix or "correct it; until then no queue is checked"
        users = [gang.entry for gang in snapshot.once(gangs_on(YUNIKORN))]
        yield from _fault(setup, problem, fix, users)


@rule("yk-queue-vcore", WARNING, _configured, YUNIKORN)
def queue_vcore(setup: YuniKornSetup, _: Snapshot) -> Iterator[Fault]:
    """YuniKorn calls CPUs vcore in queues, and accepts cpu as a resource that no pod has.

    Fix: write vcore.
    """
    for queue in _queues(setup):
        holders = (queue.written, queue.written.get("childtemplate"))
        if any(
            CPU in (dig(h, "resources", key) or ())
            for h in holders
            for key in ("max", "guaranteed")
        ):
            problem = f"gives {queue.name} an amount of cpu, which bounds nothing"
            yield from _fault(setup, problem, "write vcore instead")


@rule("yk-queue-zero-max", WARNING, _configured, YUNIKORN)
def zero_max(setup: YuniKornSetup, _: Snapshot) -> Iterator[Fault]:
    """A max whose amounts are all 0 is taken for no max.

    Fix: add an amount above 0, of any resource.
    """
    for queue in _queues(setup):
        most = amounts(dig(queue.written, "resources", "max"))
        if most and not any(most.values()):
            problem = f"gives {queue.name} a max of only zeros, which leaves it unlimited"
            yield from _fault(setup, problem, "add an amount above 0, such as memory")


@rule("yk-binpacking", WARNING, _configured, YUNIKORN, KARPENTER, unless=("yk-queues-valid",))
def binpacking(setup: YuniKornSetup, snapshot: Snapshot) -> Iterator[Fault]:
    """By default YuniKorn spreads pods, so nodes seldom empty, and small pods block whole ones.

    Fix: set nodesortpolicy.type to binpacking.
    """
    shrinking = any(not held.pool.is_static for held in snapshot.gang_pools)
    if shrinking and setup.config and not setup.config.packs_nodes:
        problem = "spreads pods over all nodes, so Karpenter can seldom remove one"
        yield from _fault(setup, problem, "set the partition's nodesortpolicy.type to binpacking")


@rule("yk-webhook-scope", ERROR, controllers(ADMISSION), YUNIKORN)
def webhook_scope(webhook: Controller, snapshot: Snapshot) -> Iterator[Fault]:
    """YuniKorn's admission controller overwrites schedulerName, even volcano, everywhere but in
    kube-system. An error where that takes a gang from another scheduler.

    Fix: turn it off, or list the namespaces that it may process.
    """
    setup = snapshot.setups.of(YuniKornSetup)
    holder = setup.holder_of(_PROCESS) or setup.holder_of(_BYPASS) or setup.config_entry
    fix = (
        "set embedAdmissionController to false, or list only the namespaces of YuniKorn's jobs in "
        f"{_PROCESS} of {holder.reference if holder else 'its ConfigMap'}"
    )
    if not setup.has_settings:
        problem = "may take over other namespaces' pods; its ConfigMaps are not in the input"
        yield fault(webhook.entry, problem, fix, severity=UNDECIDED)
        return
    others = [
        g for g in snapshot.gangs if isinstance(g.family, Family) and g.family is not YUNIKORN
    ]
    if taken := [gang for gang in others if takes_over(gang.namespace, snapshot)]:
        problem = (
            f"hands pods that are meant for {taken[0].family} to YuniKorn, which breaks their gang"
        )
        yield fault(webhook.entry, problem, fix, related=[holder, *(gang.entry for gang in taken)])
        return
    own = webhook.entry.namespace
    homes = {"kube-system", *(c.entry.namespace or own for c in snapshot.controllers)} - {own}
    if covered := sorted(str(name) for name in homes if takes_over(name, snapshot)):
        problem = f"takes over the pods of {', '.join(covered)}, which then depend on YuniKorn"
    elif not (setup.setting(_PROCESS) or setup.setting(_BYPASS)):
        problem = "takes over the pods of every namespace but kube-system"
    else:
        return
    yield fault(webhook.entry, problem, fix, related=[holder], severity=WARNING)


def takes_over(namespace: str | None, snapshot: Snapshot) -> bool:
    """Whether YuniKorn's admission controller is there, and changes that namespace's pods."""
    setup, name = snapshot.setups.of(YuniKornSetup), namespace or DEFAULT_NAMESPACE
    if setup.admission is None:
        return False
    found = snapshot.inventory.find(NAMESPACE, name)
    if found and _SWITCH in found.annotations:
        return str(found.annotations[_SWITCH]).lower() == "true"
    allowed, bypassed = setup.setting(_PROCESS), setup.setting(_BYPASS)
    if _matches("^kube-system$" if bypassed is None else bypassed, name):
        return False
    return not allowed or _matches(allowed, name)


def _matches(patterns: object, namespace: str) -> bool:
    try:
        return any(re.search(p.strip(), namespace) for p in str(patterns).split(",") if p.strip())
    except re.error:
        return False


def _queues(setup: YuniKornSetup) -> list[YuniKornQueue]:
    return list(setup.config.queues.values()) if setup.config else []


def _fault(
    setup: YuniKornSetup, problem: str, fix: str, users: Sequence[Entry] = ()
) -> list[Fault]:
    entry = setup.config_entry
    return [fault(entry, problem, fix, CONFIG_PATH, users)] if entry else []
