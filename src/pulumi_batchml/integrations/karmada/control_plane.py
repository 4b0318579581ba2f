"""Karmada as a federation's control plane."""

from pathlib import Path

from pulumi_batchml.core.federation import ControlPlane, Fleet
from pulumi_batchml.core.model.plan import Part, Plan
from pulumi_batchml.integrations.karmada import plan
from pulumi_batchml.integrations.karmada.release import KARMADA_RELEASE
from pulumi_batchml.spec.federation import FederationSpec


class KarmadaControlPlane(ControlPlane):
    rule_topic = KARMADA_RELEASE.title

    def render(self, fleet: Fleet, folder: Path) -> Plan:
        return plan.render_federation(fleet, folder)

    def render_host(self, spec: FederationSpec, folder: Path) -> Plan:
        return plan.render_host(spec, folder)

    def is_on_member(self, part: Part) -> bool:
        return part.component == plan.MEMBER_ACCESS

    def cluster_of(self, part: Part) -> str:
        if self.is_on_member(part):
            return f"member {part.name}"
        return "Karmada's host" if part.component == plan.KARMADA else "the control plane"


PROVIDES = (KarmadaControlPlane(),)
