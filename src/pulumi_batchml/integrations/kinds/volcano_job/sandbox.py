"""Volcano's Job in the sandbox. Its controller comes with the scheduler."""

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.sandbox.traits import KindTraits


class VolcanoJobTraits(KindTraits):
    group = "batch.volcano.sh"
    role_label = "volcano.sh/task-spec"

    def outside_templates(self, job: Manifest) -> Manifest:
        names = (dig(volume, "volumeClaimName") for volume in job["spec"].get("volumes") or ())
        return {"volumes": [{"persistentVolumeClaim": {"claimName": name}} for name in names]}

    def drop_own_claims(self, job: Manifest) -> bool:
        volumes = job["spec"].get("volumes") or []
        own = [volume for volume in volumes if dig(volume, "volumeClaim")]
        for volume in own:
            volumes.remove(volume)
        return bool(own)


PROVIDES = (VolcanoJobTraits(),)
