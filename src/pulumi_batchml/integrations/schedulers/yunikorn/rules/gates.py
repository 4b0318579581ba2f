"""Rules about YuniKorn behind somebody else's scheduling gate. Ours sees to all three."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis.admission import API, NAMESPACE
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import UNDECIDED, WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_on, when
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import selects
from pulumi_batchml.core.kube.shapes import LABEL_SELECTOR, check_shape
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_PARAMETERS,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN
from pulumi_batchml.integrations.schedulers.yunikorn.rules.gangs import (
    DAY,
    TIMEOUT,
    WEEK,
    timeout_of,
)
from pulumi_batchml.integrations.schedulers.yunikorn.setup import YuniKornSetup
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import members_of

_GANGS = gangs_on(YUNIKORN)
_NAME_LABEL = "kubernetes.io/metadata.name"
_GATES = "schedulingGates"
_SPARING = re.compile(r"placeholder|\btg-|serviceaccount:[\w-]*:?yunikorn|yunikorn-admin")
_PLACING = re.compile(r"nodeSelector|nodeAffinity")
_MATCH = {
    "namespaceSelector": LABEL_SELECTOR,
    "objectSelector": LABEL_SELECTOR,
    "resourceRules": [{"operations": list, "resources": list}],
}


@dataclass(frozen=True)
class PodPolicy:
    """An admission policy on pods, known by what it matches and mentions."""

    entry: Entry
    text: str
    """What it does."""
    conditions: str
    matches: Sequence[Any]
    """Its own constraints, and those of its binding."""
    changes: bool
    is_on_create: bool

    def takes(self, gang: Gang, pod_labels: Any, snapshot: Snapshot) -> bool:
        namespace = snapshot.inventory.find(NAMESPACE, gang.namespace or "")
        own = {**(namespace.labels if namespace else {}), _NAME_LABEL: gang.namespace}
        # Of a Namespace that is not in the input, nothing shows that a selector takes it.
        return all(
            selects(dig(match, "objectSelector"), pod_labels)
            and selects(dig(match, "namespaceSelector"), own)
            for match in self.matches
        )

    def takes_pods(self, gang: Gang, snapshot: Snapshot) -> bool:
        pods = ({**role.labels, **role.operator_labels} for role, _ in members_of(gang))
        return any(self.takes(gang, own, snapshot) for own in pods)

    def takes_placeholders(self, gang: Gang, snapshot: Snapshot) -> bool:
        if not self.is_on_create or _SPARING.search(self.conditions + self.text):
            return False
        pods = (group.spec.get("labels") for _, group in members_of(gang))
        return any(self.takes(gang, own, snapshot) for own in pods)


def _policies(snapshot: Snapshot) -> list[PodPolicy]:
    inventory, found = snapshot.inventory, []
    for kind in ("MutatingAdmissionPolicy", "ValidatingAdmissionPolicy"):
        for entry in inventory.of((API, kind)):
            if not entry.name.startswith(labels.GUARD.partition("-")[0]):
                with inventory.reading(entry):
                    policy = attempt(_policy, entry, inventory.of((API, f"{kind}Binding")))
                    found += [policy] if isinstance(policy, PodPolicy) else []
    return found


def _policy(entry: Entry, bindings: Sequence[Entry]) -> PodPolicy | None:
    match = check_shape(entry.value, ("spec", "matchConstraints"), _MATCH)
    rules = (
        one for one in dig(match, "resourceRules") or () if "pods" in (one.get("resources") or ())
    )
    operations = {str(name) for one in rules for name in one.get("operations") or ()}
    bound = [one for one in bindings if one.at("spec", "policyName") == entry.name]
    changes = entry.kind[1].startswith("Mutating")
    denying = [one for one in bound if "Deny" in str(one.at("spec", "validationActions"))]
    if not operations or (bound and not (changes or denying)):
        return None
    matches = [
        check_shape(one.value, ("spec", "matchResources"), _MATCH) for one in denying or bound
    ]
    return PodPolicy(
        entry,
        repr([entry.at("spec", key) for key in ("variables", "mutations", "validations")]),
        repr(entry.at("spec", "matchConditions") or ""),
        [match, *matches[:1]],
        changes,
        bool(operations & {"CREATE", "*"}),
    )


@rule("yk-gate-placeholders", WARNING, when(_policies, _GANGS), YUNIKORN, decides_fit=True)
def gate_placeholders(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Placeholders are pods in the job's namespace, and inherit no scheduling gate. A policy that
    gates them holds the gang a second time. One that refuses ungated pods makes YuniKorn drop the
    gang, even under Hard.

    Fix: spare the pods that YuniKorn's ServiceAccount creates.
    """
    for policy in snapshot.once(_policies):
        if _GATES in policy.text and policy.takes_placeholders(gang, snapshot):
            problem = "also refuses YuniKorn's placeholders, so its gangs start pod by pod"
            if policy.changes:
                problem = (
                    "also gates YuniKorn's placeholders, and a gang waits until they are let go"
                )
            is_unsure = "metadata" in policy.conditions or "userInfo" in policy.conditions
            if is_unsure:
                problem += ", unless its matchConditions spare them"
            scheduler = snapshot.setups.of(YuniKornSetup).controller
            account = f"{(scheduler and scheduler.entry.namespace) or 'yunikorn'}:yunikorn-admin"
            fix = (
                "add the matchCondition request.userInfo.username != "
                f"'system:serviceaccount:{account}'"
            )
            severity = UNDECIDED if is_unsure else WARNING
            yield fault(policy.entry, problem, fix, ("spec",), [gang.entry], severity)


@rule(
    "yk-gate-timeout",
    WARNING,
    _GANGS,
    YUNIKORN,
    unless=("yk-gate-placeholders", "yk-timeout-covers-launch", "yk-hard-recreated-pods"),
)
def gate_timeout(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """YuniKorn takes the first pod's age off the gang's timeout, so time at a scheduling gate
    counts. A gang that has waited longer times out as soon as it has its first node.

    Fix: give it a timeout of days, or have the gate add the pod's age when it lets the pod go.
    """
    roles = [role for role, _ in members_of(gang)]
    gating = [
        policy.entry
        for policy in snapshot.once(_policies)
        if policy.changes and _GATES in policy.text and policy.takes_pods(gang, snapshot)
    ]
    own = [gate for role in roles for gate in role.pod_spec.get(_GATES) or ()]
    is_gated = gating or any(dig(gate, "name") != labels.QUOTA_GATE for gate in own)
    if not is_gated or snapshot.setups.of(YuniKornSetup).is_gated(gang):
        return
    if (timeout := timeout_of(gang)) < DAY:
        problem = (
            f"waits at a scheduling gate, and after {timeout} s there it will time out at its "
            "first node"
        )
        fix = f"put {TIMEOUT}={WEEK} into {YUNIKORN_PARAMETERS}"
        path = ("metadata", "annotations", YUNIKORN_PARAMETERS)
        yield gang_fault(gang, problem, fix, path, gating, role=roles[0])


@rule("yk-gate-placement", WARNING, when(_policies, _GANGS), YUNIKORN, decides_fit=True)
def gate_placement(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Placeholders take their selector only from the task group. If one is added to the pods alone,
    as a gate does that picks a zone, the placeholders take other nodes, and the pods hang beside
    them.

    Fix: write the same selector into the task groups, in the same change.
    """
    for policy in snapshot.once(_policies):
        placing = _PLACING.search(policy.text) if policy.changes else None
        if not placing or YUNIKORN_TASK_GROUPS.partition("/")[2] in policy.text:
            continue
        if policy.takes_pods(gang, snapshot) and not policy.takes_placeholders(gang, snapshot):
            problem = (
                f"gives pods a {placing[0]} that their placeholders do not get, so those may hold "
                "nodes that the pods cannot use"
            )
            fix = f"have it write the same into {YUNIKORN_TASK_GROUPS}"
            yield fault(policy.entry, problem, fix, ("spec", "mutations"), [gang.entry])
