"""The gang schedulers, and the keys by which pods and jobs address each."""

from enum import StrEnum


class Family(StrEnum):
    """A gang scheduler, under whatever name it is installed."""

    VOLCANO = "Volcano"
    YUNIKORN = "YuniKorn"
    KAI = "KAI"
    COSCHEDULING = "coscheduling"


SCHEDULER_NAMES = {
    Family.VOLCANO: "volcano",
    Family.YUNIKORN: "yunikorn",
    Family.KAI: "kai-scheduler",
    Family.COSCHEDULING: "scheduler-plugins-scheduler",
}
DEFAULT_SCHEDULER = "default-scheduler"

POD_GROUP_KINDS = {
    Family.VOLCANO: [
        ("scheduling.volcano.sh", "PodGroup"),
        ("scheduling.incubator.k8s.io", "PodGroup"),
        ("scheduling.sigs.dev", "PodGroup"),
    ],
    Family.COSCHEDULING: [
        ("scheduling.x-k8s.io", "PodGroup"),
        ("scheduling.sigs.k8s.io", "PodGroup"),
    ],
    Family.KAI: [("scheduling.run.ai", "PodGroup")],
}

VOLCANO_GROUP = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
VOLCANO_QUEUE = "scheduling.volcano.sh/queue-name"
VOLCANO_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
VOLCANO_GATE = "scheduling.volcano.sh/queue-allocation-gate"
VOLCANO_GATES_FEATURE = "SchedulingGatesQueueAdmission"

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

KAI_QUEUE = "kai.scheduler/queue"
KAI_GROUP = "pod-group-name"
KAI_SUBGROUP = "kai.scheduler/subgroup-name"
KAI_PREEMPTIBILITY = "kai.scheduler/preemptibility"
KAI_MIN_MEMBER = "kai.scheduler/batch-min-member"

COSCHEDULING_GROUP = ("scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io")

KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
