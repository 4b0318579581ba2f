"""The names by which pods address coscheduling."""

COSCHEDULING_NAME = "scheduler-plugins-scheduler"
COSCHEDULING_GROUP = ("scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io")
