"""The names by which pods and jobs address YuniKorn."""

YUNIKORN_NAME = "yunikorn"
YUNIKORN_APP_ID = "yunikorn.apache.org/app-id"
YUNIKORN_QUEUE = "yunikorn.apache.org/queue"
YUNIKORN_TASK_GROUPS = "yunikorn.apache.org/task-groups"
YUNIKORN_TASK_GROUP = "yunikorn.apache.org/task-group-name"
YUNIKORN_PLACEHOLDER = "internal.yunikorn.apache.org/placeholder"
YUNIKORN_PARAMETERS = "yunikorn.apache.org/schedulingPolicyParameters"

YUNIKORN_MARKS = (
    YUNIKORN_APP_ID,
    YUNIKORN_QUEUE,
    YUNIKORN_TASK_GROUPS,
    YUNIKORN_TASK_GROUP,
    YUNIKORN_PARAMETERS,
    "applicationId",
)

LEAF = "jobs"
"""Below each of our queues, where the gate sends its pods."""

LARGEST_SLOT, ONE_POD = "largest", "pods"
"""Leaves of release 0.1.0, which a YuniKorn that someone else runs may still have."""

SLOT_GPUS = "slot-gpus.batchml.io/"
SLOT_CPUS = "slot-cpus.batchml.io/"
"""Namespace annotations of release 0.1.0, which stored descriptions still have."""

PLACEHOLDER_OF = "batchml.io/placeholder-of"
"""Label on placeholders, by which they keep together or apart as their pods will."""
