"""Every scheduler that the platform knows."""

from collections.abc import Mapping

from pulumi_batchml.core.schedulers.scheduler import Scheduler
from pulumi_batchml.integrations.schedulers.coscheduling.install import Coscheduling
from pulumi_batchml.integrations.schedulers.kai.install import Kai
from pulumi_batchml.integrations.schedulers.volcano.install import Volcano
from pulumi_batchml.integrations.schedulers.yunikorn.install import YuniKorn

SCHEDULERS: Mapping[str, Scheduler] = {
    one.name: one for one in (Volcano(), YuniKorn(), Kai(), Coscheduling())
}
