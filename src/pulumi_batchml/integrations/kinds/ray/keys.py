"""Names on Ray's pods. The guard's webhook reads them too, so this imports nothing."""

CLUSTER_LABEL = "ray.io/cluster"
NODE_TYPE_LABEL = "ray.io/node-type"

HEAD, SUBMITTER = "headgroup", "submittergroup"
"""The names of the roles that are no group of workers."""

LONGEST_CRON_NAME = 36
"""KubeRay adds the time to the name of each run."""

RUN_OF_RAY_CLUSTER = "ray-cluster"
"""The value of `batchml.io/run` by which a run is that of the pod's RayCluster."""
