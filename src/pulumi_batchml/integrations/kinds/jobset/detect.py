"""How JobSet shows among a cluster's objects and Helm releases."""

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.releases import KnownChart, one_deployment
from pulumi_batchml.check.analysis.system_pods import ReleasePods, in_section
from pulumi_batchml.integrations.kinds.jobset.read import JOBSET

_CONTROLLER = in_section("jobset-controller", "controller", cpu="500m", memory="128Mi")

PROVIDES = (
    Program(JOBSET, r"jobset(?:-controller(?:-manager)?)?"),
    KnownChart("jobset", one_deployment("jobset")),
    ReleasePods("jobset", [_CONTROLLER]),
)
