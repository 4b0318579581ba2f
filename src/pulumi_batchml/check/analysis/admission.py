"""What changes gang pods as they are admitted: our guard, or anything that does its work."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pulumi_batchml.check.analysis.controllers import GUARD
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.placement import selects
from pulumi_batchml.core.kube.shapes import LABEL_SELECTOR, check_shape
from pulumi_batchml.core.kube.unknown import is_unknown, otherwise
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.controller import Controller

NAMESPACE = ("", "Namespace")
API = "admissionregistration.k8s.io"
WEBHOOKS = (API, "MutatingWebhookConfiguration")

_RULES = [{"operations": list, "resources": list}]
_MATCH = {"namespaceSelector": LABEL_SELECTOR, "resourceRules": _RULES}


class Cure(Enum):
    """A change to pods: the request in which it is made, and a word that any policy for it has."""

    REVEAL = ("UPDATE", "pods/status", "Unschedulable")
    FORGET_TASK_GROUPS = ("UPDATE", "pods/status", "task-groups")
    GATE = ("CREATE", "pods", "queue-allocation-gate")
    PROTECT = ("CREATE", "pods", "do-not-disrupt")


_OF_STATUS = {Cure.REVEAL, Cure.FORGET_TASK_GROUPS}


@dataclass(frozen=True)
class Mutator:
    """An object that makes those changes, in the namespaces that all its selectors take."""

    entry: Entry
    cures: frozenset[Cure]
    selectors: Sequence[Any]


class Admission:
    """The mutators among a cluster's objects."""

    def __init__(self, inventory: Inventory, controllers: Sequence[Controller]) -> None:
        self._inventory = inventory
        self.guard = next((c for c in controllers if c.program == GUARD), None)
        self.mutators: list[Mutator] = []
        self._answers: dict[tuple[Cure, str | None], bool] = {}
        readers = {
            WEBHOOKS: self._webhooks,
            (API, "MutatingAdmissionPolicy"): self._policy,
            ("kyverno.io", "ClusterPolicy"): self._kyverno,
        }
        for kind, read in readers.items():
            for entry in inventory.of(kind):
                with inventory.reading(entry):
                    self.mutators += [mutator for mutator in read(entry) if mutator.cures]

    def is_guarded(self, namespace: str | None) -> bool:
        """Whether the namespace is marked for our guard, whose own state has a rule of its own."""
        found = self._inventory.find(NAMESPACE, namespace or "")
        return found is not None and labels.GUARDED in found.labels

    @property
    def guard_gates(self) -> bool:
        """Whether our guard is among the objects, and gates new pods."""
        if self.guard:
            return bool(self.guard.flag("queue-gate"))
        return any(Cure.GATE in mutator.cures for mutator in self._own_policies())

    def _own_policies(self) -> list[Mutator]:
        return [one for one in self.mutators if one.entry.name.startswith(f"{labels.GUARD}-")]

    def applies(self, cure: Cure, namespace: str | None) -> bool:
        if (cure, namespace) not in self._answers:
            self._answers[cure, namespace] = self._applies(cure, namespace)
        return self._answers[cure, namespace]

    def _applies(self, cure: Cure, namespace: str | None) -> bool:
        if cure in self._guard_cures() and self.is_guarded(namespace):
            return True
        found = self._inventory.find(NAMESPACE, namespace or "")
        labels = {**found.labels, "kubernetes.io/metadata.name": namespace} if found else None
        return any(
            cure in mutator.cures
            and (labels is None or all(selects(s, labels) for s in mutator.selectors))
            for mutator in self.mutators
        )

    def _guard_cures(self) -> set[Cure]:
        if self._own_policies():  # They can be read.
            return set()
        gates = self.guard is None or Cure.GATE.value[2] in (self.guard.flag("queue-gate") or "")
        return {Cure.REVEAL, Cure.FORGET_TASK_GROUPS, Cure.PROTECT, *([Cure.GATE] if gates else [])}

    def _webhooks(self, entry: Entry) -> list[Mutator]:
        """A webhook's code cannot be seen. Few have any other reason to touch a pod's status."""
        shape = [{"namespaceSelector": LABEL_SELECTOR, "rules": _RULES}]

        def possible(webhook: Manifest) -> set[Cure]:
            if entry.name != labels.GUARD:
                return _OF_STATUS
            is_forget = str(webhook.get("name")).startswith("forget")
            return self._guard_cures() - {Cure.REVEAL if is_forget else Cure.FORGET_TASK_GROUPS}

        webhooks = check_shape(entry.value, ("webhooks",), shape)
        return [
            Mutator(
                entry,
                frozenset(c for c in possible(webhook) if _covers(webhook.get("rules"), c)),
                [webhook.get("namespaceSelector")],
            )
            for webhook in (() if is_unknown(webhooks) else webhooks or ())
        ]

    def _policy(self, entry: Entry) -> list[Mutator]:
        match: Any = otherwise(check_shape(entry.value, ("spec", "matchConstraints"), _MATCH), {})
        text = repr(entry.at("spec"))
        cures = frozenset(
            c for c in Cure if c.value[2] in text and _covers(match.get("resourceRules"), c)
        )
        selectors = [
            dig(check_shape(binding.value, ("spec", "matchResources"), _MATCH), "namespaceSelector")
            for binding in self._inventory.of((API, "MutatingAdmissionPolicyBinding"))
            if is_unknown(name := binding.at("spec", "policyName")) or name == entry.name
        ]
        # Its binding may be declared elsewhere.
        return [
            Mutator(entry, cures, [match.get("namespaceSelector"), s]) for s in selectors or [None]
        ]

    def _kyverno(self, entry: Entry) -> list[Mutator]:
        rules = entry.at("spec", "rules")
        text = repr([dig(rule, "mutate") for rule in rules]) if isinstance(rules, list) else ""
        return [Mutator(entry, frozenset(cure for cure in Cure if cure.value[2] in text), [])]


def _covers(rules: Any, cure: Cure) -> bool:
    operation, resource, _ = cure.value
    return any(
        {operation, "*"} & set(map(str, rule.get("operations") or ()))
        and resource in (rule.get("resources") or ())
        for rule in rules or ()
    )
