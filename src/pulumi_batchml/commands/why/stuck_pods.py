"""A pod that was deleted and does not go. The gate charges it for as long as it exists."""

import shlex
from collections.abc import Iterable

from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of

_STUCK_SECONDS = 60


def stuck_pod(pods: Iterable[Manifest], now: float) -> Answer | None:
    """Its node is the likely cause. A finalizer is the other."""
    for pod in filter(status.is_deleting, pods):
        if (late := now - status.seconds(pod["metadata"]["deletionTimestamp"])) > _STUCK_SECONDS:
            name, namespace = name_of(pod), pod["metadata"]["namespace"]
            summary = f"Pod {namespace}/{name} should have gone {status.duration_text(late)} ago"
            command = shlex.join(["kubectl", "delete", "pod", "-n", namespace, name, "--force"])
            fix = f"once it is sure that node {status.node_of(pod)} no longer runs it, {command}"
            if finalizers := dig(pod, "metadata", "finalizers"):
                fix = f"have {', '.join(finalizers)} removed from the finalizers of {name}"
            return Answer(Cause.SICK_NODE, summary, fix, is_certain=False)
    return None
