"""A SparkApplication in a federation."""

from pulumi_batchml.core.jobs.federation import BuiltIn, FederatedKind, Operation, SelfDeletion
from pulumi_batchml.integrations.kinds.spark.kind import SPARK_APPLICATION

PROVIDES = (
    FederatedKind(
        SPARK_APPLICATION,
        __package__,
        roles=["settings", "memory", "roles"],
        references=["settings", "references"],
        forgets_start=True,
        state=".status.applicationState.state",
    ),
    BuiltIn(
        SPARK_APPLICATION.api_version,
        SPARK_APPLICATION.kind,
        {Operation.ROLES: None, Operation.STATUS: "1.16.0", Operation.HEALTH: "1.16.0"},
    ),
    SelfDeletion(
        [(SPARK_APPLICATION.group, SPARK_APPLICATION.kind)], [("spec", "timeToLiveSeconds")]
    ),
)
