"""Kueue's kinds, labels and annotations."""

KUEUE_GROUP = "kueue.x-k8s.io"
CONFIG_GROUP = f"config.{KUEUE_GROUP}"

LOCAL_QUEUE = (KUEUE_GROUP, "LocalQueue")
CLUSTER_QUEUE = (KUEUE_GROUP, "ClusterQueue")
COHORT = (KUEUE_GROUP, "Cohort")
FLAVOR = (KUEUE_GROUP, "ResourceFlavor")
ADMISSION_CHECK = (KUEUE_GROUP, "AdmissionCheck")
TOPOLOGY = (KUEUE_GROUP, "Topology")
PRIORITY_CLASS = (KUEUE_GROUP, "WorkloadPriorityClass")

KUEUE_QUEUE = f"{KUEUE_GROUP}/queue-name"
PRIORITY_LABEL = f"{KUEUE_GROUP}/priority-class"
POD_GROUP_LABEL = f"{KUEUE_GROUP}/pod-group-name"
MIN_PARALLELISM = f"{KUEUE_GROUP}/job-min-parallelism"
ELASTIC = f"{KUEUE_GROUP}/elastic-job"
TOPOLOGY_LEVELS = tuple(
    f"{KUEUE_GROUP}/podset-{word}-topology" for word in ("required", "preferred", "slice-required")
)
ANY_TOPOLOGY = f"{KUEUE_GROUP}/podset-unconstrained-topology"

DEFAULT_QUEUE = "default"
