"""Every scheduler that the platform knows."""

from collections.abc import Mapping

from pulumi_batchml.schedulers.coscheduling import Coscheduling
from pulumi_batchml.schedulers.kai import Kai
from pulumi_batchml.schedulers.scheduler import Scheduler
from pulumi_batchml.schedulers.volcano import Volcano
from pulumi_batchml.schedulers.yunikorn import YuniKorn

SCHEDULERS: Mapping[str, Scheduler] = {
    one.name: one for one in (Volcano(), YuniKorn(), Kai(), Coscheduling())
}
