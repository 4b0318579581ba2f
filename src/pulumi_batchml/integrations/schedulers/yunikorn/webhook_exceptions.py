"""The kinds whose runs the webhook cannot tell apart by their pods' owner."""

from pulumi_batchml.integrations.kinds.ray.keys import RUN_OF_RAY_CLUSTER

RUN_MARKS = (RUN_OF_RAY_CLUSTER,)
"""The other values of `batchml.io/run` that ask for an application's id."""
