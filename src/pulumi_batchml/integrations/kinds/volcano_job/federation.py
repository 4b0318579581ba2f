"""A Volcano Job in a federation."""

from pulumi_batchml.core.jobs.federation import BuiltIn, FederatedKind, Operation
from pulumi_batchml.integrations.kinds.volcano_job.kind import VOLCANO_JOB

PROVIDES = (
    FederatedKind(
        VOLCANO_JOB,
        __package__,
        retention=["retention"],
        state=".status.state.phase",
        short_names=["vcjob"],  # `job` is Kubernetes' own.
    ),
    BuiltIn(
        VOLCANO_JOB.api_version,
        VOLCANO_JOB.kind,
        {Operation.ROLES: None, Operation.STATUS: "1.16.0", Operation.HEALTH: "1.16.0"},
    ),
)
