"""Each replica of a LeaderWorkerSet holds all of its own ranks."""

from pulumi_batchml.check.rules.training_facts import TrainingFacts
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.lws.read import LWS


class _Lws(TrainingFacts):
    def has_all_peers(self, gang: Gang, role: Role) -> bool:
        return True


PROVIDES = (_Lws(LWS),)
