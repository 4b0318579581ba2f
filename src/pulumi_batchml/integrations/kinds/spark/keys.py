"""Names on Spark's pods. The guard's webhook reads them too, so this imports nothing."""

RUN_LABEL = "spark-app-selector"
"""Spark gives it a new value for each run."""

LONGEST_SCHEDULED_NAME = 43
"""The operator adds the time in nanoseconds to the name of each run."""
