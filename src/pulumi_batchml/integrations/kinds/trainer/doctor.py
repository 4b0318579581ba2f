"""Trainer comes as a chart, whose CRDs outlast it."""

from pulumi_batchml.commands.doctor.interfaces import OperatorOwnership
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER
from pulumi_batchml.integrations.kinds.trainer.release import TRAINER_RELEASE

PROVIDES = (OperatorOwnership(TRAINER_RELEASE.name, program=TRAINER),)
