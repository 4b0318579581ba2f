"""What `why` must know of a Volcano Job."""

from pulumi_batchml.commands.why.kinds import KindDiagnosis
from pulumi_batchml.core.kube.objects import Manifest, dig


def _claims(job: Manifest) -> list[str | None]:
    return [dig(volume, "volumeClaimName") for volume in dig(job, "spec", "volumes") or ()]


PROVIDES = (
    KindDiagnosis(
        ("batch.volcano.sh/v1alpha1", "Job"),
        short_names=("vcjob", "vj"),
        resume_command="vcctl job resume -n {namespace} -N {name}",
        claims=_claims,
    ),
)
