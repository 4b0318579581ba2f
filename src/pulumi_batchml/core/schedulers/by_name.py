"""Every scheduler that the platform knows."""

from collections.abc import Mapping

from pulumi_batchml.core.schedulers.scheduler import Scheduler
from pulumi_batchml.integrations import registry

SCHEDULERS: Mapping[str, Scheduler] = {
    one.name: one for one in registry.provided("install", Scheduler)
}
