"""What `why` must know of a SparkApplication."""

from pulumi_batchml.commands.why.kinds import KindDiagnosis

PROVIDES = (
    KindDiagnosis(
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication"),
        short_names=("sparkapp",),
        fails_if_refused=True,
    ),
)
