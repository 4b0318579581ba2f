"""The pinned release of JobSet."""

from pulumi_batchml.core.release import Installation

JOBSET_RELEASE = Installation(
    "JobSet",
    "0.12.0",
    "`operators: [trainer]`",
    "sigs.k8s.io/jobset",
    oldest=("0.10.1", "is older than any Trainer that makes gangs depends on"),
    name="jobset",
    namespace="jobset-system",
)

PROVIDES = (JOBSET_RELEASE,)
