"""Rules about how the controllers around a scheduler are installed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import INTEGRATIONS, rule
from pulumi_batchml.check.rules.subjects import controllers
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.integrations import registry


@dataclass(frozen=True)
class HelmHook:
    """An object that a controller needs, and that its chart makes in a hook."""

    program: str
    kind: str
    """Of the core API."""
    name_for: Callable[[Entry, Inventory], str | None]
    """By the controller's Deployment. None: it needs none, or something else will make it."""
    outcome: str
    """What happens without it."""


def _hooks() -> dict[str, HelmHook]:
    return {hook.program: hook for hook in registry.provided("rules", HelmHook)}


def _hooked(snapshot: Snapshot) -> list[Controller]:
    return controllers(*_hooks())(snapshot)


@rule("chart-hooks-run", ERROR, _hooked, INTEGRATIONS)
def hooks_run(controller: Controller, snapshot: Snapshot) -> Iterator[Fault]:
    """Volcano's certificate and YuniKorn's ServiceAccount come from Helm hooks, which Pulumi's
    helm.v4.Chart and helm template --no-hooks leave out.

    Fix: install the chart as a Helm release.
    """
    entry, inventory = controller.entry, snapshot.inventory
    if entry.runs_hooks or entry.at("metadata", "uid"):  # A live cluster's Secrets are never read.
        return
    hook = _hooks()[controller.program]
    name = hook.name_for(entry, inventory)
    if name and not inventory.find(("", hook.kind), name, entry.namespace):
        yield fault(
            entry,
            f"needs the {hook.kind} {name}, which a hook makes and the input lacks; without it "
            f"{hook.outcome}",
            "install the chart as a Helm release, in Pulumi a helm.v3.Release, with its hooks",
            severity=error_if(entry.runs_hooks is False or Complete.REST in snapshot.complete),
        )
