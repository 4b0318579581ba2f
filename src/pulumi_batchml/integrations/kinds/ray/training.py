"""What KubeRay tells Ray of its pods."""

from collections.abc import Sequence

from pulumi_batchml.check.rules.training_facts import Setting, TrainingFacts
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.ray.keys import SUBMITTER
from pulumi_batchml.integrations.kinds.ray.read import RAY


class _Ray(TrainingFacts):
    def gpus_that_share_memory(self, gang: Gang) -> int | None:
        return None  # KubeRay mounts it.

    def announced_gpus(self, gang: Gang, role: Role) -> Setting | None:
        """Without either, KubeRay passes on the container's limit."""
        for keys in (("resources", "GPU"), ("rayStartParams", "num-gpus")):
            path = (*role.path[:-1], *keys)
            if (value := gang.entry.at(*path)) is not None:
                return Setting(".".join(keys), value, path)
        return None

    def ending_roles(self, gang: Gang) -> Sequence[Role]:
        return [role for role in gang.roles if role.name == SUBMITTER and role.starts_later]


PROVIDES = (_Ray(RAY),)
