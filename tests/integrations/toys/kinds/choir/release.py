from pulumi_batchml.core.release import OperatorRelease

CHOIR_RELEASE = OperatorRelease(
    "Choir operator", "2.0.0", "`operators: [choir]`", name="choir", namespace="choir-system"
)

PROVIDES = (CHOIR_RELEASE,)
