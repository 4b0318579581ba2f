from dataclasses import replace

from pulumi_batchml.integrations.schedulers.abacus.release import ABACUS_RELEASE

from pulumi_batchml.core.jobs.family import Family

QUEUE = "abacus.example/queue"


class AbacusFamily(Family):
    release = ABACUS_RELEASE
    pod_name = "abacus"
    queue_mark = ("labels", QUEUE)
    pod_marks = (QUEUE,)
    group_kinds = (("abacus.example", "PodGroup"),)

    def interpret(self, gang):
        """It groups the pods of any job by their owner."""
        return replace(gang, is_grouped=True)


ABACUS = AbacusFamily("Abacus")

PROVIDES = (ABACUS,)
