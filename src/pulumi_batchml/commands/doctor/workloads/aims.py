"""What a workload says of the platform's pools, scheduler and queues."""

from functools import cached_property

from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.commands.doctor.workloads.read import Workload
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS


class Aims:
    """Reads workloads as the guard's policies do."""

    def __init__(self, target: Target) -> None:
        self.target, self.scheduler = target, SCHEDULERS[target.spec.scheduler.name]
        self.needs = self.scheduler.guard_needs(target.spec.scheduler)
        self.installs_scheduler = target.spec.scheduler.mode == "install"

    @cached_property
    def our_queues(self) -> set[str]:
        listed = (annotation(obj, labels.QUEUES) for obj in self.target.plan.objects())
        return {queue for queues in listed if queues for queue in queues.split(", ")}

    def is_scheduled(self, pod: Manifest) -> bool:
        return bool(pod.get("schedulerName") == self.needs.scheduler_name)

    def queue(self, workload: Workload) -> str | None:
        source = workload.source
        marks = (dig(one.value, "metadata", *self.needs.queue_mark) for one in source.templates)
        named = (
            source.gang.queue if source.gang and self.needs.jobs_name_queue else next(marks, None)
        )
        return named and self.needs.listed_as(named)


def selected_pool(pod: Manifest) -> str | None:
    pool: str | None = dig(pod, "nodeSelector", labels.POOL)
    return pool
