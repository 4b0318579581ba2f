"""Every scheduler that the platform knows."""

from collections.abc import Mapping

from pulumi_batchml.schedulers.scheduler import Scheduler
from pulumi_batchml.schedulers.volcano import Volcano

SCHEDULERS: Mapping[str, Scheduler] = {scheduler.name: scheduler for scheduler in (Volcano(),)}
