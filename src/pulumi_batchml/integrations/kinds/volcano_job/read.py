"""Volcano's CronJob. `kind` reads the Job that it makes."""

from pulumi_batchml.core.jobs.reader import Timer

PROVIDES = (Timer(("batch.volcano.sh", "CronJob"), "Job", ("spec", "jobTemplate", "spec")),)
