"""How the rules differ by operator under coscheduling."""

from pulumi_batchml.integrations.kinds.ray.scheduler_limits import NO_RAY_JOBS, RayJobLimit
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER
from pulumi_batchml.integrations.schedulers.coscheduling.read import COSCHEDULING

LATE_ROLES_NOT_RUN = (TRAINER,)
"""The operators whose roles that start later were never run on it."""

PROVIDES = (RayJobLimit(COSCHEDULING, lambda _job, _operator: NO_RAY_JOBS),)
