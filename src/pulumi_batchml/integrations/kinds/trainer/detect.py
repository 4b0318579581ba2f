"""How Trainer shows among a cluster's objects and Helm releases."""

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.integration_kinds import OwnKinds
from pulumi_batchml.check.analysis.releases import KnownChart, one_deployment
from pulumi_batchml.check.analysis.system_pods import ReleasePods, in_section
from pulumi_batchml.integrations.kinds.trainer.read import GROUP, RUNTIME_KINDS, TRAINER

_IMAGE = "trainer-controller-manager"

PROVIDES = (
    Program(TRAINER, _IMAGE),
    KnownChart("kubeflow-trainer", one_deployment(_IMAGE)),
    ReleasePods("kubeflow-trainer", [in_section(f"kubeflow-{_IMAGE}", "manager")]),
    OwnKinds([GROUP], cluster_wide=RUNTIME_KINDS[:1]),
)
