"""What can go wrong with a fake pod. `fake_pods` plays the kubelet's part in each."""

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.sandbox import pod_status


def failing_pull() -> dict[str, str]:
    """The annotations of a pod whose images can never be pulled."""
    return {labels.SANDBOX_FAIL_PULL: "true"}


def crashing(after_seconds: int, code: int = 1) -> dict[str, str]:
    """The annotations of a pod whose first container crashes whenever it has run that long."""
    return {labels.SANDBOX_CRASH_AFTER: str(after_seconds), labels.SANDBOX_EXIT_CODE: str(code)}


def crash(api: KubeApi, pod: Manifest, code: int = 1) -> None:
    """Its first container exits. By the restartPolicy that ends the pod, or it starts again."""
    name, namespace = name_of(pod), pod["metadata"]["namespace"]
    while True:
        now = api.get("v1", "Pod", name, namespace)
        is_same = dig(now, "metadata", "uid") == pod["metadata"]["uid"]
        if not (now and is_same and dig(now, "status", "containerStatuses", 0, "state", "running")):
            raise BatchmlError(f"pod {namespace}/{name} does not run\n  fix: name one that does")
        try:
            return pod_status.report(api, now, crashed(now, code))
        except ApiError as error:
            if error.status != 409:
                raise


def crashed(pod: Manifest, code: int) -> Manifest:
    """The pod's status once its first container has exited."""
    first, *others = pod["status"]["containerStatuses"]
    statuses = [pod_status.exited(first, code), *others]
    goes_on = any("terminated" not in one["state"] for one in statuses)
    is_over = pod["spec"]["restartPolicy"] == "Never" and not goes_on
    return pod_status.with_containers(pod, statuses) | {"phase": "Failed" if is_over else "Running"}
