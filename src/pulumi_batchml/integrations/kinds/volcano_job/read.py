"""Volcano's CronJob. `kind` reads the Job that it makes."""

from pulumi_batchml.core.jobs.checked_kinds import Timer

PROVIDES = (Timer(("batch.volcano.sh", "CronJob"), "Job", ("spec", "jobTemplate", "spec")),)
